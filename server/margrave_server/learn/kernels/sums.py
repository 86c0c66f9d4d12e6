"""Kernel sums Σ_j c_j k(x, z_j), for many columns of coefficients at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.kernels import loops
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.loops import Scratch
from margrave_server.learn.kernels.points import Points
from margrave_server.learn.kernels.tiling import Tiling, padded

# The most numbers in one block of queries or of their sums.
_BLOCK_SIZE = 1 << 18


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
    centres = tiling.double if queries.values.dtype == np.float64 else tiling.single
    count = len(terms.starts) - 1
    out = np.zeros((count, padded(len(asked))))
    scratch, cursors = Scratch.sized_for(queries), np.empty(count, np.int64)
    loops.add_sums(
        tiling.formula, queries, asked, centres, tiling.everyone, scratch, *terms, cursors, out, 0
    )
    return out[:, : len(asked)]


def kernel_sum(kernel: Kernel, queries: Rows, centres: Rows, coefficients: Rows) -> Floats:
    """K(queries, centres) @ coefficients in float64, for (m,) or (m, sums) coefficients."""
    tiling = Tiling(kernel, centres)
    terms = Terms.of(coefficients[:, None] if coefficients.ndim == 1 else coefficients)
    out = np.empty((queries.shape[0], len(terms.starts) - 1))

    def fill(block: slice) -> None:
        points = tiling.layout.place(queries[block])
        out[block] = block_sums(tiling, points, np.arange(block.stop - block.start), terms).T

    tiling.in_blocks(len(out), fill, _BLOCK_SIZE // max(out.shape[1], tiling.cost_per_value))
    return out[:, 0] if coefficients.ndim == 1 else out
