"""The coordinates that the linear solvers work in."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array, hstack

from margrave_server.learn.arrays import Floats, Indices, Rows

# The last column of every row. Beside rows of length about 1, coordinate descent likes this size.
BIAS_CELL = 0.25
_SAMPLE_ROWS = 63
_SPARSE_BELOW = 0.2
_ALWAYS_DENSE_COLUMNS = 32


@dataclass(frozen=True, eq=False)
class Frame:
    """Rows moved to their median and scaled as a whole, with a last column for the bias.

    The bias is free, so the move changes no solution. The median, unlike the mean, ignores an
    outlier, keeps sparse rows sparse and makes standardised 0/1 columns sparse again. Whether
    `rows` are dense or CSR depends on their values alone.

    Attributes:
        rows: (n, len(columns) + 1), (x[columns] − centre[columns]) / scale and then `BIAS_CELL`.
        columns: The input columns that were kept. The others are constant.
        scale: A power of two near a typical row's distance from the centre.
    """

    rows: Rows
    columns: Indices
    centre: Floats
    scale: float

    @classmethod
    def of(cls, rows: Rows) -> "Frame":
        count, width = rows.shape
        sample = rows[np.linspace(0, count - 1, min(count, _SAMPLE_ROWS)).astype(np.int64)]
        centre, scale = _centre_and_scale(sample)
        columns = np.arange(width)
        moved = _sparse_difference(rows, centre)
        if moved is None:
            framed = np.empty((count, width + 1))
            dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
            np.subtract(dense, centre, out=framed[:, :-1])
            framed[:, -1] = BIAS_CELL * scale
            framed *= 1 / scale
            return cls(framed, columns, centre, scale)
        used = np.bincount(moved.indices, minlength=width) > 0
        renumbered = (used.cumsum(dtype=np.int32) - 1)[moved.indices]
        kept = csr_array((moved.data / scale, renumbered, moved.indptr), (count, used.sum()))
        last = csr_array(np.full((count, 1), BIAS_CELL))
        return cls(hstack([kept, last], format="csr"), columns[used], centre, scale)

    def to_input(self, plane: Floats) -> tuple[Floats, float]:
        """w and b of a plane in this frame."""
        normal = np.zeros(len(self.centre))
        normal[self.columns] = plane[:-1] / self.scale
        return normal, float(plane[-1] * BIAS_CELL - normal @ self.centre)

    def from_input(self, normal: Floats, bias: float) -> Floats:
        last = (bias + normal @ self.centre) / BIAS_CELL
        return np.append(normal[self.columns] * self.scale, last)


def _centre_and_scale(sample: Rows) -> tuple[Floats, float]:
    count, width = sample.shape
    if isinstance(sample, np.ndarray):
        columns, cells = np.arange(width), sample
    else:
        columns = np.unique(sample.indices)
        cells = sample[:, columns].toarray()
    middle = np.sort(cells, axis=0)[count // 2]
    centre = np.zeros(width)
    centre[columns] = middle
    lengths = np.sort(np.hypot.reduce(cells - middle, axis=1, initial=0.0))
    lengths = lengths[lengths > 0]
    return centre, 2.0 ** round(math.log2(lengths[len(lengths) // 2])) if len(lengths) else 1.0


def _sparse_difference(rows: Rows, centre: Floats) -> csr_array | None:
    """rows − centre, or None if too few of its cells are zero."""
    count, width = rows.shape
    most = _SPARSE_BELOW * count * width
    if width <= _ALWAYS_DENSE_COLUMNS:
        return None
    if isinstance(rows, np.ndarray):
        differs = rows != centre
        if np.count_nonzero(differs) > most:
            return None
        cells = np.flatnonzero(differs)
        columns = cells % width
        starts = np.searchsorted(cells, np.arange(count + 1) * width)
        return csr_array((rows.ravel()[cells] - centre[columns], columns, starts), rows.shape)
    if centre.any():
        rows = rows - csr_array(np.ones((count, 1))) @ csr_array(centre[None])
        rows.sort_indices()
    return None if rows.nnz > most else rows
