"""One linear machine for each pair of classes, or for each class against the rest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from margrave.errors import NotConverged, NotSeparable
from margrave_server.learn.arrays import Floats, Indices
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
from margrave_server.learn.max_margin.linear_solver.problem import Point, Problem, assess, is_within
from margrave_server.learn.max_margin.solution import PairSolution

DEFAULT_TOLERANCE = 1e-8
_NAMED_ROWS = 8
_SMALL_CLASS = 500
_LARGEST_BOUND = 1e250
_AT_A_BOUND = 1e-9


@dataclass(frozen=True, eq=False)
class _Job:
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
    keeps_planes = planes_are_small(examples)
    if not (hard or keeps_planes) and np.bincount(examples.labels).max() <= _SMALL_CLASS:
        # Many small classes of wide rows: the pairs share their rows' products.
        with suppress(NotConverged):
            starts = kernel_solver.solve_pairs(
                examples, bounds, Kernel("linear"), tol / 1e3, starts
            )
            if all(is_within(tol, s.kkt_violation, s.duality_gap, s.objective) for s in starts):
                return starts
    job = _Job(examples.origins, bounds, hard, tol, starts, keeps_planes)
    return map_pairs(_solve_pair, job, examples)


def solve_against_rest(
    examples: Examples,
    bounds: Floats,
    tol: float | None,
    starts: Sequence[PairSolution] | None = None,
) -> list[PairSolution]:
    """As `solve_pairs` with finite bounds, but one solution for each class, positive for it."""
    job = _Job(examples.origins, bounds, False, tol or DEFAULT_TOLERANCE, starts, False)
    return map_pairs(_solve_pair, job, examples, against_rest=True)


def _solve_pair(job: _Job, pair: Pair) -> PairSolution:
    frame, solver = pair.frame, BinarySolver(job.tol)
    unit = frame.scale**2
    bounds = job.bounds[pair.members] * unit
    problem = Problem(
        frame.rows, pair.signs, bounds if job.hard else bounds.clip(0, _LARGEST_BOUND)
    )
    point = _carried_over(job.starts[pair.number], pair, problem) if job.starts else None
    if not (point and point.meets(job.tol)):
        try:
            point = solver.solve(problem)
        except HullsMeet as meeting:
            raise _not_separable(pair, job.origins[pair.members[meeting.rows]]) from None
    if not point.meets(job.tol):
        raise _not_converged(job, pair, point)

    support = np.flatnonzero(point.multipliers)
    coefficients = point.multipliers[support] * pair.signs[support] / unit
    plane = _with_central_bias(problem, point)
    if not job.keeps_planes:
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
        plane=frame.normal(plane) if job.keeps_planes else None,
    )


def _carried_over(start: PairSolution, pair: Pair, problem: Problem) -> Point:
    frame, coefficients = pair.frame, np.zeros(len(problem))
    coefficients[np.searchsorted(pair.members, start.support)] = start.dual_coef * frame.scale**2
    if start.plane is None:
        weights = (coefficients @ frame.rows)[:-1]
    else:
        weights = start.plane[frame.columns] * frame.scale
    plane = np.append(weights, 0.0)
    plane[-1] = (start.bias - frame.bias(plane)) / BIAS_CELL
    return assess(problem, plane, np.minimum(abs(coefficients), problem.bounds))


def _with_central_bias(problem: Problem, point: Point) -> Floats:
    """With no free support vector, an interval of biases is optimal. Take its middle."""
    idle = point.multipliers <= _AT_A_BOUND * point.multipliers.max()
    if not (idle | (point.multipliers >= (1 - _AT_A_BOUND) * problem.bounds)).all():
        return point.plane
    plane = np.append(point.plane[:-1], 0.0)
    heights, pushes_up = problem.rows @ plane, idle == (problem.signs > 0)
    if pushes_up.all() or not pushes_up.any():
        return point.plane
    # Each end is some row's y − w·x. The parts are kept apart, as w·x may be far below 1.
    labels = offsets = 0.0
    for side, among in ((1, pushes_up), (-1, ~pushes_up)):
        signs, own = problem.signs[among], heights[among]
        label = signs[np.argmax(side * (signs - own))]
        labels += label
        offsets += side * np.min(side * own[signs == label])
    plane[-1] = (labels - offsets) / (2 * BIAS_CELL)
    return plane


def _not_separable(pair: Pair, rows: Indices) -> NotSeparable:
    rows = np.sort(rows)
    named = list(map(str, rows[:_NAMED_ROWS]))
    last = f"{len(rows) - _NAMED_ROWS} more" if len(rows) > _NAMED_ROWS else named.pop()
    return NotSeparable(
        f"There is no hard margin: the convex hulls of {pair} meet, in a combination of rows "
        f"{', '.join(named)} and {last}. Use a finite C.",
        rows=rows,
    )


def _not_converged(job: _Job, pair: Pair, point: Point) -> NotConverged:
    remedies = f"scale=True or a {'finite' if job.hard else 'smaller'} C"
    if not 0 < point.gap + point.objective < np.inf:
        return NotConverged(
            f"The fit of {pair} leaves float64's range. Use scale=True or a moderate C."
        )
    return NotConverged(
        f"The fit of {pair} stopped at a KKT violation of {point.violation:.2g} and a duality gap "
        f"of {point.gap:.2g} in {point.objective:.2g}: the problem is too ill-conditioned. "
        f"Use {remedies}{'' if job.hard else ', or a larger tol'}."
    )
