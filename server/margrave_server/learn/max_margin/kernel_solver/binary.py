"""One pair of classes, from a start to a solution that has been checked, or to an error."""

from collections.abc import Callable

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.max_margin.kernel_solver.audit import Audit
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.descent import Descent
from margrave_server.learn.max_margin.kernel_solver.dual import (
    MOST_MASS,
    STARTING_VIOLATION,
    Dual,
    Verdict,
    judge,
    rescale,
    solution_of,
)
from margrave_server.learn.max_margin.kernel_solver.smo import AIM
from margrave_server.learn.max_margin.solution import PairSolution

_SOFT_TOLERANCE = 1e-3
_HARD_TOLERANCE = 1e-10
# What float32 can take off the violation between audits.
_SINGLE_REACH = 1e-4
_SINGLE_AUDITS = 12
_MOST_AUDITS = 60


class Unsolved(Exception):
    """The solver gave up at these coefficients."""

    def __init__(self, coefficients: Floats, verdict: Verdict, tol: float) -> None:
        self.coefficients, self.verdict, self.tol = coefficients, verdict, tol


def default_tolerance(hard: bool) -> float:
    return _HARD_TOLERANCE if hard else _SOFT_TOLERANCE


def solve_binary(
    matrix: PairMatrix,
    signs: Floats,
    bounds: Floats,
    tol: float | None,
    start: PairSolution | None,
    on_round: Callable[[float], None],
) -> PairSolution:
    descent, audit = Descent(matrix, on_round), Audit(matrix, signs)
    dual = _starting_dual(matrix, signs, bounds, start, descent.dtype)
    wanted = goal = tol or default_tolerance(bool(np.isinf(bounds).all()))
    violation, noise = STARTING_VIOLATION, 0.0
    for audits in range(_MOST_AUDITS):
        single = descent.dtype == np.float32
        descent.run(dual, AIM * max(goal, _SINGLE_REACH * violation if single else noise / 4))
        if single and (descent.stalled or audits == _SINGLE_AUDITS):
            descent.dtype, descent.stalled = np.float64, False
        audit.refresh(dual, thorough=descent.dtype == np.float64)
        state = dual.gradient, dual.coefficients, dual.lower, dual.upper
        verdict = Verdict(*judge(*state, bounds, matrix.sizes, wanted))
        # Rows far from the origin can leave float32 too coarse to get anywhere.
        if audits and verdict.violation > max(violation / 2, 10 * goal):
            descent.dtype = np.float64
        violation, noise, goal = verdict.violation, verdict.noise, verdict.goal
        if not verdict.mass <= MOST_MASS:
            break
        # The hard margin's own tolerance is as tight as rounding allows.
        at_rounding = tol is None and violation <= min(noise, _SOFT_TOLERANCE)
        if not goal or at_rounding or (descent.stalled and violation <= wanted):
            support = np.flatnonzero(dual.coefficients)
            members, coefficients = matrix.members[support], dual.coefficients[support]
            return solution_of(verdict, members, coefficients, descent.rounds)
        if descent.stalled:
            break
    raise Unsolved(dual.coefficients, verdict, wanted)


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
