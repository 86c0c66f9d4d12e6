"""Rows laid out for the compiled loops: moved to an origin, and dense or sparse as suits them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import boolean, float64, int32, int64
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows, as_dense, suits_sparse
from margrave_server.learn.compiled import compiled, reads, writes

# Rows enough for a rough median and density. An odd count makes the median one of the values.
_SAMPLE = 63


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
    return numba.types.NamedTuple([*fields, int64, int64, boolean], Points)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the origin is, and whether rows are held sparse. It depends on the values alone.

    Distances do not depend on the origin, so it can be each column's median. That takes away
    offsets, such as a timestamp's, and turns a column that is mostly one value into mostly zeros.

    Attributes:
        manhattan: Distances are L1. Between nonnegative rows that is ‖x‖² + ‖z‖² − 2 x·z for the
            product x·z = Σ min(x, z). So a "squared norm" is then the L1 norm, and each sparse
            column becomes two: its positive and its negative part.
    """

    origin: Floats
    sparse: bool
    manhattan: bool

    @classmethod
    def suiting(cls, rows: Rows, *, centred: bool, manhattan: bool) -> "Layout":
        count, width = rows.shape
        origin = np.zeros(width)
        if not count:
            return cls(origin, sparse=True, manhattan=manhattan)
        sample = rows[np.linspace(0, count - 1, min(count, _SAMPLE)).astype(np.int64)]
        size, common, rare_entries = sample.shape[0], slice(None), 0
        if isinstance(sample, csr_array):
            entries = np.bincount(sample.indices[sample.data != 0], minlength=width)
            common = 2 * entries >= size
            sample, rare_entries = sample[:, common].toarray(), entries[~common].sum()
        if centred:
            origin[common] = np.sort(sample, axis=0)[size // 2]
        density = (rare_entries + np.count_nonzero(sample != origin[common])) / (size * width or 1)
        # A sample of unusually full rows must not make a very sparse table dense.
        if isinstance(rows, csr_array) and 20 * rows.nnz < count * width:
            density = 0.0
        return cls(origin, suits_sparse(density, width), manhattan)

    def place(self, rows: Rows) -> Points:
        if not (self.sparse and isinstance(rows, csr_array)):
            dense = np.ascontiguousarray(as_dense(rows))
            return _place_dense(dense, self.origin, self.sparse, self.manhattan)
        count, width = rows.shape
        if len(shifted := np.flatnonzero(self.origin)):
            origins = np.tile(self.origin[shifted], count), np.tile(shifted, count)
            rows = rows - csr_array((*origins, np.arange(count + 1) * len(shifted)), rows.shape)
        else:
            rows = rows.copy()
        rows.eliminate_zeros()
        rows.sort_indices()
        columns, starts = rows.indices.astype(np.int32), rows.indptr.astype(np.int64)
        return _measured(rows.data, columns, starts, width, True, self.manhattan)


@compiled(
    [writes(float64), writes(int32), writes(int64), int64, boolean, boolean],
    serving=True,
    allocates=True,
)
def _measured(
    values: Floats,
    columns: NDArray[np.int32],
    starts: Indices,
    width: int,
    sparse: bool,
    manhattan: bool,
) -> Points:
    if sparse and manhattan:
        width *= 2
        for entry in range(len(values)):
            columns[entry] = 2 * columns[entry] + (values[entry] < 0)
            values[entry] = abs(values[entry])
    squared_norms, most_entries = np.empty(len(starts) - 1), 0
    for row in range(len(squared_norms)):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += abs(values[entry]) if manhattan else values[entry] * values[entry]
        squared_norms[row] = total
        most_entries = max(most_entries, starts[row + 1] - starts[row])
    return Points(values, columns, starts, squared_norms, width, most_entries, sparse)


@compiled([reads(float64, 2), reads(float64), boolean, boolean], serving=True, allocates=True)
def _place_dense(rows: Floats, origin: Floats, sparse: bool, manhattan: bool) -> Points:
    count, width = rows.shape
    entries = 0 if sparse else count * width
    for row in range(count if sparse else 0):
        cells = rows[row]
        for column in range(width):
            entries += cells[column] != origin[column]
    values, columns = np.empty(entries), np.empty(entries + 1 if sparse else 0, np.int32)
    starts, kept = np.zeros(count + 1, np.int64), np.uint64(0)
    for row in range(count):
        cells, first = rows[row], kept
        if sparse:
            # Every column is written and only some are kept, which is faster than a branch.
            for column in range(width):
                columns[kept] = column
                kept += np.uint64(cells[column] != origin[column])
            for entry in range(first, kept):
                place = np.uint64(columns[entry])
                values[entry] = cells[place] - origin[place]
        else:
            for column in range(width):
                values[first + np.uint64(column)] = cells[column] - origin[column]
            kept += np.uint64(width)
        starts[row + 1] = kept
    return _measured(values, columns[:entries], starts, width, sparse, manhattan)
