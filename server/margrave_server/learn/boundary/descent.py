"""Moving a separating hyperplane downhill of its boundary score.

The score is the largest |f| on the plane, and f at any one point is smooth in the plane. Each step
makes f linear at some witness points, and takes the damped move that lowers the largest of them:
Levenberg and Marquardt's method, in the maximum norm. Witnesses that climb keep up with the peaks.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from margrave.results.boundary import Hyperplane
from margrave_server.learn.arrays import Floats, as_dense
from margrave_server.learn.boundary.climb import climb, distinct
from margrave_server.learn.boundary.coordinates import project
from margrave_server.learn.boundary.mixture import Mixture
from margrave_server.learn.boundary.score import Section, log_normaliser, signed_weights, unit_form

# A gain in the log score that is not worth another step.
LEAST_GAIN = 1e-4
# Planes keep this share of the largest margin from every row, so they separate after rounding.
_CLEARANCE = 1e-4
# Caps on the size of each step's least-squares problem, and on their number.
_MOST_STEPS, _MOST_AXES, _NEAR_ROWS = 60, 64, 128


@dataclass(frozen=True, eq=False)
class _Linearisation:
    """One plane, and what the witnesses see on it.

    Attributes:
        witnesses: (s, d) points on the plane. Those that have climbed come first.
        values: (s,) their log scores.
        rises: (s,) the slopes of those along the normal.
    """

    plane: Hyperplane
    heights: Floats
    witnesses: Floats
    values: Floats
    rises: Floats


class LevenbergMarquardt:
    """A move θ adds θ·(1, axes (x − centre)) to the signed distance of each point x.

    `probes` are points of the section's plane near which peaks are, or may arise.
    """

    def __init__(
        self, section: Section, sigma: float, widest_margin: float, probes: Floats
    ) -> None:
        assert section.plane
        self._examples, self._sigma, self._probes = section.examples, sigma, probes
        self._start = section.plane
        self._counts = signed_weights(section.examples)
        self._sides, self._clearance = np.sign(section.heights), _CLEARANCE * widest_margin
        # Moving the plane by this much changes the log score by about 1.
        self._unit = min(sigma**2 / widest_margin, widest_margin)
        normal, _ = unit_form(section.plane)
        nearest = section.examples.rows[np.argsort(abs(section.heights))[:_NEAR_ROWS]]
        self._centre = probes.mean(axis=0)
        near = np.vstack([probes, as_dense(nearest)]) - self._centre
        along = (near - np.outer(near @ normal, normal)) / math.sqrt(len(near))
        _, spreads, axes = np.linalg.svd(along, full_matrices=False)
        kept = np.flatnonzero(spreads > 1e-9 * abs(near).max())[:_MOST_AXES]
        # Where the points hardly spread, a small move would otherwise be a large turn.
        self._axes = axes[kept] / np.hypot(spreads[kept, None], 3 * min(sigma, widest_margin))
        # At a minimum, at most one more peak than there are unknowns is level with the highest.
        self._climbers = len(kept) + 4

    def descend(self) -> tuple[Hyperplane, float]:
        """The plane that is reached, and the highest log score seen on it."""
        here, damping = self._linearise(self._start, self._probes[:0]), 1.0
        # Where the score is flat, only a long move gains enough to be tried.
        while damping > 1e-4 and self._move(here, damping)[1] < 100 * LEAST_GAIN:
            damping /= 100
        for _ in range(_MOST_STEPS):
            move, promised = self._move(here, damping)
            if not promised > LEAST_GAIN:
                break
            turn = move[1:] @ self._axes
            moved = Hyperplane(here.plane.w + turn, here.plane.b + move[0] - turn @ self._centre)
            there = self._linearise(moved, here.witnesses[: self._climbers])
            separates = (there.heights * self._sides).min() > self._clearance / 2
            gained = here.values.max() - there.values.max() if separates else -math.inf
            if gained > 0:
                here = there
            if gained > 0.6 * promised:
                damping /= 5
            elif gained < 0.2 * promised:
                damping *= 4
        return here.plane, float(here.values.max())

    def _coordinates(self, points: Floats) -> Floats:
        return np.column_stack([np.ones(len(points)), (points - self._centre) @ self._axes.T])

    def _linearise(self, plane: Hyperplane, peaks: Floats) -> _Linearisation:
        """Mirror images are not cancelled here: they add nothing to f, but do to its slope."""
        rows, sigma, (normal, offset) = self._examples.rows, self._sigma, unit_form(plane)
        heights = rows @ normal + offset
        mixture = Mixture.of(project(rows, normal, offset), heights, self._counts, sigma)
        chart = mixture.space.chart
        points = chart.from_columns(np.vstack([peaks, self._probes]))
        highest = distinct(mixture, points, mixture.shares(points)[0], self._climbers, apart=0.7)
        climbed, _ = climb(mixture, points[highest], steps=4, gain=LEAST_GAIN / 10)
        points = np.vstack([climbed, points])
        values, shares = mixture.shares(points)
        values += mixture.log_scale + log_normaliser(self._examples, sigma, len(normal))
        rises = shares @ mixture.heights / sigma**2
        return _Linearisation(
            Hyperplane(normal, offset), heights, chart.to_columns(points), values, rises
        )

    def _move(self, here: _Linearisation, damping: float) -> tuple[Floats, float]:
        """The damped move, and the share by which it should lower the score.

        It minimises t² + damping ‖θ / unit‖², with t above each witness's |f| as a share of the
        largest, and with the nearest rows kept clear of the plane.
        """
        if not math.isfinite(top := here.values.max()):
            return np.zeros(0), 0.0
        scale, sizes = self._unit / math.sqrt(damping), np.exp(here.values - top)
        slopes = -(scale * sizes * here.rises)[:, None] * self._coordinates(here.witnesses)
        near = np.argsort(abs(here.heights))[:_NEAR_ROWS]
        levers = self._sides[near, None] * self._coordinates(as_dense(self._examples.rows[near]))
        slacks = (abs(here.heights[near]) - self._clearance) / scale
        level = np.repeat([1.0, 0.0], [2 * len(sizes), len(near)])
        shortest = _least_distance(
            np.column_stack([level, np.vstack([-slopes, slopes, levers])]),
            np.concatenate([sizes, -sizes, -slacks]),
        )
        return scale * shortest[1:], float(1 - shortest[0])


def _least_distance(matrix: Floats, lower: Floats) -> Floats:
    """The shortest x with matrix @ x ≥ lower, from its dual (Lawson and Hanson); NaN on failure."""
    system = np.vstack([matrix.T, lower])
    system /= np.linalg.norm(system, axis=0)
    target = np.eye(len(system))[-1]
    try:
        residual: Floats = system @ nnls(system, target)[0] - target
    except (RuntimeError, ValueError):
        return np.full(matrix.shape[1], np.nan)
    return -residual[:-1] / (float(residual[-1]) or np.nan)
