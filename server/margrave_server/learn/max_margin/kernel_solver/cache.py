"""One pair's part of the kernel matrix, with a row cache for when entries are costly."""

from typing import Any

import numpy as np
from numba import float32, int64
from numpy.typing import DTypeLike, NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.lanes import aligned_empty, padded
from margrave_server.learn.max_margin.kernel_solver.matrix import (
    COSTLY,
    LEAST_VALUE,
    Matrix,
    Scratch,
    cache_bytes,
)
from margrave_server.learn.max_margin.kernel_solver.progress import WorkMeter
from margrave_server.learn.max_margin.kernel_solver.stored import FETCH_COST, combine, gather
from margrave_server.learn.work import thread_count

# One cache line of float32.
_MIRROR_WIDTH = 16
# Adding up a cached entry takes about as long as this many multiply-adds.
_COMBINE_COST = 10
# A thread's work between reports of progress: about a third of a second.
_PIECE_WORK = 1 << 33
# Rows enough to repay transposing the columns, and few enough to stay in the second-level cache.
_BAND_ROWS = 128


class PairMatrix:
    """Rows and columns are positions in `members`.

    Whole float32 rows are kept from their first product until the cache is full. None is evicted:
    the solver visits rows in cycles, where the oldest row is the next one wanted.

    Attributes:
        sizes: |k(x, x)| of each member, or the least of the others where that vanishes.
        meter: The work that the pair has taken.
    """

    def __init__(self, whole: Matrix, members: Indices) -> None:
        self.whole, self.members = whole, members
        sizes = np.abs(whole.diagonal[members])
        usable = sizes[sizes > LEAST_VALUE]
        self.sizes = np.maximum(sizes, usable.min() if len(usable) else 1)
        self._cached = whole.cost >= COSTLY and whole.rounding is not None
        self._filled, self._scratch, self.meter = 0, Scratch(), WorkMeter(whole.cost)
        if self._cached:
            count, width = len(members), padded(len(members))
            capacity = min(count, cache_bytes() // (4 * width))
            self._rows = aligned_empty(capacity * width, np.float32).reshape(capacity, width)
            self._slots = np.full(count, -1)

    def _cost(self, dtype: DTypeLike) -> int:
        """Of computing one entry, in the meter's units."""
        return self.whole.cost * (1 if dtype == np.float32 else 3)

    def gram(self, chosen: Indices, dtype: DTypeLike) -> NDArray[Any]:
        """K[chosen, chosen], with spare columns up to whole vectors, until the next call."""
        count, width = len(chosen), padded(len(chosen), dtype)
        gram = self._scratch.take(count * width, dtype).reshape(count, width)
        members = self.members[chosen]
        self.meter.add(count * count * (FETCH_COST if self._filled else self._cost(dtype)))
        if not self._filled or dtype == np.float64:
            self.whole.write(members, members, gram, np.arange(count))
            return gram
        slots = self._slots[chosen]
        held, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        gather(self._rows, slots[held], chosen, gram, held)
        among = np.empty((len(missing), padded(len(missing))), np.float32)
        self.whole.write(members[missing], members[missing], among, np.arange(len(missing)))
        _complete(gram, held, missing, among)
        return gram

    def product(self, rows: Indices, columns: Indices, weights: Floats, dtype: DTypeLike) -> Floats:
        """K[rows, columns] @ weights, with kernel values in `dtype`."""
        members = self.members
        if not (len(rows) and len(columns)):
            return np.zeros(len(rows))
        if self._cached and dtype == np.float64 and np.array_equal(rows, columns):
            return self._symmetric_product(members[rows], weights)
        if not self._cached or dtype == np.float64:
            sums, row_work = np.empty(len(rows)), len(columns) * self._cost(dtype)
            size = padded(_PIECE_WORK * thread_count() // row_work + 1)
            for first in range(0, len(rows), size):
                piece = members[rows[first : first + size]]
                sums[first : first + size] = self.whole.product(
                    piece, members[columns], weights.astype(dtype)
                )
                self.meter.add(len(piece) * row_work)
            return sums
        self._admit(columns)
        slots = self._slots[columns]
        held = slots >= 0
        self.meter.add(len(rows) * int(np.where(held, _COMBINE_COST, self.whole.cost).sum()))
        total = combine(self._rows, slots[held], rows, weights[held])
        if not held.all():
            rest = members[columns[~held]], weights[~held].astype(dtype)
            total += self.whole.product(members[rows], *rest)
        return total

    def _symmetric_product(self, members: Indices, weights: Floats) -> Floats:
        """The float64 check of the support vectors, from the lower triangle alone."""
        sums, room = np.zeros(len(members)), np.empty(_BAND_ROWS * len(members))
        for first in range(0, len(members), _BAND_ROWS):
            stop = min(first + _BAND_ROWS, len(members))
            band = room[: (stop - first) * stop].reshape(-1, stop)
            self.whole.write(members[first:stop], members[:stop], band, np.arange(len(band)))
            sums[first:stop] = band @ weights[:stop]
            sums[:first] += weights[first:stop] @ band[:, :first]
            self.meter.add(band.size * self._cost(np.float64))
        return sums

    def _admit(self, rows: Indices) -> None:
        new = rows[self._slots[rows] < 0][: len(self._rows) - self._filled]
        if len(new):
            self._slots[new] = slots = self._filled + np.arange(len(new))
            self._filled += len(new)
            self.meter.add(len(new) * len(self.members) * self.whole.cost)
            self.whole.write(self.members[new], self.members, self._rows, slots)


@compiled([writes(float32, 2), reads(int64), reads(int64), reads(float32, 2)])
def _complete(
    gram: NDArray[np.float32], held: Indices, missing: Indices, among: NDArray[np.float32]
) -> None:
    """Fill the missing rows, from the mirror image of the held ones and the block among them."""
    for row in range(len(missing)):
        source, target = among[row], gram[missing[row]]
        for k in range(len(missing)):
            target[np.uint64(missing[k])] = source[k]
        for k in range(len(gram), len(target)):
            target[k] = 0
    for first in range(0, len(held), _MIRROR_WIDTH):
        columns = held[first : first + _MIRROR_WIDTH]
        for row in missing:
            for k in columns:
                gram[np.uint64(row), np.uint64(k)] = gram[np.uint64(k), np.uint64(row)]
