"""One linear machine for each pair of classes, or for each class one-vs-rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from math import comb
from operator import attrgetter

import numpy as np
from scipy.sparse import csr_array

from margrave.errors import NotConverged, NotSeparable
from margrave_server.learn.arrays import Floats, Indices, as_dense
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import kernel_solver
from margrave_server.learn.max_margin.linear_solver.binary import BinarySolver
from margrave_server.learn.max_margin.linear_solver.class_pairs import (
    Pair,
    map_pairs,
    planes_are_small,
)
from margrave_server.learn.max_margin.linear_solver.frame import BIAS_CELL
from margrave_server.learn.max_margin.linear_solver.hulls import HullsMeet
from margrave_server.learn.max_margin.linear_solver.problem import (
    PlaneProblem,
    Point,
    assess,
    is_within,
)
from margrave_server.learn.solution import PairSolution

# Newton's method converges so fast near the end that a looser default would save little.
DEFAULT_TOLERANCE = 1e-8
# With this many classes of so few rows, most of a fit would be Python's time for each pair.
_MANY_CLASSES, _SMALL_CLASS = 16, 256
# Finite, with room for sums of multipliers in float64.
_LARGEST_BOUND = 1e250
# A multiplier within this share of a bound is at it.
_AT_A_BOUND = 1e-9
# A w that is this small beside the terms of Σ α y x may be only what is left of their cancelling.
_CANCELLED = 1e-4
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True, eq=False)
class _Settings:
    origins: Indices
    bounds: Floats
    hard: bool
    tol: float
    starts: Sequence[PairSolution] | None
    keeps_planes: bool


def solve_pairs(
    examples: Examples,
    bounds: Floats,
    tol: float | None,
    starts: Sequence[PairSolution] | None = None,
) -> list[PairSolution]:
    """Minimise ½‖w‖² + Σ bounds × hinge for each pair. Infinite bounds give the hard margin.

    `tol` limits the KKT violation, and a hundredth of it the relative duality gap.
    A start that is still optimal is kept. Any other would save too few steps to be of use.
    """
    tol, hard = tol or DEFAULT_TOLERANCE, bool(np.isinf(bounds).all())
    settings = _Settings(examples.origins, bounds, hard, tol, starts, planes_are_small(examples))
    solved = _solve_small_pairs(examples, settings)
    left = [number for number in range(comb(len(examples.classes), 2)) if number not in solved]
    if left:
        solved.update(zip(left, map_pairs(_solve_pair, settings, examples, left), strict=True))
    return [solved[number] for number in range(len(solved))]


def _solve_small_pairs(examples: Examples, settings: _Settings) -> dict[int, PairSolution]:
    """With many classes, the kernel solver's batches take the pairs that they solve as well."""
    if np.count_nonzero(np.bincount(examples.labels) <= _SMALL_CLASS) < _MANY_CLASSES:
        return {}
    rows, tol = examples.rows, settings.tol
    try:
        solver = kernel_solver.PairsSolver(examples, Kernel("linear"), tol / 1e3)
    except NotConverged:
        return {}
    solved = solver.solve_small(settings.bounds, settings.starts or ())
    if not solved:
        return {}
    solutions = list(solved.values())
    coefficients = csr_array(
        (
            np.concatenate([one.dual_coef for one in solutions]),
            np.concatenate([one.support for one in solutions]),
            np.cumsum([0, *(len(one.support) for one in solutions)]),
        ),
        (len(solutions), len(examples)),
    )
    if settings.keeps_planes:
        for solution, plane in zip(solutions, as_dense(coefficients @ rows), strict=True):
            solution.plane = plane
    sizes, lengths = abs(coefficients), np.sqrt((rows * rows).sum(axis=1))
    norms, violations, gaps, objectives = (
        np.fromiter(map(attrgetter(field), solutions), np.float64)
        for field in ("norm_squared", "kkt_violation", "duality_gap", "objective")
    )
    # Rows far from the origin have products too coarse to vouch for the tolerance, and only the
    # frame can tell whether a w that has nearly cancelled is zero.
    accurate = is_within(tol, violations + _EPSILON * (sizes @ lengths**2), gaps, objectives)
    directed = norms > np.minimum(_CANCELLED * (sizes @ lengths), 1 / (lengths.max() or 1)) ** 2
    return dict(compress(solved.items(), (accurate & directed).tolist()))


def solve_one_vs_rest(
    examples: Examples,
    bounds: Floats,
    tol: float | None,
    starts: Sequence[PairSolution] | None = None,
) -> list[PairSolution]:
    """As `solve_pairs` with finite bounds, but one solution for each class, positive for it."""
    settings = _Settings(examples.origins, bounds, False, tol or DEFAULT_TOLERANCE, starts, False)
    return map_pairs(_solve_pair, settings, examples, one_vs_rest=True)


