"""Dual coordinate descent (Hsieh and others, 2008): the cheap first phase for wide rows."""

import numpy as np
from numba import float64, int64, uint64

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.max_margin.linear_solver.packed import (
    PACKED,
    Packed,
    add_row,
    dot,
)
from margrave_server.learn.max_margin.linear_solver.problem import Point, Problem, assess
from margrave_server.learn.work import checkpoint

_PASSES = 6
_VISITED_CELLS = 2**21


def descend(problem: Problem, tol: float) -> tuple[Point, int]:
    """Sweep until the problem is solved, or Newton's method would have been cheaper.

    Also counts the rounds. Costs are in multiply-adds on sparse rows.
    """
    count, rows = len(problem), problem.rows
    per_row = problem.width / 6 if isinstance(rows, np.ndarray) else rows.nnz / count + 10
    plane, multipliers = np.zeros(problem.width), np.zeros(count)
    active, rounds, spent, visits = np.arange(count), 0, 0.0, _PASSES * count
    while True:
        checkpoint()
        _sweep(
            problem.packed, problem.signs, problem.bounds, problem.norms, active, multipliers,
            plane, rounds, visits,
        )  # fmt: skip
        rounds, spent = rounds + 1, spent + (visits + count) * per_row
        point = assess(problem, plane, multipliers)
        free = int(np.count_nonzero(point.depths[multipliers > 0] <= 0))
        by_factors = 1e6 + 15 * (4 * free**2 + min(free, problem.width) ** 3 / 90)
        if point.meets(tol) or not spent < min(by_factors, 2000 * free * per_row):
            return point, rounds
        active = np.flatnonzero(point.depths <= point.violation)
        visits = max(_PASSES * count, int(min(_VISITED_CELLS / per_row, 50 * len(active))))


@compiled([PACKED, *[reads(float64)] * 3, writes(int64), *[writes(float64)] * 2, int64, int64])
def _sweep(
    rows: Packed,
    signs: Floats,
    bounds: Floats,
    norms: Floats,
    active: Indices,
    multipliers: Floats,
    plane: Floats,
    seed: int,
    visits: int,
) -> None:
    """Make about `visits` exact steps in one multiplier each, in shuffled passes.

    Within a pass the bias moves like any weight. Between passes it moves on by the imbalance
    Σ α y, which is the method of multipliers for Σ α y = 0 and leaves the bias unpenalised.
    """
    values, starts, _ = rows
    count, cell = len(active), values[starts[1] - 1]
    state, reach, imbalance = uint64(seed), np.inf, 0.0
    for row in range(len(signs)):
        imbalance += multipliers[row] * signs[row]
    while visits > 0 and count > 0 and reach > 1e-12:
        visits -= count
        at, worst = 0, 0.0
        while at < count:
            state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
            pick = at + int64((state >> uint64(32)) * uint64(count - at) >> uint64(32))
            row = active[pick]
            active[pick] = active[at]
            slack, old = 1.0 - signs[row] * dot(rows, row, plane), multipliers[row]
            new = min(max(old + slack / norms[row], 0.0), bounds[row])
            if new != old:
                multipliers[row] = new
                add_row(rows, row, (new - old) * signs[row], plane)
                imbalance += (new - old) * signs[row]
                worst = max(worst, abs(slack))
            if new == old and abs(slack) > reach:
                count -= 1
                active[at] = active[count]
            else:
                active[at] = row
                at += 1
        plane[-1] += cell * imbalance
        reach = worst
