"""Rows laid out for the compiled loops: moved to an origin, and dense or sparse as suits them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, int32, int64
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.compiled import compiled, reads, writes

_SAMPLE = 63
# Below this share of entries that are not zero, the sparse loop is the faster one.
_SPARSE_DENSITY = 0.3
_NO_COLUMNS = np.empty(0, np.int32)


class Points(NamedTuple):
    """Row i is `values[starts[i]:starts[i + 1]]`; if `sparse`, at the same part of `columns`."""

    values: NDArray[Any]
    columns: NDArray[np.int32]
    starts: Indices
    squared_norms: NDArray[Any]
    width: int
    most_entries: int
    sparse: bool

    def in_single_precision(self) -> "Points":
        with np.errstate(over="ignore"):
            return self._replace(
                values=self.values.astype(np.float32),
                squared_norms=self.squared_norms.astype(np.float32),
            )


def points_type(real: Any) -> Any:
    fields = [writes(real), writes(int32), writes(int64), writes(real)]
    return numba.types.NamedTuple([*fields, int64, int64, numba.boolean], Points)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the origin is, and whether rows are held sparse. It depends on the values alone.

    Distances do not depend on the origin, so it can be each column's median. That takes away
    offsets, such as a timestamp's, and turns a column that is mostly one value into mostly zeros.
    """

    origin: Floats
    sparse: bool

    @classmethod
    def suiting(cls, rows: Rows, *, centred: bool) -> "Layout":
        count, width = rows.shape
        origin = np.zeros(width)
        if not count:
            return cls(origin, sparse=True)
        sample = rows[np.linspace(0, count - 1, min(count, _SAMPLE)).astype(np.int64)]
        size, common, rare_entries = sample.shape[0], slice(None), 0
        if isinstance(sample, csr_array):
            entries = np.bincount(sample.indices[sample.data != 0], minlength=width)
            common = 2 * entries >= size
            sample, rare_entries = sample[:, common].toarray(), entries[~common].sum()
        if centred:
            origin[common] = np.sort(sample, axis=0)[size // 2]
        density = (rare_entries + np.count_nonzero(sample != origin[common])) / (size * width or 1)
        stays_sparse = isinstance(rows, csr_array) and 20 * rows.nnz < count * width
        return cls(origin, bool(density < _SPARSE_DENSITY or stays_sparse))

    def place(self, rows: Rows) -> Points:
        count, width = rows.shape
        if not self.sparse:
            moved = (rows.toarray() if isinstance(rows, csr_array) else rows) - self.origin
            values, columns, starts = moved.ravel(), _NO_COLUMNS, np.arange(count + 1) * width
        elif isinstance(rows, csr_array):
            if self.origin.any():
                rows = rows - csr_array(np.ones((count, 1))) @ csr_array(self.origin[None])
                rows.sort_indices()
            values, columns = np.array(rows.data), rows.indices.astype(np.int32)
            starts = rows.indptr.astype(np.int64)
        else:
            room = np.count_nonzero(rows != self.origin) + 1
            values, columns = np.empty(room), np.empty(room, np.int32)
            starts = np.zeros(count + 1, np.int64)
            _compress(np.ascontiguousarray(rows), self.origin, values, columns, starts)
            values, columns = values[:-1], columns[:-1]
        squared_norms = np.empty(count)
        _sum_squares(values, starts, squared_norms)
        most_entries = int((starts[1:] - starts[:-1]).max(initial=0)) if self.sparse else width
        return Points(values, columns, starts, squared_norms, width, most_entries, self.sparse)


@compiled(
    [reads(float64, 2), reads(float64), writes(float64), writes(int32), writes(int64)], serving=True
)
def _compress(
    rows: Floats, origin: Floats, values: Floats, columns: NDArray[np.int32], starts: Indices
) -> None:
    """Every entry is written and only some are kept, which is faster than a branch."""
    kept = np.uint64(0)
    for row in range(len(rows)):
        for column in range(len(origin)):
            values[kept] = rows[row, column] - origin[column]
            columns[kept] = column
            kept += np.uint64(rows[row, column] != origin[column])
        starts[row + 1] = kept


@compiled([reads(float64), reads(int64), writes(float64)], serving=True)
def _sum_squares(values: Floats, starts: Indices, sums: Floats) -> None:
    for row in range(len(sums)):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[entry] * values[entry]
        sums[row] = total
