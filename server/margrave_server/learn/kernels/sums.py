"""Kernel sums Σ_j c_j k(x, z_j), for many columns of coefficients at once."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.kernels import loops
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.lanes import lane_count, padded
from margrave_server.learn.kernels.loops import Scratch
from margrave_server.learn.kernels.points import Points
from margrave_server.learn.kernels.tiling import Tiling

# The most numbers in one block of queries or of their sums.
_BLOCK_SIZE = 1 << 19


class Terms(NamedTuple):
    """The coefficients that are not zero, sum by sum, as `loops.add_sums` reads them."""

    weights: NDArray[Any]
    centres: Indices
    starts: Indices

    @classmethod
    def of(cls, coefficients: Rows) -> "Terms":
        """From (centres, sums)."""
        by_sum = csc_array(coefficients)
        return cls(by_sum.data, by_sum.indices.astype(np.int64), by_sum.indptr.astype(np.int64))


def block_sums(tiling: Tiling, queries: Points, asked: Indices, terms: Terms) -> Floats:
    """(sums, asked), on this thread, in the precision of `queries` and `terms`."""
    centres = tiling.points(queries.values.dtype)
    count = len(terms.starts) - 1
    out = np.zeros((count, padded(len(asked), queries.values.dtype)))
    scratch, cursors = Scratch.sized_for(queries), np.empty(count, np.int64)
    loops.add_sums(
        tiling.formula, queries, asked, centres, tiling.everyone, scratch, *terms, cursors, out, 0
    )
    return out[:, : len(asked)]


def sums_by_block(
    tiling: Tiling, queries: Rows, count: int, sums: Callable[[Points, Indices], Floats]
) -> Floats:
    """(queries, count), from a function like `block_sums` that is run on blocks in threads."""
    rows = queries.shape[0]
    if rows <= lane_count(np.float32):
        return np.ascontiguousarray(sums(tiling.layout.place(queries), np.arange(rows)).T)
    out = np.empty((rows, count))

    def fill(block: slice) -> None:
        out[block] = sums(tiling.layout.place(queries[block]), np.arange(len(out[block]))).T

    tiling.in_blocks(rows, fill, _BLOCK_SIZE // max(count, queries.size // rows, 1))
    return out


def kernel_sum(kernel: Kernel, queries: Rows, centres: Rows, coefficients: Rows) -> Floats:
    """K(queries, centres) @ coefficients in float64, for (m,) or (m, sums) coefficients."""
    tiling = Tiling(kernel, centres)
    terms = Terms.of(coefficients[:, None] if coefficients.ndim == 1 else coefficients)
    sums = partial(block_sums, tiling, terms=terms)
    out = sums_by_block(tiling, queries, len(terms.starts) - 1, sums)
    return out[:, 0] if coefficients.ndim == 1 else out
