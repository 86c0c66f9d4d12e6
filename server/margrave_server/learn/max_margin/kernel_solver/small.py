"""Many small pairs of classes in one compiled call, where Python would cost more than solving."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise, product, starmap
from typing import NamedTuple

import numpy as np
from numba import float64, int64

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.lanes import aligned_empty, padded
from margrave_server.learn.max_margin.kernel_solver.dual import Verdict, judge, rescale, solution_of
from margrave_server.learn.max_margin.kernel_solver.matrix import Matrix
from margrave_server.learn.max_margin.kernel_solver.smo import (
    AIM,
    STATE_ROWS,
    step_budget,
    take_steps,
)
from margrave_server.learn.max_margin.solution import PairSolution

Pair = tuple[int, int]

_MOST_ROWS = 512
# A class counts as at least this many rows, which limits the pairs in a batch.
_LEAST_ROWS = 4
_ATTEMPTS = 4
_VERDICT_SIZE = len(Verdict._fields)
_NORM_SQUARED, _GOAL = Verdict._fields.index("norm_squared"), Verdict._fields.index("goal")


class _Layout(NamedTuple):
    """The pairs laid end to end.

    Pair p has the rows `members[offsets[p]:offsets[p + 1]]`. Its kernel matrix begins at
    `grams[corners[p]]`, with spare columns up to whole vectors.
    """

    offsets: Indices
    members: Indices
    signs: Floats
    corners: Indices
    grams: Floats


@dataclass(eq=False)
class Batch:
    """Pairs of labels, the rising positions and labels of their rows, and their bytes if kept."""

    pairs: list[Pair]
    members: Indices
    labels: Indices
    size: int
    _kept: _Layout | None = None

    def solve(
        self,
        matrix: Matrix,
        bounds: Floats,
        tol: float,
        aim: float,
        starts: Sequence[PairSolution],
        keep: bool,
    ) -> dict[Pair, PairSolution]:
        """Solve in float64, leaving out any pair that needs more than pair steps.

        Steps aim for a violation of `aim`, and `tol` is enough. `starts` is empty or has a solution
        for each pair. With `keep`, the kernel values serve the next call too.
        """
        layout = self._kept or self._lay_out(matrix)
        self._kept = layout if keep else None
        offsets, members = layout.offsets, layout.members
        coefficients, verdicts = np.zeros(len(members)), np.zeros((len(self.pairs), _VERDICT_SIZE))
        if starts:
            apart = np.arange(len(starts)) * len(bounds)
            support = np.concatenate([start.support for start in starts])
            support += apart.repeat([len(start.support) for start in starts])
            places = np.searchsorted(members + apart.repeat(np.diff(offsets)), support)
            coefficients[places] = np.concatenate([start.dual_coef for start in starts])
            verdicts[:, _NORM_SQUARED] = [start.norm_squared for start in starts]
        state = aligned_empty(STATE_ROWS * _MOST_ROWS, np.float64)
        _solve_each(
            offsets, layout.signs, layout.corners, layout.grams, bounds[members], tol, aim,
            state, np.empty((4, _MOST_ROWS)), coefficients, verdicts,
        )  # fmt: skip
        used = coefficients.nonzero()[0]
        support, dual_coef = members[used], coefficients[used]
        spans = starmap(slice, pairwise(np.searchsorted(used, offsets).tolist()))
        return {
            pair: solution_of(verdict, support[span], dual_coef[span], 1)
            for pair, verdict, span in zip(self.pairs, verdicts.tolist(), spans, strict=True)
            if not verdict[_GOAL]
        }

    def _lay_out(self, matrix: Matrix) -> _Layout:
        count = len(self.members)
        values = aligned_empty(count * padded(count, np.float64), np.float64).reshape(count, -1)
        matrix.write(self.members, self.members, values, np.arange(count))
        earlier, later = self.labels == np.array(self.pairs).T[:, :, None]
        pairs, places = np.nonzero(earlier | later)
        places, sizes = places.copy(), np.bincount(pairs)
        offsets = np.append(0, sizes.cumsum())
        corners = np.append(0, (sizes * padded(sizes, np.float64)).cumsum())
        grams = values.ravel()
        if len(self.pairs) > 1:
            grams = aligned_empty(corners[-1], np.float64)
            _cut(values, offsets, places, corners, grams)
        signs = np.where(later[pairs, places], 1.0, -1.0)
        return _Layout(offsets, self.members[places], signs, corners, grams)


def small_batches(labels: Indices, by_class: Sequence[Indices]) -> Iterator[Batch]:
    """Small classes are packed into groups. A batch has the pairs within one or between two."""
    groups: list[list[int]] = []
    sizes: list[int] = []
    for label, rows in enumerate(by_class):
        if not groups or sizes[-1] + max(len(rows), _LEAST_ROWS) > _MOST_ROWS // 2:
            groups.append([])
            sizes.append(0)
        groups[-1].append(label)
        sizes[-1] += max(len(rows), _LEAST_ROWS)
    for one, other in combinations_with_replacement(range(len(groups)), 2):
        pairs = [(a, b) for a, b in product(groups[one], groups[other]) if a < b]
        if pairs and (one == other or sizes[one] + sizes[other] <= _MOST_ROWS):
            classes = {*groups[one], *groups[other]}
            members = np.sort(np.concatenate([by_class[label] for label in classes]))
            counts = np.bincount(labels[members])[np.array(pairs)].sum(axis=1)
            size = 8 * int(counts @ padded(counts, np.float64))
            yield Batch(pairs, members, labels[members], size)


@compiled([reads(float64, 2), *[reads(int64)] * 3, writes(float64)])
def _cut(
    values: Floats, offsets: Indices, places: Indices, corners: Indices, grams: Floats
) -> None:
    for pair in range(len(offsets) - 1):
        own = places[offsets[pair] : offsets[pair + 1]]
        width = (corners[pair + 1] - corners[pair]) // len(own)
        for row in range(len(own)):
            source, target = values[own[row]], grams[corners[pair] + row * width :]
            for column in range(len(own)):
                target[column] = source[np.uint64(own[column])]
            for column in range(len(own), width):
                target[column] = 0


@compiled(
    [
        *[reads(int64), reads(float64), reads(int64), reads(float64), reads(float64)],
        *[
            float64,
            float64,
            writes(float64),
            writes(float64, 2),
            writes(float64),
            writes(float64, 2),
        ],
    ],
    exact=True,
)
def _solve_each(
    offsets: Indices,
    all_signs: Floats,
    corners: Indices,
    grams: Floats,
    all_bounds: Floats,
    tol: float,
    aim: float,
    state: Floats,
    vectors: Floats,
    all_coefficients: Floats,
    verdicts: Floats,
) -> None:
    """The coefficients and the verdicts' norms come in as the starts, and go out as the answers."""
    for pair in range(len(verdicts)):
        own = slice(offsets[pair], offsets[pair + 1])
        signs, bounds, coefficients = all_signs[own], all_bounds[own], all_coefficients[own]
        gram, count = grams[corners[pair] : corners[pair + 1]], len(signs)
        gradient, sizes = vectors[0, :count], vectors[1, :count]
        lower, upper, width = vectors[2, :count], vectors[3, :count], len(gram) // count
        for k in range(count):
            lower[k], upper[k] = min(signs[k] * bounds[k], 0.0), max(signs[k] * bounds[k], 0.0)
            sizes[k] = abs(gram[k * width + k])
        rescale(coefficients, bounds, verdicts[pair, _NORM_SQUARED])
        hopeful = True
        for attempt in range(_ATTEMPTS + 1):
            for k in range(count):
                gradient[k] = signs[k]
            for k in range(count):
                if coefficients[k]:
                    weight, row = coefficients[k], gram[k * width :]
                    for column in range(count):
                        gradient[column] -= weight * row[column]
            verdict = judge(gradient, coefficients, lower, upper, bounds, sizes, tol)
            for field in range(_VERDICT_SIZE):
                verdicts[pair, field] = verdict[field]
            if not (verdict[_GOAL] and hopeful and attempt < _ATTEMPTS):
                break
            goal = AIM * min(verdict[_GOAL], aim)
            hopeful = take_steps(
                gram, width, gradient, coefficients, lower, upper, state, goal, step_budget(count)
            )
