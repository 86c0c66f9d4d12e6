"""Kernel sums Σ_j c_j k(x, z_j), for many columns of coefficients at once."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.lanes import lane_count
from margrave_server.learn.kernels.points import Points
from margrave_server.learn.kernels.rounding import Rounding
from margrave_server.learn.kernels.tiling import Tiling
from margrave_server.learn.kernels.walks import Terms, sum_row_by_row, sum_values

# The most numbers in one block of queries or of their sums.
_BLOCK_SIZE = 1 << 19
# Sums are transposed this many at a time, which stay in the cache.
_TRANSPOSED = 2048
# So few queries fill one float64 vector, and float32 would be no faster.
_FEW = lane_count(np.float64)
# In multiply-adds: less work is done before float32's conversions and checks would be.
_LEAST_SINGLE_WORK = 1 << 21
# What checking one sum's bound costs. With 100 classes' pairs, that is more than float32 saves.
_CHECK_COST = 64
# Decisions have a scale of 1, so the error bound of a comparison is about the share of rows that
# must be done again. Past this, float32 saves nothing.
_MOST_ERROR = 0.5
# Under a smaller bound, the coefficients would underflow in float32.
_LEAST_BOUND = 1e-25


def block_sums(
    tiling: Tiling, queries: Points, asked: Indices, terms: Terms, biases: Floats | None = None
) -> Floats:
    """(sums, asked), on this thread, in the precision of `queries` and `terms`."""
    centres = tiling.points(queries.values.dtype)
    biases = np.zeros(len(terms.starts) - 1) if biases is None else biases
    return sum_values(tiling.formula, queries, asked, centres, tiling.everyone, terms, biases)


def sums_by_block(
    tiling: Tiling,
    queries: Rows,
    count: int,
    sums: Callable[[Points, Indices], Floats],
    dtype: DTypeLike = np.float32,
) -> Floats:
    """(queries, count), from a function like `block_sums` that is run on blocks in threads."""
    rows = queries.shape[0]
    if rows <= _FEW:
        return np.ascontiguousarray(sums(tiling.layout.place(queries), np.arange(rows)).T)
    out = np.empty((rows, count))

    def fill(block: slice) -> None:
        found = sums(tiling.layout.place(queries[block]), np.arange(len(out[block])))
        for first in range(0, count, _TRANSPOSED):
            out[block, first : first + _TRANSPOSED] = found[first : first + _TRANSPOSED].T

    entries = queries.size // rows if tiling.layout.sparse else queries.shape[1]
    tiling.in_blocks(rows, fill, _BLOCK_SIZE // max(count, entries, 1), dtype)
    return out


class _SingleTerms(NamedTuple):
    """The terms in float32, where each sum is off by at most fixed + growth ‖x‖²."""

    terms: Terms
    fixed: Floats
    growth: Floats
    # Each sum's bound at one kernel width from the origin.
    typical: Floats


class Sums:
    """K(queries, centres) @ coefficients + biases, for (centres, sums) coefficients."""

    def __init__(self, tiling: Tiling, coefficients: Rows, biases: Floats) -> None:
        self._tiling, self._coefficients, self._biases = tiling, coefficients, biases
        self._terms = Terms.of(coefficients)

    def exact(self, queries: Rows) -> Floats:
        """In float64, and the same to the bit in any batch."""
        tiling = self._tiling
        few = isinstance(queries, np.ndarray) and len(queries) <= _FEW // 4
        if few and not tiling.layout.sparse:
            centred = np.subtract(queries, tiling.layout.origin, order="C")
            return sum_row_by_row(tiling.formula, centred, tiling.panels, self._terms, self._biases)
        sums = partial(block_sums, tiling, terms=self._terms, biases=self._biases)
        return sums_by_block(tiling, queries, len(self._biases), sums, np.float64)

    def estimates(self, queries: Rows) -> tuple[Floats, Floats]:
        """In float32 if that is faster, with a proven bound for each query's errors."""
        single = self._single_for(queries)
        if single is None or 2 * single.typical.max() > _MOST_ERROR:
            return self.exact(queries), np.zeros(queries.shape[0])

        def with_bound(block: Points, asked: Indices) -> Floats:
            sums, bounds = self._single_block(single, block, asked)
            return np.vstack([sums, bounds.max(axis=0)])

        found = sums_by_block(self._tiling, queries, len(self._biases) + 1, with_bound)
        return found[:, :-1], found[:, -1]

    def with_exact_signs(self, queries: Rows) -> Floats:
        """In float32 for each query whose signs that is proven to get right, else in float64."""
        single = self._single_for(queries)
        if single is None or single.typical.sum() > _MOST_ERROR:
            return self.exact(queries)

        def nan_if_unsure(block: Points, asked: Indices) -> Floats:
            sums, bounds = self._single_block(single, block, asked)
            sums[0, ~(np.abs(sums) > bounds).all(axis=0)] = np.nan
            return sums

        sums = sums_by_block(self._tiling, queries, len(self._biases), nan_if_unsure)
        # Gathered from all the blocks, the uncertain rows fill whole vectors.
        if len(uncertain := np.flatnonzero(np.isnan(sums[:, 0]))):
            sums[uncertain] = self.exact(queries[uncertain])
        return sums

    def _single_for(self, queries: Rows) -> _SingleTerms | None:
        count, tiling = queries.shape[0], self._tiling
        cost = len(tiling.everyone) * tiling.cost_per_value
        pays = count * cost >= _LEAST_SINGLE_WORK and cost >= _CHECK_COST * len(self._biases)
        return self._single_terms if count > _FEW and pays else None

    @cached_property
    def _single_terms(self) -> _SingleTerms | None:
        if (rounding := Rounding.of(self._tiling)) is None:
            return None
        sizes = abs(self._coefficients).T
        fixed, growth = sizes @ rounding.fixed, sizes @ rounding.growth
        typical = fixed + growth / self._tiling.formula.gamma
        if not (typical.max() < _MOST_ERROR and (fixed > _LEAST_BOUND).all()):
            return None
        terms = self._terms._replace(weights=self._terms.weights.astype(np.float32))
        return _SingleTerms(terms, fixed[:, None], growth[:, None], typical)

    def _single_block(
        self, single: _SingleTerms, queries: Points, asked: Indices
    ) -> tuple[Floats, Floats]:
        """The sums and their error bounds, both (sums, asked). An overflow is not finite."""
        rounded = queries.in_single_precision()
        sums = block_sums(self._tiling, rounded, asked, single.terms, self._biases)
        with np.errstate(over="ignore", invalid="ignore"):
            return sums, single.fixed + single.growth * queries.squared_norms


def kernel_sum(kernel: Kernel, queries: Rows, centres: Rows, coefficients: Rows) -> Floats:
    """K(queries, centres) @ coefficients in float64, for (m,) or (m, sums) coefficients."""
    columns = coefficients[:, None] if coefficients.ndim == 1 else coefficients
    sums = Sums(Tiling(kernel, centres), columns, np.zeros(columns.shape[1])).exact(queries)
    return sums[:, 0] if coefficients.ndim == 1 else sums
