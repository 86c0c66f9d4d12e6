"""The problem of one pair of classes, and the test of whether a point solves it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import float64, uint32

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.max_margin.linear_solver.packed import PACKED, Packed, dot, pack, span

ROUNDING = 16 * float(np.finfo(np.float64).eps)
_DEFAULT_GAP = 1e-10
_DEFAULT_VIOLATION = 1e-8


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ½‖w‖² + Σ bounds_i max(0, s_i) over planes z = (w, b).

    The slack is s_i = 1 − signs_i rows_i · z, where `rows` are a `Frame`'s. The bounds are all
    finite or all infinite.
    """

    rows: Rows
    signs: Floats
    bounds: Floats

    def __len__(self) -> int:
        return len(self.signs)

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    @property
    def hard(self) -> bool:
        return bool(self.bounds[0] == np.inf)

    @cached_property
    def packed(self) -> Packed:
        return pack(self.rows)

    def take(self, chosen: Indices) -> "Problem":
        return Problem(self.rows[chosen], self.signs[chosen], self.bounds[chosen])


@dataclass(frozen=True, eq=False)
class Point:
    """A plane and multipliers α, with how far they are from optimal.

    The plane is kept beside α because Σ α y x can cancel to nothing on unscaled data.

    Attributes:
        residual: (w, 0) − Σ α y x, which is zero at the optimum.
        depths: How far each slack may move before its multiplier must. Below zero, it must now.
        gap: The primal objective less the dual one.
        violation: The largest slack that contradicts its multiplier.
    """

    plane: Floats
    multipliers: Floats
    slacks: Floats
    residual: Floats
    depths: Floats
    objective: float
    gap: float
    violation: float

    def meets(self, tol: float | None) -> bool:
        if tol is None:
            return (
                self.violation <= _DEFAULT_VIOLATION and self.gap <= _DEFAULT_GAP * self.objective
            )
        return self.violation <= tol and self.gap <= tol * self.objective


def assess(problem: Problem, plane: Floats, multipliers: Floats) -> Point:
    """Measure a point from the rows themselves. What rounding alone can explain counts as zero.

    gap = ½‖w − Σ α y x‖² + |b Σ α y| + Σ (bound max(0, s) − α s), in which nothing cancels.
    """
    slacks, depths = np.empty((2, len(problem)))
    residual, sizes = np.zeros((2, problem.width))
    objective, gap, violation = _survey(
        problem.packed,
        problem.signs,
        problem.bounds,
        plane,
        multipliers,
        slacks,
        depths,
        residual,
        sizes,
    )
    return Point(plane, multipliers, slacks, residual, depths, objective, gap, violation)


@compiled([PACKED, *[reads(float64)] * 4, *[writes(float64)] * 4])
def _survey(
    rows: Packed,
    signs: Floats,
    bounds: Floats,
    plane: Floats,
    multipliers: Floats,
    slacks: Floats,
    depths: Floats,
    residual: Floats,
    sizes: Floats,
) -> tuple[float, float, float]:
    values, _, columns = rows
    sparse, last = len(columns) > 0, len(plane) - 1
    norm_squared = hinge = gap = violation = 0.0
    for column in range(last):
        residual[column] = plane[column]
        norm_squared += plane[column] ** 2
    for row in range(len(signs)):
        multiplier, bound = multipliers[row], bounds[row]
        slack = slacks[row] = 1.0 - signs[row] * dot(rows, row, plane)
        if multiplier == 0.0 and slack <= 0.0:
            depths[row] = -slack
            continue
        start, count = span(rows, row)
        size, pull = 1.0, multiplier * signs[row]
        for at in range(count):
            column = uint32(columns[start + at]) if sparse else at
            size += abs(values[start + at] * plane[column])
            residual[column] -= pull * values[start + at]
            sizes[column] += abs(pull * values[start + at])
        if abs(slack) <= ROUNDING * size:
            slack = 0.0
        depths[row] = slack if multiplier == bound else -abs(slack)
        violation = max(violation, -depths[row])
        if slack > 0.0 and bound < np.inf:
            hinge += bound * slack
            gap += (bound - multiplier) * slack
        else:
            gap += multiplier * abs(slack)
    for column in range(last):
        gap += 0.5 * max(abs(residual[column]) - ROUNDING * sizes[column], 0.0) ** 2
    imbalance = max(abs(residual[last]) - ROUNDING * sizes[last], 0.0)
    gap += imbalance * (abs(plane[last]) + 1.0)
    if bounds[0] == np.inf:
        # The plane is feasible once it is stretched by 1 / (1 − violation).
        gap += violation * norm_squared
    return 0.5 * norm_squared + hinge, gap, violation


def origin(problem: Problem) -> Point:
    return assess(problem, np.zeros(problem.width), np.zeros(len(problem)))
