"""One pair's part of the kernel matrix, with a row cache for when entries are dear."""

from typing import Any

import numpy as np
from numba import float32, float64, int64
from numpy.typing import DTypeLike, NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.lanes import aligned_empty, lane_count
from margrave_server.learn.kernels.tiling import padded
from margrave_server.learn.max_margin.kernel_solver.matrix import Matrix

# For each pair of classes that is being solved.
CACHE_BYTES = 256 << 20
# Entries of fewer multiply-adds are computed again about as fast as memory can deliver them.
_LEAST_COST = 100


class PairMatrix:
    """Rows and columns are positions in `members`.

    Whole float32 rows are kept from their first product until the cache is full. None is evicted:
    the solver visits rows in cycles, where the oldest row is the next one wanted.
    """

    def __init__(self, matrix: Matrix, members: Indices) -> None:
        self.matrix, self.members = matrix, members
        count, width = len(members), padded(len(members))
        wanted = matrix.cost >= _LEAST_COST and matrix.rounding is not None
        capacity = min(count, CACHE_BYTES // (4 * width)) if wanted else 0
        self._rows = aligned_empty(capacity * width, np.float32).reshape(capacity, width)
        self._slots = np.full(count, -1)
        self._filled = 0
        self._room: NDArray[Any] = np.empty(0)

    def gram(self, chosen: Indices, dtype: DTypeLike) -> NDArray[Any]:
        """K[chosen, chosen], with spare columns up to whole vectors. The next call overwrites it."""
        count, lanes = len(chosen), lane_count(dtype)
        width = -(-count // lanes) * lanes
        if self._room.dtype != dtype or len(self._room) < count * width:
            self._room = aligned_empty(2 * count * width, dtype)
        gram = self._room[: count * width].reshape(count, width)
        missing, members = np.arange(count), self.members[chosen]
        if self._filled and dtype == np.float32:
            _gather(self._rows, self._slots[chosen], chosen, gram)
            missing = np.flatnonzero(self._slots[chosen] < 0)
        self.matrix.write(members[missing], members, gram, missing)
        return gram

    def product(self, rows: Indices, columns: Indices, weights: Floats, dtype: DTypeLike) -> Floats:
        """K[rows, columns] @ weights, with kernel values in `dtype`."""
        members = self.members
        if not len(self._rows) or dtype == np.float64:
            return self.matrix.product(members[rows], members[columns], weights.astype(dtype))
        self._admit(columns)
        slots = self._slots[columns]
        held = slots >= 0
        total = np.zeros(self._rows.shape[1])
        _combine(self._rows, slots[held], weights[held], total)
        rest = members[columns[~held]], weights[~held].astype(dtype)
        return total[rows] + self.matrix.product(members[rows], *rest)

    def _admit(self, rows: Indices) -> None:
        new = rows[self._slots[rows] < 0][: len(self._rows) - self._filled]
        if len(new):
            self._slots[new] = slots = self._filled + np.arange(len(new))
            self._filled += len(new)
            self.matrix.write(self.members[new], self.members, self._rows, slots)


@compiled([reads(float32, 2), reads(int64), reads(int64), writes(float32, 2)])
def _gather(
    rows: NDArray[np.float32], slots: Indices, columns: Indices, gram: NDArray[np.float32]
) -> None:
    for row in range(len(slots)):
        if slots[row] >= 0:
            source, target = rows[slots[row]], gram[row]
            for k in range(len(columns)):
                target[k] = source[np.uint64(columns[k])]
            for k in range(len(columns), len(target)):
                target[k] = 0


@compiled([reads(float32, 2), reads(int64), reads(float64), writes(float64)])
def _combine(rows: NDArray[np.float32], slots: Indices, weights: Floats, total: Floats) -> None:
    for row in range(len(slots)):
        source, weight = rows[slots[row]], weights[row]
        for k in range(len(total)):
            total[k] += weight * source[k]
