"""The kernel matrix of the training rows, as the solver sees it: blocks and products."""

import threading
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from margrave.errors import InvalidInput, NotConverged
from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.lanes import aligned_empty, padded
from margrave_server.learn.kernels.rounding import Rounding
from margrave_server.learn.kernels.tiling import Tiling, blocks
from margrave_server.learn.kernels.walks import Terms, sum_values, write_values
from margrave_server.learn.max_margin.kernel_solver.stored import FETCH_COST, combine, gather
from margrave_server.learn.work import checkpoint, in_threads, memory_allowance, thread_count

# Outside these, the squares and sums of kernel values could leave float64's range.
LEAST_VALUE = 1e-100
_LARGEST_VALUE = 1e100
_MOST_CACHE_BYTES = 256 << 20
# An entry of this many multiply-adds is worth keeping.
COSTLY = 100
_NO_BIAS = np.zeros(1)
# Rows compared with their mirror image at a time, which bounds the memory.
_CHECKED_ROWS = 128
# As a share of the largest entry: enough for a matrix that was computed in float32.
_MOST_SKEW = 1e-5


def cache_bytes() -> int:
    """The size of one thread's cache. All of them together take at most half the job's memory."""
    return min(_MOST_CACHE_BYTES, memory_allowance() // (2 * thread_count()))


class Scratch(threading.local):
    """Memory that each thread uses again, since fresh pages cost more than the values in them."""

    _room: NDArray[Any] = np.empty(0)

    def take(self, count: int, dtype: DTypeLike) -> NDArray[Any]:
        """An aligned vector, until the next call."""
        if self._room.dtype != dtype or len(self._room) < count:
            self._room = aligned_empty(2 * count, dtype)
        return self._room[:count]


class Matrix(Protocol):
    """Rows and columns are positions in the examples.

    Attributes:
        diagonal: k(x, x) for each row.
        rounding: The error of float32, or None if only float64 may be asked for.
        cost: About how many multiply-adds one entry takes.
    """

    diagonal: Floats
    rounding: Rounding | None
    cost: int

    def write(self, rows: Indices, columns: Indices, out: NDArray[Any], places: Indices) -> None:
        """out[places[r], c] = K[rows[r], columns[c]]; the spare columns of `out` stay finite."""

    def product(self, rows: Indices, columns: Indices, weights: NDArray[Any]) -> Floats:
        """K[rows, columns] @ weights, with kernel values in the precision of `weights`."""


class ComputedMatrix:
    def __init__(self, kernel: Kernel, examples: Examples) -> None:
        self._tiling = Tiling(kernel, examples.rows)
        self.rounding = Rounding.of(self._tiling)
        self.cost = self._tiling.cost_per_value
        norms = self._tiling.double.squared_norms
        with np.errstate(all="ignore"):
            base = kernel.gamma * norms
            if kernel.is_radial:
                self.diagonal = extreme = np.ones(len(norms))
            elif kernel.name == "sigmoid":
                self.diagonal, extreme = np.tanh(base + kernel.coef0), base
            elif kernel.name == "poly":
                self.diagonal = (base + kernel.coef0) ** kernel.degree
                extreme = (base + abs(kernel.coef0)) ** kernel.degree
            else:
                self.diagonal = extreme = norms
        if not extreme.max() < _LARGEST_VALUE:
            row = examples.origins[np.argmax(extreme)]
            raise NotConverged(
                f"the {kernel.name} kernel overflows; scale the columns, or lower gamma or degree",
                code="overflow",
                setting="scale=True or gamma or degree",
                rows=[row],
            )

    def write(self, rows: Indices, columns: Indices, out: NDArray[Any], places: Indices) -> None:
        formula, points = self._tiling.formula, self._tiling.points(out.dtype)

        def fill(block: slice) -> None:
            write_values(formula, points, columns[block], points, rows, out, places, block.start)

        in_threads(fill, blocks(len(columns), self.cost * len(rows)))

    def product(self, rows: Indices, columns: Indices, weights: NDArray[Any]) -> Floats:
        formula, points = self._tiling.formula, self._tiling.points(weights.dtype)
        terms = Terms(weights, self._tiling.everyone, np.array([0, len(columns)]))

        def add_up(block: slice) -> Floats:
            sums = sum_values(formula, points, rows[block], points, columns, terms, _NO_BIAS)
            return sums.ravel()

        return np.concatenate(in_threads(add_up, blocks(len(rows), self.cost * len(columns))))


class StoredMatrix:
    """K[i, j] is `values[i, columns[j]]`."""

    rounding: Rounding | None = None
    cost = FETCH_COST

    def __init__(self, values: Rows, columns: Indices) -> None:
        self._values, self._columns = values, columns
        self.diagonal = np.asarray(values[np.arange(len(columns)), columns])

    def write(self, rows: Indices, columns: Indices, out: NDArray[Any], places: Indices) -> None:
        if isinstance(self._values, csr_array):
            out[places] = 0
            out[places, : len(columns)] = self._values[rows][:, self._columns[columns]].toarray()
        else:
            gather(self._values, rows, self._columns[columns], out, places)

    def product(self, rows: Indices, columns: Indices, weights: NDArray[Any]) -> Floats:
        if isinstance(self._values, csr_array):
            return np.asarray(weights @ self._values[columns])[self._columns[rows]]
        return combine(self._values, columns, self._columns[rows], weights)


def matrix_for(kernel: Kernel, examples: Examples, solves: int) -> Matrix:
    """Costly entries that are to be solved many times are stored, if the cache holds them."""
    if kernel.name == "precomputed":
        _check_given(examples)
        return StoredMatrix(examples.rows, examples.origins)
    matrix = ComputedMatrix(kernel, examples)
    count, width = len(examples), padded(len(examples))
    if solves < 3 or matrix.cost < COSTLY or 8 * count * width > cache_bytes():
        return matrix
    values, everyone = np.empty((count, width)), np.arange(count)
    matrix.write(everyone, everyone, values, everyone)
    return StoredMatrix(values, everyone)


def _check_given(examples: Examples) -> None:
    values, origins = examples.rows, examples.origins
    size = max(values.max(), -values.min())
    if not size < _LARGEST_VALUE:
        raise InvalidInput(f"the precomputed kernel has a value of {size:.3g}; scale it down")
    step = len(origins) if isinstance(values, csr_array) else _CHECKED_ROWS
    for start in range(0, len(origins), step):
        checkpoint()
        some, later = slice(start, start + step), slice(start, None)
        skew = abs(values[some][:, origins[later]] - values[later][:, origins[some]].T)
        if skew.max() > _MOST_SKEW * size:
            i, j = origins[np.add(divmod(skew.argmax(), skew.shape[1]), start)]
            raise InvalidInput(
                "a precomputed kernel must be symmetric, but these rows differ in their entries "
                "for each other; give the kernel between the training rows, in their own order",
                code="asymmetric_kernel",
                rows=[i, j],
            )
