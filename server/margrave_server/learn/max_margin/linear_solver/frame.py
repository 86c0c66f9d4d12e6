"""The coordinates that the linear solvers work in."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array, hstack

from margrave.errors import NotConverged
from margrave_server.learn.arrays import Floats, Indices, Rows, as_dense, suits_sparse
from margrave_server.learn.kernels.points import Layout

# The last column of every row. Beside rows of length about 1, coordinate descent likes this size.
BIAS_CELL = 0.25
# Rows enough to tell the typical length.
_SAMPLE_ROWS = 63
# Squares of values within this factor of 1, and their products with C, stay in float64's range.
_EXTREME = 1e50
# The most that rounding may move a decision, whose margin is at 1.
_NOISIEST = 1e-4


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
        (count, width), layout = rows.shape, Layout.suiting(rows, centred=True, manhattan=False)
        with np.errstate(all="ignore"):
            if (moved := _sparse_difference(rows, layout)) is not None:
                scale, last = _scale(moved), csr_array(np.full((count, 1), BIAS_CELL))
                framed = hstack([moved / scale, last], format="csr")
            else:
                framed = np.empty((count, width + 1))
                scale = _scale(np.subtract(as_dense(rows), layout.origin, out=framed[:, :-1]))
                framed[:, -1] = BIAS_CELL * scale
                framed *= 1 / scale
            frame = cls(framed, np.arange(width), layout.origin, scale)._without_empty_columns()
            if not np.vdot(frame._values, frame._values) < _EXTREME**2:
                raise _out_of_range()
        return frame

    def take(self, chosen: Indices) -> "Frame":
        dense = isinstance(self.rows, np.ndarray)
        rows = self.rows.take(chosen, axis=0) if dense else self.rows[chosen]
        return replace(self, rows=rows)._without_empty_columns()

    def normal(self, plane: Floats) -> Floats:
        """The input's w for a plane in this frame."""
        normal = np.zeros(len(self.centre))
        normal[self.columns] = plane[:-1] / self.scale
        return normal

    def bias(self, plane: Floats) -> float:
        """The input's b for a plane in this frame."""
        return float(plane[-1] * BIAS_CELL - plane[:-1] @ self.centre[self.columns] / self.scale)

    def check_expansion(self, coefficients: Floats) -> None:
        """Refuse to store w as Σ coefficient × row where rounding would swamp the decisions."""
        largest = abs(self._values).max() * self.scale + abs(self.centre[self.columns]).max()
        if not np.finfo(np.float64).eps * abs(coefficients).sum() * largest**2 < _NOISIEST:
            raise NotConverged(
                "with this many classes and columns the model is stored as sums of rows, which "
                f"float64 cannot resolve with values as large as {largest:.2g}",
                code="ill_conditioned",
                setting="scale=True",
            )

    @property
    def _values(self) -> Floats:
        return self.rows if isinstance(self.rows, np.ndarray) else np.asarray(self.rows.data)

    def _without_empty_columns(self) -> "Frame":
        if isinstance(rows := self.rows, np.ndarray):
            return self
        used = np.zeros(rows.shape[1], np.bool_)
        # One column always stays beside the bias, so that w is never empty.
        used[0] = used[rows.indices] = True
        kept = np.flatnonzero(used)
        places = np.empty(len(used), rows.indices.dtype)
        places[kept] = np.arange(len(kept))
        narrower = csr_array(
            (rows.data, places.take(rows.indices), rows.indptr), (rows.shape[0], len(kept))
        )
        return replace(self, rows=narrower, columns=self.columns[kept[:-1]])


def _scale(moved: Rows) -> float:
    count = moved.shape[0]
    sample = moved[np.linspace(0, count - 1, min(count, _SAMPLE_ROWS)).astype(np.int64)]
    largest = abs(sample).max()
    if largest and not 1 / _EXTREME < largest < _EXTREME:
        raise _out_of_range()
    squares = (sample * sample).sum(axis=1)
    squares = np.sort(squares[squares > _EXTREME**-2])
    return 2.0 ** round(math.log2(squares[len(squares) // 2]) / 2) if len(squares) else 1.0


def _out_of_range() -> NotConverged:
    return NotConverged(
        f"the rows differ by more than {_EXTREME:.0e} or less than {1 / _EXTREME:.0e}, which is "
        "out of a linear fit's range; check the largest values",
        code="overflow",
        setting="scale=True",
    )


def _sparse_difference(rows: Rows, layout: Layout) -> csr_array | None:
    """rows − origin, or None if too few of its cells are zero.

    All the cells count, and not the layout's sample, since this can choose one-vs-rest.
    """
    count, width = rows.shape
    if not suits_sparse(0, width):
        return None
    dense = isinstance(rows, np.ndarray)
    if dense and not suits_sparse(np.count_nonzero(rows != layout.origin) / rows.size, width):
        return None
    points = replace(layout, sparse=True).place(rows)
    moved = csr_array((points.values, points.columns, points.starts), rows.shape)
    return moved if suits_sparse(moved.nnz / (count * width), width) else None
