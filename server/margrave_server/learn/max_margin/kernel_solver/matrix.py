"""The kernel matrix of the training rows, as the solver sees it: blocks and products."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave.errors import InvalidInput, NotConverged
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels import loops
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.loops import Scratch
from margrave_server.learn.kernels.rounding import Rounding
from margrave_server.learn.kernels.tiling import Tiling, blocks, padded
from margrave_server.learn.work import checkpoint, in_threads

# Past this, the squares and sums of kernel values could overflow.
_LARGEST_VALUE = 1e100
# The most entries of a precomputed matrix that are gathered at once.
_GATHER_SIZE = 1 << 20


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
            if kernel.name == "rbf":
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
                f"The {kernel.name} kernel overflows on row {row}. "
                "Use scale=True, a smaller gamma or a lower degree.",
                rows=[row],
            )

    def write(self, rows: Indices, columns: Indices, out: NDArray[Any], places: Indices) -> None:
        formula, points = self._tiling.formula, self._tiling.points(out.dtype)

        def fill(block: slice) -> None:
            scratch = Scratch.sized_for(points)
            loops.write_values(
                formula, points, columns[block], points, rows, scratch, out, places, block.start
            )

        in_threads(fill, blocks(len(columns), self.cost * len(rows)))

    def product(self, rows: Indices, columns: Indices, weights: NDArray[Any]) -> Floats:
        formula, points = self._tiling.formula, self._tiling.points(weights.dtype)
        out = np.zeros((1, padded(len(rows))))
        terms = weights, self._tiling.everyone, np.array([0, len(columns)])

        def add(block: slice) -> None:
            scratch, cursors = Scratch.sized_for(points), np.empty(1, np.int64)
            loops.add_sums(
                formula, points, rows[block], points, columns, scratch, *terms, cursors, out,
                block.start,
            )  # fmt: skip

        if len(columns):
            in_threads(add, blocks(len(rows), self.cost * len(columns)))
        return out[0, : len(rows)]


class GivenMatrix:
    """A precomputed kernel."""

    rounding: Rounding | None = None
    cost = 1

    def __init__(self, examples: Examples) -> None:
        self._values, self._origins = examples.rows, examples.origins
        everyone = np.arange(len(examples))
        self.diagonal = np.asarray(self._values[everyone, self._origins])
        size = max(self._values.max(), -self._values.min())
        if not size < _LARGEST_VALUE:
            raise InvalidInput(f"The precomputed kernel has a value of {size:.3g}. Scale it down.")
        for part in self._parts(len(everyone), len(everyone)):
            later = everyone[part.start :]
            skew = abs(self._gather(everyone[part], later) - self._gather(later, everyone[part]).T)
            if skew.max() > 1e-5 * size:
                i, j = self._origins[np.add(divmod(skew.argmax(), len(later)), part.start)]
                raise InvalidInput(
                    f"A precomputed kernel must be symmetric, but entries [{i}, {j}] and "
                    f"[{j}, {i}] differ. Give the kernel between the training rows, in their order.",
                    rows=[i, j],
                )

    def write(self, rows: Indices, columns: Indices, out: NDArray[Any], places: Indices) -> None:
        out[places, : len(columns)] = self._gather(rows, columns)
        out[places, len(columns) :] = 0

    def product(self, rows: Indices, columns: Indices, weights: NDArray[Any]) -> Floats:
        out = np.zeros(len(rows))
        for part in self._parts(len(columns), len(rows)):
            out += weights[part] @ self._gather(columns[part], rows)
        return out

    def _gather(self, rows: Indices, columns: Indices) -> Floats:
        checkpoint()
        if isinstance(self._values, csr_array):
            return np.asarray(self._values[rows][:, self._origins[columns]].toarray())
        return self._values.take(rows[:, None] * self._values.shape[1] + self._origins[columns])

    @staticmethod
    def _parts(count: int, width: int) -> list[slice]:
        step = _GATHER_SIZE // max(width, 1) + 1
        return [slice(start, start + step) for start in range(0, count, step)]
