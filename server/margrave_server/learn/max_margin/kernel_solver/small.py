"""Many small pairs of classes in one compiled call, where Python would cost more than solving."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, product

import numpy as np
from numba import float64, int64

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.lanes import aligned_empty, lane_count, width_of
from margrave_server.learn.max_margin.kernel_solver.dual import Verdict, judge, rescale, solution_of
from margrave_server.learn.max_margin.kernel_solver.matrix import Matrix
from margrave_server.learn.max_margin.kernel_solver.smo import (
    AIM,
    STATE_ROWS,
    step_budget,
    take_steps,
)
from margrave_server.learn.max_margin.solution import PairSolution

_MOST_ROWS = 512
_ATTEMPTS = 4
_VERDICT_SIZE = len(Verdict._fields)
_NORM_SQUARED, _GOAL = Verdict._fields.index("norm_squared"), Verdict._fields.index("goal")


@dataclass(eq=False)
class Batch:
    """Pairs that share one small block of the kernel matrix.

    Attributes:
        pairs: (p, 2) labels.
        members: The rising positions of their rows, whose labels are `labels`.
        values: K[members, members], flat, if it has been kept from an earlier solve.
    """

    pairs: Indices
    members: Indices
    labels: Indices
    values: Floats | None = None

    def solve(
        self, matrix: Matrix, bounds: Floats, tol: float, starts: Sequence[PairSolution], keep: bool
    ) -> list[PairSolution | None]:
        """Solve in float64, with None for a pair that needs more than pair steps.

        `starts` is empty or has a solution for each pair.
        """
        members, pairs, lanes = self.members, self.pairs, lane_count(np.float64)
        count, width = len(members), -(-len(members) // lanes) * lanes
        if (values := self.values) is None:
            values = aligned_empty(count * width, np.float64)
            matrix.write(members, members, values.reshape(count, width), np.arange(count))
        self.values = values if keep else None

        sizes = np.bincount(self.labels)[pairs].sum(axis=1)
        offsets, total = sizes.cumsum() - sizes, sizes.sum()
        support, coefficients = np.empty(total, np.int64), np.empty(total)
        counts, verdicts = np.zeros(len(pairs), np.int64), np.zeros((len(pairs), _VERDICT_SIZE))
        if starts:
            counts[:] = [len(start.support) for start in starts]
            verdicts[:, _NORM_SQUARED] = [start.norm_squared for start in starts]
            places = np.arange(counts.sum()) + (offsets - counts.cumsum() + counts).repeat(counts)
            support[places] = np.concatenate([start.support for start in starts])
            coefficients[places] = np.concatenate([start.dual_coef for start in starts])
        room = aligned_empty((STATE_ROWS + (len(pairs) > 1) * sizes.max()) * width, np.float64)
        _solve_each(
            values, members, self.labels, bounds, pairs, tol,
            room, np.empty((6, count)), np.empty(count, np.int64),
            offsets, counts, support, coefficients, verdicts,
        )  # fmt: skip
        spans = map(slice, offsets.tolist(), (offsets + counts).tolist())
        return [
            None if verdict[_GOAL] else solution_of(verdict, support[span], coefficients[span], 1)
            for verdict, span in zip(verdicts.tolist(), spans, strict=True)
        ]


def small_batches(labels: Indices, by_class: Sequence[Indices]) -> Iterator[Batch]:
    """Small classes are packed into groups. A batch has the pairs within one or between two."""
    groups: list[list[int]] = []
    sizes: list[int] = []
    for label, rows in enumerate(by_class):
        if not groups or sizes[-1] + len(rows) > _MOST_ROWS // 2:
            groups.append([])
            sizes.append(0)
        groups[-1].append(label)
        sizes[-1] += len(rows)
    for one, other in combinations_with_replacement(range(len(groups)), 2):
        pairs = [pair for pair in product(groups[one], groups[other]) if pair[0] < pair[1]]
        if pairs and (one == other or sizes[one] + sizes[other] <= _MOST_ROWS):
            classes = {*groups[one], *groups[other]}
            members = np.sort(np.concatenate([by_class[label] for label in classes]))
            yield Batch(np.array(pairs), members, labels[members])


@compiled(
    [
        *[writes(float64), reads(int64), reads(int64), reads(float64), reads(int64, 2), float64],
        *[writes(float64), writes(float64, 2), writes(int64)],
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
    room: Floats,
    vectors: Floats,
    places: Indices,
    offsets: Indices,
    counts: Indices,
    support: Indices,
    dual_coef: Floats,
    verdicts: Floats,
) -> None:
    """Pair p has `counts[p]` support vectors from `offsets[p]` on: its start, then its answer."""
    lanes, stride = width_of(values), len(values) // len(members)
    gram = values if len(pairs) == 1 else room[STATE_ROWS * stride :]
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
            source, target = values[row * stride :], gram[k * width :]
            if len(pairs) > 1:
                for column in range(count):
                    target[column] = source[np.uint64(places[column])]
                for column in range(count, width):
                    target[column] = 0
            bounds[k], sizes[k] = all_bounds[members[row]], abs(source[row])
            upper[k] = bounds[k] if labels[row] == pairs[pair, 1] else 0.0
            lower[k] = 0.0 if labels[row] == pairs[pair, 1] else -bounds[k]
            coefficients[k] = 0.0
            if entry < offsets[pair] + counts[pair] and support[entry] == members[row]:
                coefficients[k] = dual_coef[entry]
                entry += 1
        rescale(coefficients, bounds, verdicts[pair, _NORM_SQUARED])

        for attempt in range(_ATTEMPTS + 1):
            for k in range(count):
                gradient[k] = 1.0 if upper[k] > 0 else -1.0
            for k in range(count):
                if coefficients[k]:
                    weight, source = coefficients[k], gram[k * width :]
                    for column in range(count):
                        gradient[column] -= weight * source[column]
            verdict = judge(gradient, coefficients, lower, upper, bounds, sizes, tol)
            for field in range(_VERDICT_SIZE):
                verdicts[pair, field] = verdict[field]
            goal, steps = AIM * verdict[_GOAL], step_budget(count)
            if not goal or attempt == _ATTEMPTS:
                break
            if not take_steps(gram, width, gradient, coefficients, lower, upper, room, goal, steps):
                break

        entry = offsets[pair]
        for k in range(count):
            if coefficients[k]:
                support[entry], dual_coef[entry] = members[places[k]], coefficients[k]
                entry += 1
        counts[pair] = entry - offsets[pair]
