"""Dense and CSR rows in one form, so that each compiled loop is written and compiled once."""

from typing import TypeAlias

import numpy as np
from numba import float64, int32, int64, types, uint32, uint64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.compiled import inlined, reads

# Values, where each row's values start, and their columns (none for dense rows).
Packed: TypeAlias = tuple[Floats, Indices, NDArray[np.int32]]
PACKED = types.Tuple((reads(float64), reads(int64), reads(int32)))


def pack(rows: Rows) -> Packed:
    if isinstance(rows, np.ndarray):
        parts = rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1], np.empty(0, np.int32)
    else:
        parts = rows.data[:], rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
    for part in parts:
        part.flags.writeable = False
    return parts


# Unsigned positions spare the check for negative ones, which would stop vectorisation.
@inlined
def span(rows: Packed, row: int) -> tuple[int, int]:
    """Where a row's values start, and how many there are."""
    return uint64(rows[1][row]), uint64(rows[1][row + 1] - rows[1][row])


@inlined
def dot(rows: Packed, row: int, vector: Floats) -> float:
    start, count = span(rows, row)
    total = 0.0
    if len(rows[2]):
        for at in range(count):
            total += rows[0][start + at] * vector[uint32(rows[2][start + at])]
    else:
        for at in range(count):
            total += rows[0][start + at] * vector[at]
    return total


@inlined
def add_row(rows: Packed, row: int, factor: float, vector: Floats) -> None:
    start, count = span(rows, row)
    if len(rows[2]):
        for at in range(count):
            vector[uint32(rows[2][start + at])] += factor * rows[0][start + at]
    else:
        for at in range(count):
            vector[at] += factor * rows[0][start + at]
