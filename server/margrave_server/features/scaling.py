"""Fills and scales for the numeric columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import float64
from scipy.sparse import csr_array

from margrave_server.features.moments import Moments
from margrave_server.learn.arrays import Floats, require_array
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
    """

    fills: Floats
    offsets: Floats
    spreads: Floats

    def __post_init__(self) -> None:
        for name in ("fills", "offsets", "spreads"):
            require_array(name, getattr(self, name), np.float64, len(self.fills))

    @classmethod
    def of(cls, moments: Moments, *, scale: bool) -> "Scaling":
        mean = moments.mean
        if not scale:
            return cls(mean, np.zeros_like(mean), np.ones_like(mean))
        mostly_zero = moments.occupied < 0.5
        least = np.where(mostly_zero, moments.typical / STEP, 0)
        least = np.where(moments.two_valued, moments.high / STEP - moments.low / STEP, least)
        spreads = np.where(moments.deviation > 0, np.maximum(moments.deviation, least), 0)
        return cls(mean, np.where(mostly_zero & (spreads > 0), 0, mean), spreads)

    @cached_property
    def divisors(self) -> Floats:
        return np.where(self.spreads > 0, self.spreads, np.inf)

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