def _solve_pair(settings: _Settings, pair: Pair) -> PairSolution:
    frame, solver = pair.frame, BinarySolver(settings.tol)
    unit = frame.scale**2
    bounds = settings.bounds[pair.members] * unit
    problem = PlaneProblem(
        frame.rows, pair.signs, bounds if settings.hard else bounds.clip(0, _LARGEST_BOUND)
    )
    point = _carried_over(settings.starts[pair.number], pair, problem) if settings.starts else None
    if not (point and point.meets(settings.tol)):
        try:
            point = solver.solve(problem)
        except HullsMeet as meeting:
            raise _not_separable(pair, settings.origins[pair.members[meeting.rows]]) from None
    if not point.meets(settings.tol):
        raise _not_converged(settings, pair, point)

    point = _without_noise(problem, point, settings.tol)
    support = np.flatnonzero(point.multipliers)
    coefficients = point.multipliers[support] * pair.signs[support] / unit
    plane = _with_central_bias(problem, point)
    if not settings.keeps_planes:
        frame.check_expansion(coefficients)
    return PairSolution(
        support=pair.members[support],
        dual_coef=coefficients,
        bias=frame.bias(plane),
        norm_squared=float(plane[:-1] @ plane[:-1]) / unit,
        objective=point.objective / unit,
        duality_gap=point.gap / unit,
        kkt_violation=point.violation,
        rounds=solver.rounds,
        method=solver.method,
        plane=frame.normal(plane) if settings.keeps_planes else None,
    )


def _carried_over(start: PairSolution, pair: Pair, problem: PlaneProblem) -> Point:
    frame, coefficients = pair.frame, np.zeros(len(problem))
    coefficients[np.searchsorted(pair.members, start.support)] = start.dual_coef * frame.scale**2
    if start.plane is None:
        weights = (coefficients @ frame.rows)[:-1]
    else:
        weights = start.plane[frame.columns] * frame.scale
    plane = np.append(weights, 0.0)
    plane[-1] = (start.bias - frame.bias(plane)) / BIAS_CELL
    return assess(problem, plane, np.minimum(abs(coefficients), problem.bounds))


def _without_noise(problem: PlaneProblem, point: Point, tol: float) -> Point:
    """The plane w = 0 if that is the optimum, so that no one mistakes rounding for a direction.

    That happens when one class outweighs the other everywhere, and the bias is then its label.
    """
    decisions = problem.signs * (1 - point.slacks)
    if problem.hard or np.ptp(decisions) > 1:
        return point
    if np.linalg.norm(point.plane[:-1]) > _CANCELLED * (point.multipliers @ problem.norms**0.5):
        return point
    plane = np.zeros(problem.width)
    plane[-1] = np.sign(problem.bounds @ problem.signs) / BIAS_CELL
    constant = assess(problem, plane, point.multipliers)
    return constant if constant.meets(tol) else point


def _with_central_bias(problem: PlaneProblem, point: Point) -> Floats:
    """With no free support vector, an interval of biases is optimal. Take its middle."""
    idle = point.multipliers <= _AT_A_BOUND * point.multipliers.max()
    if not (idle | (point.multipliers >= (1 - _AT_A_BOUND) * problem.bounds)).all():
        return point.plane
    plane = np.append(point.plane[:-1], 0.0)
    heights, raises_bias = problem.rows @ plane, idle == (problem.signs > 0)
    if raises_bias.all() or not raises_bias.any():
        return point.plane
    # Each end is some row's y − w·x. The parts are kept apart, as w·x may be far below 1.
    labels = offsets = 0.0
    for side, among in ((1, raises_bias), (-1, ~raises_bias)):
        signs, own = problem.signs[among], heights[among]
        label = signs[np.argmax(side * (signs - own))]
        labels += label
        offsets += side * np.min(side * own[signs == label])
    plane[-1] = (labels - offsets) / (2 * BIAS_CELL)
    return plane


def _not_separable(pair: Pair, rows: Indices) -> NotSeparable:
    return NotSeparable(
        f"there is no hard margin: the convex hulls of {pair} meet, in a combination of these "
        "rows; use a finite C",
        code="hulls_meet",
        setting="C",
        rows=np.sort(rows),
    )


def _not_converged(settings: _Settings, pair: Pair, point: Point) -> NotConverged:
    if not 0 < point.gap + point.objective < np.inf:
        return NotConverged(
            f"the fit of {pair} leaves float64's range; scale the columns, or use a moderate C",
            code="overflow",
            setting="scale=True or C",
        )
    remedy = "a finite C" if settings.hard else "a smaller C or a larger tol"
    return NotConverged(
        f"the fit of {pair} stopped at a KKT violation of {point.violation:.2g} and a duality gap "
        f"of {point.gap:.2g} in {point.objective:.2g}, as it is too ill-conditioned; scale the "
        f"columns, or use {remedy}",
        code="ill_conditioned",
        setting="scale=True or C",
    )
