"""Coordinates on a hyperplane, and the way between them and the rows' columns."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats


@dataclass(frozen=True, eq=False)
class Chart:
    """The point u is at origin + u @ basis.

    Attributes:
        normal: The plane's unit normal.
        origin: A point on the plane.
        basis: Orthonormal rows, or None for the columns themselves.
    """

    normal: Floats
    origin: Floats
    basis: csr_array | None = None

    def to_columns(self, points: Floats) -> Floats:
        return self.origin + self._along(points if self.basis is None else points @ self.basis)

    def from_columns(self, points: Floats) -> Floats:
        """The coordinates of the points' projections."""
        offsets = self._along(points - self.origin)
        return offsets if self.basis is None else offsets @ self.basis.T

    def centred_on(self, point: Floats) -> "Chart":
        return replace(self, origin=self.to_columns(point))

    def narrowed_to(self, basis: csr_array) -> "Chart":
        return replace(self, basis=basis if self.basis is None else basis @ self.basis)

    def _along(self, vectors: Floats) -> Floats:
        along: Floats = vectors - np.multiply.outer(vectors @ self.normal, self.normal)
        return along
