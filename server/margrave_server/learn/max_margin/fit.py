"""Fit a max-margin model: resolve the settings, search, solve and calibrate."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from margrave.errors import InvalidInput, NotConverged, NotSeparable
from margrave.results.model import SolverReport, Trial
from margrave.specs import MaxMargin
from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Examples, Fitted
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import linear_solver, settings
from margrave_server.learn.max_margin.calibration import calibrate
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.max_margin.problem import Problem
from margrave_server.learn.max_margin.search import search
from margrave_server.learn.max_margin.solution import PairSolution
from margrave_server.learn.max_margin.width import default_gamma, is_too_narrow
from margrave_server.learn.work import report


def fit(spec: MaxMargin, examples: Examples) -> Fitted[MaxMarginClassifier]:
    class_weights = _class_weights(spec, examples)
    needs_default = spec.gamma is None and settings.has_gamma(spec)
    Cs, gammas = settings.candidates(spec, default_gamma(examples) if needs_default else 1.0)
    problem = Problem(
        replace(examples, weights=examples.weights * class_weights[examples.labels]),
        Kernel(spec.kernel, gammas[len(gammas) // 2], spec.degree, spec.coef0),
        Cs[0] if isinstance(spec.C, Sequence) else spec.C,
        spec.tol,
    )
    if spec.kernel == "linear" and math.isfinite(max(Cs)):
        problem = replace(problem, against_rest=linear_solver.suits_one_against_rest(examples))
    trials: tuple[Trial, ...] = ()
    searched_gammas = gammas if settings.has_gamma(spec) else [None]
    if settings.is_searched(spec) and (ranking := search(problem, Cs, searched_gammas)):
        problem, solutions, solver, trials = _solve_best(spec, problem, ranking)
    else:
        solutions, solver = _solve(spec, problem)
    warnings = (*_search_warnings(spec, trials), *_width_warnings(problem, solver))

    surface, sharpness = problem.surface(solutions), None
    support, dual_coef = np.empty(0, np.int64), np.empty(0)
    if len(solutions) == 1:
        support, dual_coef = examples.origins[solutions[0].support], solutions[0].dual_coef
    if spec.probability:
        slopes, offsets, sharpness = calibrate(problem, solutions)
        surface, dual_coef = surface.rescaled(slopes, offsets), slopes[0] * dual_coef
    classifier = MaxMarginClassifier(surface, support, dual_coef, sharpness)

    by_label = dict(zip(examples.classes, class_weights.tolist(), strict=True))
    resolved = replace(
        spec,
        C=problem.C,
        gamma=problem.kernel.gamma if settings.has_gamma(spec) else None,
        class_weight=None if spec.class_weight is None else by_label,
        tune=False,
        tol=spec.tol or max(problem.default_tolerance, solver.kkt_violation),
    )
    return Fitted(classifier, resolved, solver, trials, warnings)


def _class_weights(spec: MaxMargin, examples: Examples) -> Floats:
    if spec.class_weight is None:
        return np.ones(len(examples.classes))
    totals = examples.class_totals()
    weights = examples.per_class(spec.class_weight, balanced=totals.mean() / totals)
    if not 1e-200 <= weights.min() <= weights.max() <= 1e200:
        raise InvalidInput("every value of class_weight must be from 1e-200 to 1e200")
    return weights


def _solve_best(
    spec: MaxMargin, problem: Problem, ranking: list[Trial]
) -> tuple[Problem, list[PairSolution], SolverReport, tuple[Trial, ...]]:
    """Solve the best setting that can be solved on all the rows, and mark it in the table.

    A hard margin can exist in every fold and still not in the whole.
    """
    report("fitting")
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
    seconds = time.perf_counter() - began
    gap = margin = None
    if settings.has_feature_space(spec):
        gap = math.fsum(solution.duality_gap for solution in solutions)
        norm_squared = max(solution.norm_squared for solution in solutions)
        margin = 1 / math.sqrt(norm_squared) if norm_squared > 0 else math.inf
    support = np.concatenate([solution.support for solution in solutions])
    method = ", ".join(sorted({solution.method for solution in solutions}))
    return solutions, SolverReport(
        method=f"{method}; one against the rest" if problem.against_rest else method,
        converged=True,
        objective=math.fsum(solution.objective for solution in solutions),
        duality_gap=gap,
        kkt_violation=max(solution.kkt_violation for solution in solutions),
        margin=margin,
        rounds=sum(solution.rounds for solution in solutions),
        support_vectors=int(np.count_nonzero(np.bincount(support))),
        seconds=seconds,
    )


def _search_warnings(spec: MaxMargin, trials: tuple[Trial, ...]) -> tuple[str, ...]:
    if settings.is_searched(spec) and not trials:
        return ("no class has two distinct rows to cross-validate, so there was no search",)
    if unsolved := [trial.C for trial in trials if not trial.rows]:
        return (
            f"the search left out {len(unsolved)} of {len(trials)} settings, with C of "
            f"{unsolved[0]:g} or more, for which the solver found no solution",
        )
    return ()


def _width_warnings(problem: Problem, solver: SolverReport) -> tuple[str, ...]:
    kernel, rows = problem.kernel, problem.examples.rows
    # Too narrow a kernel makes every distinct row a support vector, so most fits need no test.
    suspect = kernel.name == "rbf" and solver.support_vectors >= rows.shape[0] / 2
    if not (suspect and is_too_narrow(kernel, rows)):
        return ()
    return (
        f"the kernel is too narrow to generalise: at gamma={kernel.gamma:.3g} the rows are out of "
        "each other's reach, so new rows will all get one label; use a smaller gamma, or leave "
        "it out",
    )
