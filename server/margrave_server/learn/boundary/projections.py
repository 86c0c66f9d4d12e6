"""The rows' projections p_j on a hyperplane, seen through inner products."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.sparse import csr_array, issparse

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.sums import kernel_sum
from margrave_server.learn.work import in_threads

EPSILON = float(np.finfo(np.float64).eps)
_TILE = 512
_SMALL_MATRIX = 2**21


def pieces(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def squared_lengths(rows: Rows) -> Floats:
    lengths: Floats = (
        (rows * rows).sum(axis=1) if issparse(rows) else np.einsum("ij,ij->i", rows, rows)
    )
    return lengths


class Projections(ABC):
    """n points of a hyperplane, measured from an origin on it.

    Other points of the plane are rows of `width` numbers, which can be added and scaled.

    Attributes:
        norms: (n,) ‖p_j‖².
        rounding: The most by which a squared distance made from inner products can be wrong.
        cost: About how many multiply-adds one step of a climb takes.
        batch: How many points to handle at once, at the least.
    """

    norms: Floats
    rounding: float
    width: int
    cost: int
    batch = 8

    def __len__(self) -> int:
        return len(self.norms)

    @abstractmethod
    def take(self, chosen: Indices) -> "Projections":
        """Some of the projections. The origin moves to the first, where that gains precision."""

    @abstractmethod
    def pick(self, chosen: Indices) -> Floats:
        """(s, width) some of the projections, as points."""

    @abstractmethod
    def combine(self, coefficients: Floats) -> Floats:
        """(s, width) the points Σ_j coefficients[:, j] p_j."""

    @abstractmethod
    def inner(self, points: Floats) -> Floats:
        """A new (s, n) array of z·p_j."""

    @abstractmethod
    def gram(self, left: Indices, right: Indices) -> Floats:
        """A new matrix of p_i·p_j."""

    @abstractmethod
    def gaps(self, left: Indices, right: Indices) -> Floats:
        """‖p_i − p_j‖ for pairs of rows that are equally far from the plane, without cancellation."""

    @abstractmethod
    def locate(self, point: Floats) -> Floats | None:
        """A point's coordinates among the rows, if it has any."""

    def factors(self, points: Floats) -> tuple[Floats, Floats]:
        """Two arrays such that `left @ right.T` holds the points' inner products."""
        return points, points

    def dot(self, first: Floats, second: Floats) -> Floats:
        """(s,) the inner products of two batches of points, row by row."""
        products: Floats = np.einsum("ij,ij->i", self.factors(first)[0], self.factors(second)[1])
        return products

    def lengths(self, points: Floats) -> Floats:
        return np.sqrt(np.maximum(self.dot(points, points), 0))

    def squared_distances(self, left: Indices, right: Indices) -> Floats:
        distances = self.gram(left, right)
        distances *= -2
        distances += self.norms[left, None]
        distances += self.norms[right]
        distances[left[:, None] == right] = 0
        return np.maximum(distances, 0, out=distances)

    def gaussian_sums(
        self, queries: Indices, centres: Indices, coefficients: Floats, sigma: float
    ) -> Floats:
        """Σ_j coefficients_j exp(−‖p_i − p_j‖² / 2σ²) over the centres, at each of the queries."""

        def sums_at(part: slice) -> Floats:
            sums = np.zeros(len(queries[part]))
            for tile in pieces(len(centres), 2 * _TILE):
                exponents = self.squared_distances(queries[part], centres[tile])
                exponents *= -0.5 / sigma**2
                sums += np.exp(exponents, out=exponents) @ coefficients[tile]
            return sums

        return np.concatenate(in_threads(sums_at, pieces(len(queries), _TILE)))


def project(rows: Rows, normal: Floats, heights: Floats, centre: int = 0) -> Projections:
    """The projections x_j − m_j w for the unit `normal` w, measured from that of row `centre`."""
    if issparse(rows):
        return SparseProjections.of(rows, normal, heights, centre)
    # Rows are subtracted first, so that an offset which they share costs no precision.
    offsets = rows - rows[centre]
    offsets -= np.outer(offsets @ normal, normal)
    return DenseProjections(offsets, rows[centre] - heights[centre] * normal)


class DenseProjections(Projections):
    def __init__(self, offsets: Floats, origin: Floats) -> None:
        self._offsets, self._origin = offsets, origin
        self.norms = squared_lengths(offsets)
        self.width, self.cost = offsets.shape[1], offsets.size
        self.rounding = 4 * (self.width + 2) * EPSILON * self.norms.max()

    def take(self, chosen: Indices) -> Projections:
        offsets, first = self._offsets[chosen], self._offsets[chosen[0]]
        offsets -= first
        return DenseProjections(offsets, self._origin + first)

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

    def locate(self, point: Floats) -> Floats:
        return self._origin + point

    def gaussian_sums(
        self, queries: Indices, centres: Indices, coefficients: Floats, sigma: float
    ) -> Floats:
        kernel = Kernel("rbf", 0.5 / sigma**2, 0, 0.0)
        return kernel_sum(kernel, self._offsets[queries], self._offsets[centres], coefficients)


class SparseProjections(Projections):
    """The projections are dense, so they are never formed. `rows` are measured from `origin`."""

    def __init__(self, rows: csr_array, normal: Floats, origin: Floats) -> None:
        self._rows, self._normal, self._origin = rows, normal, origin
        self._heights: Floats = rows @ normal
        lengths = squared_lengths(rows)
        self.norms = np.maximum(lengths - self._heights**2, 0)
        self.width, self.cost = rows.shape[1], rows.nnz + sum(rows.shape)
        self.rounding = 8 * (np.diff(rows.indptr).max() + 2) * EPSILON * lengths.max()

    @classmethod
    def of(cls, rows: csr_array, normal: Floats, heights: Floats, centre: int = 0) -> Projections:
        count, width = rows.shape
        if count * width <= max(8 * rows.nnz, _SMALL_MATRIX):
            return project(rows.toarray(), normal, heights, centre)
        # Only a column that has no zeros can be centred without filling it.
        is_full = np.bincount(rows.indices, minlength=width) == count
        shift = rows[[centre]].toarray()[0] * is_full
        centred = rows.copy()
        centred.data -= shift[rows.indices]
        shift_height = heights[centre] - (centred[[centre]] @ normal)[0]
        return cls(centred, normal, shift - shift_height * normal)

    def take(self, chosen: Indices) -> Projections:
        taken = self.of(self._rows[chosen], self._normal, self._heights[chosen])
        assert isinstance(taken, SparseProjections | DenseProjections)
        taken._origin = taken._origin + self._origin
        return taken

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

    def locate(self, point: Floats) -> Floats:
        return self._origin + point
