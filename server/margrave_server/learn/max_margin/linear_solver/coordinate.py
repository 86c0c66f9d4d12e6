"""Dual coordinate descent (Hsieh and others, 2008): the cheap first phase for wide rows."""

import numpy as np
from numba import float64, int64, uint64

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.max_margin.linear_solver.packed import PACKED, Packed, add_row, dot
from margrave_server.learn.max_margin.linear_solver.problem import PlaneProblem, Point, assess
from margrave_server.learn.work import checkpoint

# Enough that the check after each round, which costs a pass, is a small part of the time.
_PASSES_PER_ROUND = 6
# A row whose violation is above this share of the worst is revisited before the next whole pass.
_REVISIT_ABOVE = 0.1
# The share of the budget within which the violation must halve.
_PATIENCE = 0.25


def descend(problem: PlaneProblem, tol: float, most_rounds: float = np.inf) -> tuple[Point, int]:
    """Sweep until the problem is solved, progress stops, or Newton would have been cheaper.

    Also counts the rounds. Costs are in multiply-adds on sparse rows.
    """
    count, rows = len(problem), problem.rows
    per_row = problem.width / 4 if isinstance(rows, np.ndarray) else rows.nnz / count + 10
    plane, multipliers = np.zeros(problem.width), np.zeros(count)
    active, rounds, visits = np.arange(count), 0, _PASSES_PER_ROUND * count
    mark, marked = np.inf, 0
    while True:
        checkpoint()
        _sweep(
            problem.packed, problem.signs, problem.bounds, problem.norms, active, multipliers,
            plane, rounds, visits, tol / 1e3,
        )  # fmt: skip
        rounds += 1
        point = assess(problem, plane, multipliers)
        free = int(np.count_nonzero(point.clearances[multipliers > 0] <= 0))
        # Roughly what Newton would cost, by factors or by conjugate gradients, and so how many of
        # these rounds. The constants are the Python around each.
        size = min(free, problem.width)
        newton = min(1e6 + 60 * size**2 + size**3 / 3, 1e4 * free * per_row)
        budget = newton / ((visits + count) * per_row + 1e5)
        if point.violation < mark / 2:
            mark, marked = point.violation, rounds
        if point.meets(tol) or rounds >= min(budget, marked + 3 + _PATIENCE * budget, most_rounds):
            return point, rounds
        active = np.flatnonzero(point.clearances <= point.violation)


@compiled(
    [PACKED, *[reads(float64)] * 3, writes(int64), *[writes(float64)] * 2, int64, int64, float64]
)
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
    goal: float,
) -> None:
    """Make about `visits` exact steps in one multiplier each, in shuffled passes.

    A whole pass shrinks away the rows that are far from moving, and brings the worst violators to
    the front. They get as many visits again, since a few nearly equal rows can hold up the rest.

    Within a pass the bias moves like any weight. After a whole one it moves on by the imbalance
    Σ α y, which is the method of multipliers for Σ α y = 0 and leaves the bias unpenalised.
    """
    values, starts, _ = rows
    count, bias_cell = len(active), values[starts[1] - 1]
    state, violation, imbalance = uint64(seed), np.inf, 0.0
    for row in range(len(signs)):
        imbalance += multipliers[row] * signs[row]
    violators = spare = 0
    while visits > 0 and count > 0 and violation > goal:
        whole = not 0 < violators <= spare
        end = count if whole else violators
        spare, violators = (count, 0) if whole else (spare - end, violators)
        visits, at, worst = visits - end, 0, 0.0
        while at < end:
            state = state * uint64(6364136223846793005) + uint64(1442695040888963407)
            pick = at + int64((state >> uint64(32)) * uint64(end - at) >> uint64(32))
            row = active[pick]
            active[pick], active[at] = active[at], row
            slack, old = 1.0 - signs[row] * dot(rows, row, plane), multipliers[row]
            new = min(max(old + slack / norms[row], 0.0), bounds[row])
            if new != old:
                multipliers[row] = new
                add_row(rows, row, (new - old) * signs[row], plane)
                imbalance += (new - old) * signs[row]
                worst = max(worst, abs(slack))
                if whole and abs(slack) > _REVISIT_ABOVE * violation:
                    active[at], active[violators] = active[violators], row
                    violators += 1
            elif whole and abs(slack) > violation:
                end = count = count - 1
                active[at] = active[count]
                continue
            at += 1
        if whole:
            plane[-1] += bias_cell * imbalance
            violation = max(worst, abs(bias_cell * bias_cell * imbalance))
