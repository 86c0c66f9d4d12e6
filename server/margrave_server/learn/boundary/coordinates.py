"""The projections of dense and of sparse rows on a hyperplane among their own columns."""

import numpy as np
from scipy.sparse import csr_array, eye_array, issparse, vstack

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.boundary.chart import Chart
from margrave_server.learn.boundary.projections import EPSILON, Projections, squared_lengths
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.sums import kernel_sum

_SMALL_MATRIX = 2**18
# Fewer pairs than this do not repay laying the rows out for the compiled sum.
_FEW_PAIRS = 2**16


def project(rows: Rows, normal: Floats, offset: float, centre: int = 0) -> Projections:
    """On the plane normal·x + offset = 0, measured from the projection of row `centre`."""
    return _project(rows, normal, Chart(normal, -offset * normal), centre)


def _project(rows: Rows, normal: Floats, chart: Chart, centre: int = 0) -> Projections:
    """The rows and the normal are in the chart's coordinates."""
    if issparse(rows):
        rows, normal, chart = _without_empty_columns(rows, normal, chart)
        count, width = rows.shape
        if count * width > max(8 * rows.nnz, _SMALL_MATRIX):
            # Only a column that has no zeros can be centred without filling it.
            is_full = np.bincount(rows.indices, minlength=width) == count
            shift = rows[[centre]].toarray()[0] * is_full
            moved = rows.data - shift[rows.indices], rows.indices, rows.indptr
            return SparseProjections(csr_array(moved, rows.shape), normal, chart.centred_on(shift))
        rows = rows.toarray()
    # Rows are subtracted first, so that an offset which they share costs no precision.
    offsets = rows - rows[centre]
    offsets -= np.outer(offsets @ normal, normal)
    return DenseProjections(offsets, chart.centred_on(rows[centre]))


def _without_empty_columns(
    rows: csr_array, normal: Floats, chart: Chart
) -> tuple[csr_array, Floats, Chart]:
    """One last column stands for them all, in the direction of the normal's part in them."""
    is_used = np.bincount(rows.indices, minlength=len(normal)) > 0
    width = int(is_used.sum()) + 1
    if 2 * width > len(normal):
        return rows, normal, chart
    rest = np.where(is_used, 0, normal)
    length = np.linalg.norm(rest)
    basis = vstack(
        [eye_array(len(normal), format="csr")[is_used], csr_array([rest / (length or 1)])]
    )
    narrow = rows.data, is_used.cumsum()[rows.indices] - 1, rows.indptr
    return (
        csr_array(narrow, (rows.shape[0], width)),
        np.append(normal[is_used], length),
        chart.narrowed_to(basis),
    )


class DenseProjections(Projections):
    chart: Chart

    def __init__(self, offsets: Floats, chart: Chart) -> None:
        self._offsets, self.chart = offsets, chart
        self.norms = squared_lengths(offsets)
        self.width, self.cost = offsets.shape[1], offsets.size
        self.rounding = 4 * (self.width + 2) * EPSILON * self.norms.max()

    def take(self, chosen: Indices) -> Projections:
        offsets, first = self._offsets[chosen], self._offsets[chosen[0]]
        offsets -= first
        return DenseProjections(offsets, self.chart.centred_on(first))

    def pick(self, chosen: Indices) -> Floats:
        return self._offsets[chosen]

    def combine(self, coefficients: Floats) -> Floats:
        return coefficients @ self._offsets

    def inner(self, points: Floats) -> Floats:
        return points @ self._offsets.T

    def gram(self, left: Indices, right: Indices) -> Floats:
        return self._offsets[left] @ self._offsets[right].T

    def gaps(self, left: Indices, right: Indices) -> Floats:
        return np.sqrt(squared_lengths(self._offsets[left] - self._offsets[right]))

    def gaussian_sums(
        self, queries: Indices, centres: Indices, coefficients: Floats, sigma: float
    ) -> Floats:
        if len(queries) * len(centres) <= _FEW_PAIRS:
            return super().gaussian_sums(queries, centres, coefficients, sigma)
        kernel = Kernel("rbf", gamma=0.5 / sigma**2)
        return kernel_sum(kernel, self._offsets[queries], self._offsets[centres], coefficients)


class SparseProjections(Projections):
    """The projections are dense, so they are never formed."""

    chart: Chart

    def __init__(self, rows: csr_array, normal: Floats, chart: Chart) -> None:
        self._rows, self._normal, self.chart = rows, normal, chart
        self._heights: Floats = rows @ normal
        lengths = squared_lengths(rows)
        self.norms = np.maximum(lengths - self._heights**2, 0)
        self.width, self.cost = rows.shape[1], rows.nnz + sum(rows.shape)
        self.rounding = 8 * (np.diff(rows.indptr).max() + 2) * EPSILON * lengths.max()

    def take(self, chosen: Indices) -> Projections:
        return _project(self._rows[chosen], self._normal, self.chart)

    def pick(self, chosen: Indices) -> Floats:
        points: Floats = self._rows[chosen].toarray()
        return points - np.outer(self._heights[chosen], self._normal)

    def combine(self, coefficients: Floats) -> Floats:
        points: Floats = coefficients @ self._rows
        return points - np.outer(coefficients @ self._heights, self._normal)

    def inner(self, points: Floats) -> Floats:
        products: Floats = points @ self._rows.T
        return products - np.outer(points @ self._normal, self._heights)

    def gram(self, left: Indices, right: Indices) -> Floats:
        products: Floats = (self._rows[left] @ self._rows[right].T).toarray()
        products -= np.outer(self._heights[left], self._heights[right])
        return products

    def gaps(self, left: Indices, right: Indices) -> Floats:
        differences = self._rows[left] - self._rows[right]
        squares = squared_lengths(differences)
        # Rows on one side differ along the plane alone. Only those that face each other are filled.
        rises = differences @ self._normal
        for pair in np.flatnonzero(rises**2 > squares / 2):
            along = differences[[pair]].toarray()[0] - rises[pair] * self._normal
            squares[pair] = along @ along
        return np.sqrt(squares)
