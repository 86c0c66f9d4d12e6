"""One pair of classes, from a start to a solution that has been checked, or to an error."""

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.dual import (
    METHOD,
    MOST_MASS,
    STARTING_VIOLATION,
    Dual,
    KKTCheck,
    check_kkt,
    rescale,
)
from margrave_server.learn.max_margin.kernel_solver.gradient import GradientRefresh
from margrave_server.learn.max_margin.kernel_solver.smo import AIM
from margrave_server.learn.max_margin.kernel_solver.working_sets import WorkingSetSolver
from margrave_server.learn.solution import PairSolution

# LIBSVM's default.
_SOFT_TOLERANCE = 1e-3
# Boundary scores need mirror-image support vectors to cancel this closely.
_HARD_TOLERANCE = 1e-10
# What float32 can take off the violation between refreshes.
_SINGLE_REDUCTION = 1e-4
# Two or three refreshes are usual. After these many, the solver turns to float64, and gives up.
_SINGLE_REFRESHES = 12
_MOST_REFRESHES = 60


class Unsolved(Exception):
    """The solver gave up at these coefficients."""

    def __init__(self, coefficients: Floats, check: KKTCheck, tol: float) -> None:
        self.coefficients, self.check, self.tol = coefficients, check, tol


def default_tolerance(hard: bool) -> float:
    return _HARD_TOLERANCE if hard else _SOFT_TOLERANCE


def solve_binary(
    matrix: PairMatrix,
    signs: Floats,
    bounds: Floats,
    tol: float | None,
    start: PairSolution | None,
) -> PairSolution:
    hard = bool(np.isinf(bounds).all())
    wanted = goal = tol or default_tolerance(hard)
    solver = WorkingSetSolver(matrix, hard)
    gradients = GradientRefresh(matrix, signs)
    dual = _starting_dual(matrix, signs, bounds, start, solver.dtype)
    violation, noise = STARTING_VIOLATION, 0.0
    for refreshes in range(_MOST_REFRESHES):
        single = solver.dtype == np.float32
        solver.run(dual, AIM * max(goal, _SINGLE_REDUCTION * violation if single else noise / 4))
        if single and (solver.stalled or refreshes == _SINGLE_REFRESHES):
            solver.dtype, solver.stalled = np.float64, False
        gradients.refresh(dual, thorough=solver.dtype == np.float64)
        state = dual.gradient, dual.coefficients, dual.lower, dual.upper
        check = check_kkt(*state, bounds, matrix.sizes, wanted)
        # Rows far from the origin can leave float32 too coarse to get anywhere.
        if refreshes and check.violation > max(violation / 2, 10 * goal):
            solver.dtype = np.float64
        violation, noise, goal = check.violation, check.noise, check.goal
        if not check.mass <= MOST_MASS:
            break
        # The hard margin's own tolerance is as tight as rounding allows.
        at_rounding = tol is None and violation <= min(noise, _SOFT_TOLERANCE)
        if not goal or at_rounding or (solver.stalled and violation <= wanted):
            support = np.flatnonzero(dual.coefficients)
            members, coefficients = matrix.members[support], dual.coefficients[support]
            return PairSolution(members, coefficients, *check[:5], solver.rounds, METHOD)
        if solver.stalled:
            break
    raise Unsolved(dual.coefficients, check, wanted)


def _starting_dual(
    matrix: PairMatrix, signs: Floats, bounds: Floats, start: PairSolution | None, dtype: type
) -> Dual:
    # Steps stay finite under a cap at which one coefficient alone shows that the fit diverges.
    bounds = np.minimum(bounds, 10 * MOST_MASS / matrix.sizes)
    places, ends = np.arange(len(signs)), signs * bounds
    coefficients, gradient = np.zeros(len(signs)), signs.copy()
    if start is not None:
        support = np.searchsorted(matrix.members, start.support)
        coefficients[support] = start.dual_coef
        rescale(coefficients, bounds, start.norm_squared)
        gradient -= matrix.product(places, support, coefficients[support], dtype)
    return Dual(places, np.minimum(ends, 0), np.maximum(ends, 0), coefficients, gradient)
