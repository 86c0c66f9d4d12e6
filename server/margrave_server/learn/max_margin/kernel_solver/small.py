"""Many small pairs of classes in one compiled call, where Python would cost more than solving."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, pairwise

import numpy as np
from numba import float64, int64

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, subroutine, writes
from margrave_server.learn.kernels.lanes import aligned_empty, padded
from margrave_server.learn.max_margin.kernel_solver.dual import (
    METHOD,
    KKTCheck,
    check_kkt,
    rescale,
)
from margrave_server.learn.max_margin.kernel_solver.matrix import Matrix, Scratch
from margrave_server.learn.max_margin.kernel_solver.pivoting import PIVOTS_PER_ROW, pivot
from margrave_server.learn.max_margin.kernel_solver.smo import (
    AIM,
    STATE_ROWS,
    step_budget,
    take_steps,
)
from margrave_server.learn.solution import PairSolution

# A batch's kernel matrix is then 2 MiB.
_MOST_ROWS = 512
# A class counts as at least this many rows, which limits the pairs in a batch.
_LEAST_ROWS = 4
# The duality gap can ask for a tighter goal, and rounding can undo one that was met.
_ATTEMPTS = 4
# SMO gains each digit at the same cost, so for a tight goal it only finds the support roughly, and
# pivots finish it if their basis is small.
_TIGHT, _ROUGH = 1e-4, 0.1
_SMALL_BASIS = 64
_CHECK_SIZE = len(KKTCheck._fields)
_NORM_SQUARED = KKTCheck._fields.index("norm_squared")


# The pairs laid end to end: offsets, members, signs, corners and grams. Pair p has the rows
# `members[offsets[p]:offsets[p + 1]]`. Its kernel matrix begins at `grams[corners[p]]`, with spare
# columns up to whole vectors.
_PackedPairs = tuple[Indices, Indices, Floats, Indices, Floats]


@dataclass(eq=False)
class PairBatch:
    """Some pairs of classes, by their place among all pairs and by their two labels.

    Attributes:
        members: The rising positions of those classes' rows.
        labels: Those rows' labels.
        keep: Whether the kernel values stay for the next solve.
    """

    numbers: Indices
    earlier: Indices
    later: Indices
    members: Indices
    labels: Indices
    keep: bool = False
    _kept: _PackedPairs | None = None

    def solve(
        self,
        matrix: Matrix,
        scratch: Scratch,
        bounds: Floats,
        tol: float,
        aim: float,
        starts: Sequence[PairSolution],
    ) -> dict[int, PairSolution]:
        """The solutions by number, in float64, less those of pairs that are too ill-conditioned.

        Steps aim for a violation of `aim`, and `tol` is enough. `starts` is empty or has a solution
        for every pair of classes.
        """
        offsets, members, signs, corners, grams = packed = self._kept or self._pack(matrix, scratch)
        self._kept = packed if self.keep else None
        coefficients, checks = np.zeros(len(members)), np.zeros((len(self.numbers), _CHECK_SIZE))
        if own := [starts[number] for number in self.numbers.tolist() if starts]:
            apart = np.arange(len(own)) * len(bounds)
            support = np.concatenate([start.support for start in own])
            support += apart.repeat([len(start.support) for start in own])
            used = np.searchsorted(members + apart.repeat(np.diff(offsets)), support)
            coefficients[used] = np.concatenate([start.dual_coef for start in own])
            checks[:, _NORM_SQUARED] = [start.norm_squared for start in own]
        state = aligned_empty(STATE_ROWS * _MOST_ROWS, np.float64)
        _solve_each(
            offsets, signs, corners, grams, bounds[members], tol, aim, coefficients, checks, state
        )
        used = coefficients.nonzero()[0]
        support, dual_coef = members[used], coefficients[used]
        spans = pairwise(np.searchsorted(used, offsets).tolist())
        results = zip(self.numbers.tolist(), spans, *checks.T.tolist(), strict=True)
        return {
            number: PairSolution(
                support[start:stop], dual_coef[start:stop], bias, norm, objective, gap, violation,
                1, METHOD,
            )
            for number, (start, stop), bias, norm, objective, gap, violation, _, _, goal in results
            if not goal
        }  # fmt: skip

    def _pack(self, matrix: Matrix, scratch: Scratch) -> _PackedPairs:
        count, labels = len(self.members), self.labels
        inside = (labels == self.earlier[:, None]) | (labels == self.later[:, None])
        pairs, places = np.divmod(np.flatnonzero(inside), count)
        sizes = np.bincount(pairs)
        offsets = np.append(0, sizes.cumsum())
        corners = np.append(0, (sizes * padded(sizes, np.float64)).cumsum())
        cells, several = count * padded(count, np.float64), len(self.numbers) > 1
        room = scratch.take(cells + corners[-1], np.float64)
        grams = aligned_empty(corners[-1], np.float64) if self.keep else room[cells:]
        values = (room[:cells] if several else grams).reshape(count, -1)
        matrix.write(self.members, self.members, values, np.arange(count))
        if several:
            _cut(values, offsets, places, corners, grams)
        signs = np.where(labels[places] == self.later[pairs], 1.0, -1.0)
        return offsets, self.members[places], signs, corners, grams


def small_batches(labels: Indices, by_class: Sequence[Indices]) -> Iterator[PairBatch]:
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
        if one == other or sizes[one] + sizes[other] <= _MOST_ROWS:
            firsts, seconds = np.array(groups[one]), np.array(groups[other])
            left, right = np.nonzero(firsts[:, None] < seconds)
            earlier, later = firsts[left], seconds[right]
            numbers = earlier * (2 * len(by_class) - earlier - 3) // 2 + later - 1
            classes = {*groups[one], *groups[other]}
            members = np.sort(np.concatenate([by_class[label] for label in classes]))
            if len(numbers):
                yield PairBatch(numbers, earlier, later, members, labels[members])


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


@subroutine
def _set_gradient(gram: Floats, signs: Floats, coefficients: Floats, gradient: Floats) -> None:
    for k in range(len(signs)):
        gradient[k] = signs[k]
    for k in range(len(signs)):
        weight = coefficients[k]
        if weight:
            for column in range(len(signs)):
                gradient[column] -= weight * gram[k, column]


@compiled(
    [
        *[reads(int64), reads(float64), reads(int64), reads(float64), reads(float64)],
        *[float64, float64, writes(float64), writes(float64, 2), writes(float64)],
    ],
    exact=True,
    allocates=True,
)
def _solve_each(
    offsets: Indices,
    all_signs: Floats,
    corners: Indices,
    grams: Floats,
    all_bounds: Floats,
    tol: float,
    aim: float,
    all_coefficients: Floats,
    checks: Floats,
    state: Floats,
) -> None:
    """The coefficients and the checks' norms come in as the starts, and go out as the answers."""
    vectors, work = np.empty((4, _MOST_ROWS)), np.empty((4, _MOST_ROWS))
    # Rows that lie a power of two apart would evict each other from the cache.
    basis, factor = np.empty(_MOST_ROWS, np.int64), np.empty((_MOST_ROWS, _MOST_ROWS + 8))
    for pair in range(len(checks)):
        own = slice(offsets[pair], offsets[pair + 1])
        signs, bounds, coefficients = all_signs[own], all_bounds[own], all_coefficients[own]
        flat, count = grams[corners[pair] : corners[pair + 1]], len(signs)
        width = len(flat) // count
        gram, gradient, sizes = flat.reshape(count, width), vectors[0, :count], vectors[1, :count]
        lower, upper = vectors[2, :count], vectors[3, :count]
        for k in range(count):
            lower[k], upper[k] = min(signs[k] * bounds[k], 0.0), max(signs[k] * bounds[k], 0.0)
            sizes[k] = abs(gram[k, k])
        rescale(coefficients, bounds, checks[pair, _NORM_SQUARED])
        hopeful, budget = True, step_budget(count)
        for attempt in range(_ATTEMPTS + 1):
            _set_gradient(gram, signs, coefficients, gradient)
            check = check_kkt(gradient, coefficients, lower, upper, bounds, sizes, tol)
            for field in range(_CHECK_SIZE):
                checks[pair, field] = check[field]
            if not (check.goal and hopeful and attempt < _ATTEMPTS):
                break
            goal = AIM * min(check.goal, aim)
            for target in (_ROUGH if goal < _TIGHT else goal, goal):
                left = take_steps(
                    flat, width, gradient, coefficients, lower, upper, state, target, budget
                )
                if left and target == goal:
                    break
                _set_gradient(gram, signs, coefficients, gradient)
                hopeful, free = left > 0, 0
                for k in range(count):
                    free += lower[k] < coefficients[k] < upper[k]
                if free <= _SMALL_BASIS:
                    hopeful = not pivot(
                        gram, gradient, coefficients, lower, upper, basis, factor, work, goal, 0,
                        PIVOTS_PER_ROW * count,
                    )  # fmt: skip
                if free <= _SMALL_BASIS or not hopeful:
                    break
