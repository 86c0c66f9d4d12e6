"""The kernel matrix of the training rows, in slabs of rows, of which only so many are kept."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from margrave_server.learn.arrays import Floats, Indices, as_dense, dense_if_small
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.sums import kernel_sum
from margrave_server.learn.kernels.tiling import kernel_matrix
from margrave_server.learn.work import memory_allowance

# The whole float32 matrix of 16,000 rows.
_MOST_KEPT_BYTES = 2**30
# Large enough that a slab's own set-up is a small part of filling it.
_SLAB_BYTES = 2**26
# 16 MB: a cell or a sample of a table with a few hundred categories.
_FEW_CELLS = 2**21


class Gram:
    """`slabs` are interleaved, so that each holds a fair sample even of sorted rows."""

    def __init__(self, kernel: Kernel, examples: Examples) -> None:
        self.kernel, self.rows, self._origins = kernel, examples.rows, examples.origins
        if kernel.name != "linear":
            self.rows = dense_if_small(self.rows, _FEW_CELLS)
        if kernel.is_radial:
            # In units of the kernel's width, the rows are within float32's range.
            unit = kernel.gamma ** (0.5 if kernel.name == "rbf" else 1)
            self.kernel, self.rows = Kernel(kernel.name), self.rows * unit
        self._budget = min(_MOST_KEPT_BYTES, memory_allowance() // 4)
        size = 4 * len(examples) ** 2
        # On many rows, the linear kernel's primal is far smaller than its kernel matrix.
        self.is_kept = size <= self._budget // (4 if kernel.name == "linear" else 1)
        count = 1 if self.is_kept else min(-(-size // _SLAB_BYTES), len(examples))
        self.slabs = [np.arange(first, len(examples), count) for first in range(count)]
        self._kept: dict[int, NDArray[np.float32]] = {}

    def slab(self, number: int) -> NDArray[np.float32]:
        """(rows of the slab, n)."""
        if (values := self._kept.get(number)) is None:
            values = self.block(None if self.is_kept else self.slabs[number], None, np.float32)
            if (len(self._kept) + 1) * values.nbytes <= self._budget:
                self._kept[number] = values
        return values

    def block(self, down: Indices | None, across: Indices | None, dtype: DTypeLike) -> NDArray[Any]:
        """None is every row."""
        rows = self.rows if down is None else self.rows[down]
        if self.kernel.name == "precomputed":
            values = rows[:, self._origins if across is None else self._origins[across]]
            return np.ascontiguousarray(as_dense(values), dtype)
        others = None if across is down else self.rows if across is None else self.rows[across]
        return kernel_matrix(self.kernel, rows, others, dtype)

    def times(self, coefficients: Floats) -> Floats:
        """(machines, n) @ K, in float64."""
        used = np.flatnonzero(coefficients.any(axis=0))
        if not len(used):
            return np.zeros_like(coefficients)
        terms = coefficients[:, used].T
        if self.kernel.name == "precomputed":
            return np.asarray(self.rows[:, self._origins[used]] @ terms).T
        return kernel_sum(self.kernel, self.rows, self.rows[used], terms).T
