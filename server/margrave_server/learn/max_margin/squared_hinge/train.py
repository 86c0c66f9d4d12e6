"""Fit with the squared hinge: search, then solve the model and its calibration's folds together."""

import time

from margrave.results.model import Trial
from margrave.specs import MaxMargin
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import settings
from margrave_server.learn.max_margin.squared_hinge.solver import DEFAULT_TOLERANCE, Solver
from margrave_server.learn.max_margin.squared_hinge.validation import Outcome, Validation, trials
from margrave_server.learn.max_margin.trained import Trained, solver_report
from margrave_server.learn.planes import linear_surface
from margrave_server.learn.work import parallel_map, step


def train(spec: MaxMargin, examples: Examples, Cs: list[float], gammas: list[float]) -> Trained:
    kernels = [Kernel(spec.kernel, gamma, spec.degree, spec.coef0) for gamma in gammas]
    kernel, C = kernels[len(kernels) // 2], Cs[len(Cs) // 2]
    tried: tuple[Trial, ...] = ()
    searching = len(kernels) * len(Cs) if settings.is_searched(spec) else 0
    if searching or spec.probability:
        scoring, thresholded = spec.scoring or "accuracy", settings.is_thresholded(spec)
        validation = Validation(examples, scoring, thresholded=thresholded)
    if searching and validation.folds:
        with step(searching / (searching + 2), "searching"):
            paths = parallel_map(_follow_path, (validation, Cs), kernels)
        outcomes = [outcome for path in paths for outcome in path]
        best = min(outcomes, key=lambda outcome: outcome.rank)
        kernel, C, tried = best.kernel, best.C, trials(outcomes, best)

    began, tolerance, scaling = time.perf_counter(), spec.tol or DEFAULT_TOLERANCE, None
    with step(2 / (searching + 2), "solving"):
        if spec.probability:
            solver = validation.solver(kernel, examples, whole=True)
            scaling = validation.score(kernel, C, solver.decisions(C)).scaling
        else:
            solver = Solver(kernel, examples, [examples.weights])
        solutions = solver.solutions(C, tolerance)
    suffix = "; one-vs-rest" * (len(solutions) > 1)
    report = solver_report(spec, solutions, time.perf_counter() - began, suffix)
    if spec.kernel == "linear":
        surface = linear_surface(examples, solutions)
    else:
        surface = KernelExpansion.of(kernel, examples, solutions)
    return Trained(
        surface, kernel, C, tolerance, report, tried, scaling, one_vs_rest=True
    ).with_support(examples, solutions)


def _follow_path(shared: tuple[Validation, list[float]], kernel: Kernel) -> list[Outcome]:
    validation, Cs = shared
    solver = validation.solver(kernel, validation.examples)
    return [validation.score(kernel, C, solver.decisions(C)) for C in Cs]
