"""One pair of classes, from a start to a solution that has been checked, or to an error."""

import math
from collections.abc import Callable

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.max_margin.kernel_solver.audit import Audit
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.descent import MOST_MASS, Descent
from margrave_server.learn.max_margin.kernel_solver.dual import Dual
from margrave_server.learn.max_margin.solution import PairSolution

_SOFT_TOLERANCE = 1e-3
_HARD_TOLERANCE = 1e-10
# The duality gap may be this many times the tolerance, as a share of the objective.
_GAP_ALLOWANCE = 10
# What float32 can take off the violation between audits.
_SINGLE_REACH = 1e-4
_SINGLE_AUDITS = 12
_MOST_AUDITS = 60
_EPSILON = float(np.finfo(np.float64).eps)


class Unsolved(Exception):
    """The solver gave up at these coefficients. `diverged` if they outgrew float64."""

    def __init__(self, dual: Dual, signs: Floats, noise: float, tol: float, diverged: bool) -> None:
        top, bottom = dual.extremes()
        self.coefficients, self.violation = dual.coefficients, top - bottom
        self.norm_squared = float(dual.coefficients @ (signs - dual.gradient))
        self.noise, self.tol, self.diverged = noise, tol, diverged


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
    hard = bool(np.isinf(bounds).all())
    dual = _starting_dual(matrix, signs, bounds, start)
    descent, audit = Descent(matrix, on_round), Audit(matrix, signs)
    support = np.flatnonzero(dual.coefficients)
    dual.gradient -= matrix.product(dual.places, support, dual.coefficients[support], descent.dtype)
    wanted = goal = tol or default_tolerance(hard)
    violation, noise = 2.0, 0.0
    for audits in range(_MOST_AUDITS):
        if descent.dtype == np.float32:
            descent.run(dual, 0.9 * max(goal, _SINGLE_REACH * violation))
            if descent.stalled or audits == _SINGLE_AUDITS:
                descent.dtype, descent.stalled = np.float64, False
        else:
            descent.run(dual, 0.9 * max(goal, noise / 4))
        audit.refresh(dual, thorough=descent.dtype == np.float64)
        top, bottom = dual.extremes()
        violation, mass = top - bottom, descent.mass(dual)
        noise = 4 * _EPSILON * (1 + mass)
        if mass > MOST_MASS:
            break
        # The hard margin's own tolerance is as tight as rounding allows.
        if violation <= (max(wanted, min(noise, _SOFT_TOLERANCE)) if tol is None else wanted):
            solution = _solution(dual, signs, bounds, noise, matrix.members, descent.rounds)
            excess = solution.duality_gap / (_GAP_ALLOWANCE * wanted * abs(solution.objective))
            if excess <= 1 or violation <= noise or descent.stalled:
                return solution
            goal = max(violation / (2 * excess), noise / 2)
        if descent.stalled:
            break
    raise Unsolved(dual, signs, noise, wanted, diverged=mass > MOST_MASS)


def _starting_dual(
    matrix: PairMatrix, signs: Floats, bounds: Floats, start: PairSolution | None
) -> Dual:
    """The bounds are capped where one coefficient alone would show the problem to diverge."""
    sizes = (
        matrix.sizes
        if matrix.sizes.all()
        else np.where(matrix.sizes > 0, matrix.sizes, _least(matrix.sizes))
    )
    bounds = np.minimum(bounds, 10 * MOST_MASS / np.maximum(sizes, 1e-100))
    multipliers = np.zeros(len(signs))
    if start is not None and len(start.support):
        places, old = np.searchsorted(matrix.members, start.support), np.abs(start.dual_coef)
        # The best multiple of the old solution that the new bounds allow.
        best = old.sum() / start.norm_squared if start.norm_squared > 0 else 1.0
        new = old * min(best, (bounds[places] / old).min())
        multipliers[places] = np.where(
            new > bounds[places] * (1 - 8 * _EPSILON), bounds[places], new
        )
    ends = signs * bounds
    return Dual(
        np.arange(len(signs)),
        np.minimum(ends, 0),
        np.maximum(ends, 0),
        signs * multipliers,
        signs.copy(),
    )


def _least(sizes):
    return sizes[sizes > 0].min() if sizes.any() else 1.0


def _solution(
    dual: Dual, signs: Floats, bounds: Floats, noise: float, members: Indices, rounds: int
) -> PairSolution:
    bias, (top, bottom) = dual.bias(), dual.extremes()
    support = np.flatnonzero(dual.coefficients)
    coefficients = dual.coefficients[support]
    norm_squared = float(coefficients @ (signs[support] - dual.gradient[support]))
    # 1 − y f(x). A shortfall within rounding is none, however large C is.
    shortfalls = signs * (dual.gradient - bias)
    short = (shortfalls > noise) & np.isfinite(bounds)
    objective = norm_squared / 2 + float(bounds[short] @ shortfalls[short])
    dual_objective = float(np.abs(coefficients).sum()) - norm_squared / 2
    return PairSolution(
        support=members[support],
        dual_coef=coefficients,
        bias=bias,
        norm_squared=norm_squared,
        objective=objective,
        duality_gap=abs(objective - dual_objective),
        kkt_violation=max(top - bottom, 0.0),
        rounds=rounds,
        method="working-set SMO",
    )
