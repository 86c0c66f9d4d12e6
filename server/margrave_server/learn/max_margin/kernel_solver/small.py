"""Many small pairs of classes in one compiled call, where Python would cost more than solving."""

from collections.abc import Sequence

import numpy as np
from numba import float64, int64

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.lanes import aligned_empty, width_of
from margrave_server.learn.kernels.tiling import padded
from margrave_server.learn.max_margin.kernel_solver.dual import Verdict, judge, rescale, solution_of
from margrave_server.learn.max_margin.kernel_solver.matrix import Matrix
from margrave_server.learn.max_margin.kernel_solver.smo import (
    AIM,
    STATE_ROWS,
    step_budget,
    take_steps,
)
from margrave_server.learn.max_margin.solution import PairSolution

MOST_ROWS = 512
_ATTEMPTS = 4
_VERDICT_SIZE = len(Verdict._fields)
_GOAL = Verdict._fields.index("goal")


def solve_small(
    matrix: Matrix,
    members: Indices,
    labels: Indices,
    bounds: Floats,
    pairs: Indices,
    tol: float,
    starts: Sequence[PairSolution],
) -> list[PairSolution | None]:
    """Solve (p, 2) `pairs` of labels among rising `members` in float64; None for one that is hard.

    `labels` and `bounds` are the members', and `starts` is empty or has a solution for each pair.
    """
    count, width = len(members), padded(len(members))
    room = aligned_empty((2 * count + STATE_ROWS + 6) * width, np.float64).reshape(-1, width)
    values, gram, state, vectors = (
        room[:count],
        room[count : 2 * count],
        room[2 * count : -6],
        room[-6:],
    )
    matrix.write(members, members, values, np.arange(count))

    ends = np.zeros(len(pairs) + 1, np.int64)
    ends[1:] = np.cumsum(np.bincount(labels)[pairs].sum(axis=1))
    support, coefficients = np.empty(ends[-1], np.int64), np.empty(ends[-1])
    counts, verdicts = np.zeros(len(pairs), np.int64), np.zeros((len(pairs), _VERDICT_SIZE))
    if starts:
        counts[:] = [len(start.support) for start in starts]
        verdicts[:, 1] = [start.norm_squared for start in starts]
        places = np.arange(counts.sum()) + np.repeat(ends[:-1] - np.cumsum(counts) + counts, counts)
        support[places] = np.concatenate([start.support for start in starts])
        coefficients[places] = np.concatenate([start.dual_coef for start in starts])
    _solve_each(
        values, members, labels, bounds, pairs, tol,
        gram.ravel(), state.ravel(), vectors, np.empty(count, np.int64),
        ends, counts, support, coefficients, verdicts,
    )  # fmt: skip
    return [
        None if verdict[_GOAL] else solution_of(verdict, support[a:b], coefficients[a:b], 1)
        for verdict, a, b in zip(
            verdicts.tolist(), ends[:-1].tolist(), (ends[:-1] + counts).tolist(), strict=True
        )
    ]


@compiled(
    [
        *[reads(float64, 2), reads(int64), reads(int64), reads(float64), reads(int64, 2), float64],
        *[writes(float64), writes(float64), writes(float64, 2), writes(int64)],
        *[reads(int64), writes(int64), writes(int64), writes(float64), writes(float64, 2)],
    ],
    exact=True,
)
def _solve_each(
    values: Floats,
    members: Indices,
    labels: Indices,
    all_bounds: Floats,
    pairs: Indices,
    tol: float,
    gram: Floats,
    state: Floats,
    vectors: Floats,
    places: Indices,
    offsets: Indices,
    counts: Indices,
    support: Indices,
    dual_coef: Floats,
    verdicts: Floats,
) -> None:
    """Pair p has `counts[p]` support vectors from `offsets[p]` on: its start, then its answer."""
    lanes = width_of(gram)
    for pair in range(len(pairs)):
        count = 0
        for row in range(len(members)):
            if labels[row] == pairs[pair, 0] or labels[row] == pairs[pair, 1]:
                places[count] = row
                count += 1
        gradient, coefficients = vectors[0, :count], vectors[1, :count]
        lower, upper = vectors[2, :count], vectors[3, :count]
        bounds, sizes = vectors[4, :count], vectors[5, :count]
        width, entry = (count + lanes - 1) // lanes * lanes, offsets[pair]
        for k in range(count):
            row = places[k]
            source, target = values[row], gram[k * width : (k + 1) * width]
            for column in range(count):
                target[column] = source[np.uint64(places[column])]
            for column in range(count, width):
                target[column] = 0
            bounds[k], sizes[k] = all_bounds[row], abs(source[row])
            upper[k] = bounds[k] if labels[row] == pairs[pair, 1] else 0.0
            lower[k] = 0.0 if labels[row] == pairs[pair, 1] else -bounds[k]
            coefficients[k] = 0.0
            if entry < offsets[pair] + counts[pair] and support[entry] == members[row]:
                coefficients[k] = dual_coef[entry]
                entry += 1
        rescale(coefficients, bounds, verdicts[pair, 1])

        for attempt in range(_ATTEMPTS + 1):
            for k in range(count):
                gradient[k] = 1.0 if upper[k] > 0 else -1.0
            for k in range(count):
                if coefficients[k]:
                    weight, source_row = coefficients[k], gram[k * width : (k + 1) * width]
                    for column in range(count):
                        gradient[column] -= weight * source_row[column]
            verdict = judge(gradient, coefficients, lower, upper, bounds, sizes, tol)
            for field in range(_VERDICT_SIZE):
                verdicts[pair, field] = verdict[field]
            goal, budget = AIM * verdict[_GOAL], step_budget(count)
            if not goal or attempt == _ATTEMPTS:
                break
            if not take_steps(
                gram, width, gradient, coefficients, lower, upper, state, goal, budget
            ):
                break

        entry = offsets[pair]
        for k in range(count):
            if coefficients[k]:
                support[entry], dual_coef[entry] = members[places[k]], coefficients[k]
                entry += 1
        counts[pair] = entry - offsets[pair]
