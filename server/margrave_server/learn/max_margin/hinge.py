"""Fit with the hinge loss: search, solve each pair of classes and calibrate."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from margrave.errors import NotConverged, NotSeparable
from margrave.results.model import SolverReport, Trial
from margrave.specs import MaxMargin
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import linear_solver, settings
from margrave_server.learn.max_margin.calibration import calibrate
from margrave_server.learn.max_margin.problem import Problem
from margrave_server.learn.max_margin.search import search
from margrave_server.learn.max_margin.trained import Trained, solver_report
from margrave_server.learn.solution import PairSolution
from margrave_server.learn.work import step


def train(spec: MaxMargin, examples: Examples, Cs: list[float], gammas: list[float]) -> Trained:
    kernel = Kernel(spec.kernel, gammas[len(gammas) // 2], spec.degree, spec.coef0)
    problem = Problem(examples, kernel, Cs[0] if isinstance(spec.C, Sequence) else spec.C, spec.tol)
    if spec.kernel == "linear" and math.isfinite(max(Cs)):
        problem = replace(problem, one_vs_rest=linear_solver.suits_one_vs_rest(examples))
    # In units of one solve: a search takes about five, and calibration's folds three.
    searching, calibrating = 5 * settings.is_searched(spec), 3 * spec.probability
    total = searching + 1 + calibrating

    ranking: list[Trial] = []
    if searching:
        with step(searching / total):
            ranking = search(
                problem,
                Cs,
                gammas if settings.has_gamma(spec) else [None],
                spec.scoring or "accuracy",
                thresholded=settings.is_thresholded(spec),
            )
    with step(1 / total):
        if ranking:
            problem, solutions, solver, trials = _solve_best(spec, problem, ranking)
        else:
            (solutions, solver), trials = _solve(spec, problem), ()
    scaling = None
    if calibrating:
        with step(calibrating / total):
            scaling = calibrate(problem, solutions)
    tolerance = spec.tol or max(problem.default_tolerance, solver.kkt_violation)
    return Trained(
        problem.surface(solutions), problem.kernel, problem.C, tolerance, solver, trials, scaling
    ).with_support(examples, solutions)


def _solve_best(
    spec: MaxMargin, problem: Problem, ranking: list[Trial]
) -> tuple[Problem, list[PairSolution], SolverReport, tuple[Trial, ...]]:
    """Solve the best setting that can be solved on all the rows, and mark it in the table.

    A hard margin can exist in every fold and still not in the whole.
    """
    while True:
        best, *others = ranking
        chosen = problem.at(best.C, best.gamma)
        try:
            solutions, solver = _solve(spec, chosen)
        except (NotSeparable, NotConverged):
            if not (others and others[0].rows):
                raise
            ranking = [*others, replace(best, error=1.0, rows=0)]
        else:
            trials = sorted([replace(best, chosen=True), *others], key=attrgetter("C", "gamma"))
            return chosen, solutions, solver, tuple(trials)


def _solve(spec: MaxMargin, problem: Problem) -> tuple[list[PairSolution], SolverReport]:
    began = time.perf_counter()
    solutions = problem.solve()
    suffix = "; one-vs-rest" * problem.one_vs_rest
    return solutions, solver_report(spec, solutions, time.perf_counter() - began, suffix)
