"""Planes and points, between prepared units and those of the input."""

from collections.abc import Sequence

import numpy as np

from margrave.errors import InvalidInput, WrongColumns
from margrave.results.boundary import Hyperplane
from margrave_server.features.encoder import Encoder
from margrave_server.features.faults import column_list
from margrave_server.learn.arrays import Floats


class Units:
    """A vector in the input's units follows the input's columns.

    It has one entry for each column, used or not, or for each of its categories or words. Derived
    columns, which are missing-value indicators and calendar parts, have none.

    Attributes:
        direct: The prepared columns that have an entry.
        places: Their entries' places.
        owners: The input column of each entry.
    """

    def __init__(
        self, encoders: Sequence[Encoder], columns: int, names: tuple[str, ...] | None, step: float
    ) -> None:
        self._names = names
        offsets, spreads, sources, direct, self._width = [], [], [], [], 0
        for encoder in encoders:
            own_offsets, own_spreads = encoder.units(step)
            offsets.append(own_offsets)
            spreads.append(own_spreads)
            sources.append(encoder.sources()[: len(own_offsets)])
            direct.append(self._width + np.arange(len(own_offsets)))
            self._width += encoder.width
        self._offsets, self._spreads = np.concatenate(offsets), np.concatenate(spreads)
        self.direct, source = np.concatenate(direct), np.concatenate(sources)
        entries = np.append(source, np.flatnonzero(np.bincount(source, minlength=columns) == 0))
        order = np.argsort(entries, kind="stable")
        self.owners, self.places = entries[order], np.argsort(order)[: len(source)]

    def plane_to_input(self, plane: Hyperplane) -> Hyperplane:
        w, b = self.planes_to_input(plane.w, np.array(plane.b))
        return Hyperplane(w, float(b))

    def planes_to_input(self, normals: Floats, biases: Floats) -> tuple[Floats, Floats]:
        """From (..., width) normals and their (...) biases."""
        w = normals[..., self.direct] / np.where(self._spreads > 0, self._spreads, np.inf)
        return self._in_input_order(w), biases - w @ self._offsets

    def plane_from_input(self, plane: Hyperplane) -> Hyperplane:
        """The plane may also come without entries for the columns that were left out."""
        places = self.places
        if len(plane.w) == len(places):
            places = np.searchsorted(np.sort(places), places)
        elif len(plane.w) != len(self.owners):
            raise WrongColumns(
                f"the hyperplane has {len(plane.w):,} coefficients, but the table needs "
                f"{len(self.owners):,}",
                code="wrong_width",
            )
        if len(unused := np.setdiff1d(np.flatnonzero(plane.w), places)):
            left_out = column_list(self._names, self.owners[unused].tolist())
            raise InvalidInput(
                f"the hyperplane must be zero in what was left out: {left_out}", code="bad_plane"
            )
        w = np.zeros(self._width)
        w[self.direct] = plane.w[places] * self._spreads
        return Hyperplane(w, plane.b + float(plane.w[places] @ self._offsets))

    def plane_from(self, other: "Units", plane: Hyperplane) -> Hyperplane:
        """A prepared plane, with its derived columns, from another scaling of the same columns."""
        moved = self.plane_from_input(other.plane_to_input(plane))
        w = plane.w.copy()
        w[self.direct] = moved.w[self.direct]
        return Hyperplane(w, moved.b)

    def points_to_input(self, points: Floats) -> Floats:
        """From (..., width) prepared points."""
        return self._in_input_order(points[..., self.direct] * self._spreads + self._offsets)

    def _in_input_order(self, values: Floats) -> Floats:
        out = np.zeros((*values.shape[:-1], len(self.owners)))
        out[..., self.places] = values
        return out
