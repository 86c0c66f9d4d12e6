"""Fills and scales for the numeric columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numba import float64
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.features.moments import Moments
from margrave_server.learn.arrays import Floats, Indices, require_array, require_indices
from margrave_server.learn.compiled import compiled, reads, writes

# Squared distances between prepared rows stay finite below this.
LARGEST = 1e150
# Standardising would blow up a rare value until it drowned the other columns. So the step from a
# column's usual value to its other ones is at most this: what a balanced 0/1 column gets anyway.
STEP = 2.0
REFUSED = -1


@dataclass(frozen=True, eq=False)
class Scaling:
    """A cell becomes (x − offset) / spread, where x is the fill for a gap.

    A spread of zero marks a column that was constant. It becomes zero, whatever it holds later.

    Attributes:
        listed: The columns that have figures. The others, which are most of a wide sparse table,
            have a fill and an offset of zero, and the `usual_spread`.
        figures: (3, listed) the fills, the offsets and the spreads.
    """

    width: int
    listed: Indices
    figures: Floats
    usual_spread: float

    def __post_init__(self) -> None:
        require_array("the figures", self.figures, np.float64, 3, None)
        require_indices("the listed columns", self.listed, self.width, self.figures.shape[1])
        if self.usual_spread not in (0, 1):
            raise ValueError("the usual spread is neither 0 nor 1")

    @classmethod
    def unchanged(cls, fills: Floats) -> "Scaling":
        return cls._listing(fills, np.zeros_like(fills), np.ones_like(fills), 1.0)

    @classmethod
    def standardising(cls, moments: Moments) -> "Scaling":
        mean, mostly_zero = moments.mean, moments.occupied < 0.5
        least = np.where(mostly_zero, moments.typical / STEP, 0)
        least = np.where(moments.two_valued, moments.high / STEP - moments.low / STEP, least)
        spreads = np.where(moments.deviation > 0, np.maximum(moments.deviation, least), 0)
        return cls._listing(mean, np.where(mostly_zero & (spreads > 0), 0, mean), spreads, 0.0)

    @classmethod
    def _listing(cls, fills: Floats, offsets: Floats, spreads: Floats, usual: float) -> "Scaling":
        listed = np.flatnonzero((fills != 0) | (offsets != 0) | (spreads != usual))
        figures = np.array([fills[listed], offsets[listed], spreads[listed]])
        return cls(len(fills), listed, figures, usual)

    @cached_property
    def fills(self) -> Floats:
        return self._for_every_column(self.figures[0], 0.0)

    @cached_property
    def offsets(self) -> Floats:
        return self._for_every_column(self.figures[1], 0.0)

    @property
    def spreads(self) -> Floats:
        return self._for_every_column(self.figures[2], self.usual_spread)

    def _for_every_column(self, figures: Floats, usual: float) -> Floats:
        values = np.full(self.width, usual)
        values[self.listed] = figures
        return values

    @cached_property
    def divisors(self) -> Floats:
        spreads = self.spreads
        return np.where(spreads > 0, spreads, np.inf)

    def leaves_alone(self, cells: NDArray[Any]) -> bool:
        """Whether `write` would only copy the cells, which for a large table doubles its memory."""
        is_ready = self._is_identity and cells.dtype == np.float64 and cells.flags.c_contiguous
        return is_ready and bool(np.vdot(cells, cells) <= LARGEST**2)

    @cached_property
    def _is_identity(self) -> bool:
        return not self.offsets.any() and bool((self.divisors == 1).all())

    def write(self, block: Floats, out: Floats) -> int:
        """Fill the first columns of `out`. Return the number of gaps, or REFUSED."""
        return _write(block, self.fills, self.offsets, self.divisors, out)

    def of_sparse(self, numbers: csr_array) -> tuple[csr_array, int]:
        """`write` for a CSR matrix. A column with an offset was mostly not zero anyway."""
        if self._offset_row.nnz:
            numbers = numbers - csr_array(np.ones((numbers.shape[0], 1))) @ self._offset_row
            numbers.sort_indices()
        columns, cells = numbers.indices, np.empty((1, numbers.nnz))
        fills = self.fills[columns] - self.offsets[columns]
        gaps = _write(
            numbers.data[None], fills, np.zeros(numbers.nnz), self.divisors[columns], cells
        )
        scaled = csr_array((cells[0], columns.copy(), numbers.indptr.copy()), shape=numbers.shape)
        scaled.eliminate_zeros()
        return scaled, gaps

    @cached_property
    def _offset_row(self) -> csr_array:
        return csr_array(self.offsets[None])


@compiled(
    [reads(float64, 2), reads(float64), reads(float64), reads(float64), writes(float64, 2)],
    serving=True,
    exact=True,
)
def _write(block: Floats, fills: Floats, offsets: Floats, divisors: Floats, out: Floats) -> int:
    gaps = refused = 0
    for row in range(len(block)):
        for column in range(block.shape[1]):
            cell, fill = block[row, column], fills[column]
            gaps += cell != cell
            value = ((cell if cell == cell else fill) - offsets[column]) / divisors[column]
            refused += not abs(value) <= LARGEST
            out[row, column] = value
    return REFUSED if refused else gaps
