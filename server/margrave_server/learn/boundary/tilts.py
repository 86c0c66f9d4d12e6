"""Moving a hyperplane so that the highest of some known peaks on it is as low as can be."""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from margrave.results.boundary import Hyperplane
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.boundary.climb import climb
from margrave_server.learn.boundary.coordinates import project
from margrave_server.learn.boundary.mixture import Mixture
from margrave_server.learn.boundary.score import Section, log_normaliser, signed_weights, unit_form

_MOST_STEPS, _MOST_AXES = 40, 64
_TOLERANCE = 1e-6
# In nats. A peak that is further below the highest, or has vanished, counts as this far.
_FAR_BELOW = 1e3


class _Peaks(NamedTuple):
    """The peaks on one plane: where they are, their log scores, and the slopes of those in θ."""

    tilt: Floats
    points: Floats
    values: Floats
    slopes: Floats


class Tilts:
    """The planes near a separating one.

    With h the signed distance from that plane, the plane θ is h(x) + unit θ·(1, axes (x − centre))
    = 0. The axes span the peaks and the `guards`: the rows that are kept at least `clearance` away.
    """

    def __init__(
        self,
        section: Section,
        sigma: float,
        peaks: Floats,
        guards: Indices,
        *,
        unit: float,
        clearance: float,
    ) -> None:
        assert section.plane
        self._examples, self._sigma, self._unit = section.examples, sigma, unit
        self._counts = signed_weights(section.examples)
        self._normal, self._offset = unit_form(section.plane)
        self._centre, self._starts = peaks.mean(axis=0), peaks
        guard_rows = csr_array(section.examples.rows[guards]).toarray()
        near = np.vstack([peaks, guard_rows]) - self._centre
        along = (near - np.outer(near @ self._normal, self._normal)) / math.sqrt(len(near))
        _, spreads, axes = np.linalg.svd(along, full_matrices=False)
        kept = np.flatnonzero(spreads > 1e-9 * abs(near).max())[:_MOST_AXES]
        self._axes = axes[kept] / spreads[kept, None]
        heights = section.heights[guards]
        self._room = (abs(heights) - clearance) / unit
        self._levers = np.sign(heights)[:, None] * self._coordinates(guard_rows)
        self._latest = self._climb(np.zeros(len(kept) + 1))

    def lowest(self) -> tuple[Hyperplane, Floats, float]:
        """The plane whose highest peak is lowest, the peaks there, and that log score."""
        top, size = self._latest.values.max(), len(self._latest.tilt)
        last = np.eye(size + 1)[-1]

        # The unknowns are θ, then a level that every peak must stay under.
        def room(unknowns: Floats) -> Floats:
            tilt, level = unknowns[:-1], unknowns[-1]
            below = np.minimum(level + top - self._peaks(tilt).values, _FAR_BELOW)
            return np.concatenate([below, self._room + self._levers @ tilt])

        def room_slopes(unknowns: Floats) -> Floats:
            peaks = self._peaks(unknowns[:-1])
            # Slopes are asked for only where a step was accepted, so later climbs start there.
            self._starts = peaks.points
            ones, zeros = np.ones((len(peaks.values), 1)), np.zeros((len(self._room), 1))
            return np.block([[-peaks.slopes, ones], [self._levers, zeros]])

        if math.isfinite(top):
            unknowns = minimize(
                lambda unknowns: (unknowns[-1], last),
                np.zeros(size + 1),
                jac=True,
                method="SLSQP",
                constraints={"type": "ineq", "fun": room, "jac": room_slopes},
                options={"maxiter": _MOST_STEPS, "ftol": _TOLERANCE},
            ).x
            self._peaks(unknowns[:-1])
        tilt, points, values, _ = self._latest
        return self._plane(tilt), points, float(values.max())

    def _coordinates(self, points: Floats) -> Floats:
        return np.column_stack([np.ones(len(points)), (points - self._centre) @ self._axes.T])

    def _plane(self, tilt: Floats) -> Hyperplane:
        turn = self._unit * tilt[1:] @ self._axes
        shift = self._unit * tilt[0] - turn @ self._centre
        return Hyperplane(self._normal + turn, self._offset + shift)

    def _peaks(self, tilt: Floats) -> _Peaks:
        if not np.array_equal(tilt, self._latest.tilt):
            self._latest = self._climb(tilt.copy())
        return self._latest

    def _climb(self, tilt: Floats) -> _Peaks:
        """Mirror images are not cancelled here: they add nothing to a peak, but do to its slope."""
        rows, sigma, plane = self._examples.rows, self._sigma, self._plane(tilt)
        normal, offset = unit_form(plane)
        heights = rows @ normal + offset
        mixture = Mixture.of(project(rows, normal, offset), heights, self._counts, sigma)
        chart = mixture.projections.chart
        assert chart
        points, _ = climb(mixture, chart.from_columns(self._starts), gain=_TOLERANCE / 100)
        values, shares = mixture.shares(points)
        values += mixture.log_scale + log_normaliser(self._examples, sigma, len(normal))
        # A peak is level along the plane, so only the plane's own motion through it counts.
        rises = shares @ mixture.heights * (self._unit / sigma**2 / np.linalg.norm(plane.w))
        points = chart.to_columns(points)
        return _Peaks(tilt, points, values, -rises[:, None] * self._coordinates(points))
