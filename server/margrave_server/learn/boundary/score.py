"""The boundary score: the largest of p(x) |P(first class | x) − P(second class | x)| on a plane."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import norm

from margrave.results.boundary import BoundaryScore, Hyperplane
from margrave_server.learn.arrays import Floats
from margrave_server.learn.boundary.coordinates import project
from margrave_server.learn.boundary.mirrors import net_weights
from margrave_server.learn.boundary.mixture import Mixture
from margrave_server.learn.boundary.projections import (
    EPSILON,
    Projections,
    squared_lengths,
)
from margrave_server.learn.boundary.search import Peak, highest_peak
from margrave_server.learn.contract import Examples

# Mirror images cancel when they agree to this share of their distance from the plane.
MIRROR_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Section:
    """Two classes of rows as a hyperplane sees them: all that its score needs, whatever σ is.

    Attributes:
        heights: (n,) the signed distances m_j.
        slack: (n,) how far apart two distances can be and count as equal.
        blur: (n,) the same for two projections.
        plane: In prepared units. None in a kernel's feature space.
    """

    examples: Examples
    projections: Projections
    heights: Floats
    slack: Floats
    blur: Floats
    plane: Hyperplane | None

    @classmethod
    def by_plane(cls, examples: Examples, plane: Hyperplane, rounding: float = 0.0) -> "Section":
        """`rounding` is how far the plane may have been moved on its way into prepared units."""
        normal, offset = unit_form(plane)
        heights = examples.rows @ normal + offset
        sizes = np.sqrt(squared_lengths(examples.rows))
        slack = MIRROR_TOLERANCE * abs(heights) + 8 * EPSILON * (sizes + abs(offset)) + rounding
        projections = project(examples.rows, normal, offset, centre=int(sizes.argmin()))
        return cls(examples, projections, heights, slack, slack, plane)

    @cached_property
    def counts(self) -> Floats:
        """(n,) label times weight, with copies merged and mirror images cancelled."""
        signed = signed_weights(self.examples)
        return net_weights(self.projections, abs(self.heights), signed, self.slack, self.blur)

    @cached_property
    def margin(self) -> float:
        return float(abs(self.heights).min())

    @cached_property
    def critical_distance(self) -> float | None:
        remaining = abs(self.heights[self.counts != 0])
        return float(remaining.min()) if len(remaining) else None

    @cached_property
    def balanced(self) -> bool:
        return not self.counts[abs(self.heights) <= self.margin + self.slack].any()

    @cached_property
    def separates(self) -> bool:
        sides = np.where(self.examples.labels, self.heights, -self.heights)
        return bool((sides > 0).all() or (sides < 0).all())

    def score(self, sigma: float) -> BoundaryScore:
        peak, log_factor = Peak(-math.inf, None, -math.inf), 0.0
        if self.critical_distance is not None:
            mixture, dimensions = self.mixture(sigma), len(self.plane.w) if self.plane else 0
            peak = highest_peak(mixture)
            log_factor = mixture.log_scale + log_normaliser(self.examples, sigma, dimensions)
        return BoundaryScore(
            sigma=sigma,
            log_score=peak.value + log_factor,
            log_upper_bound=peak.bound + log_factor * (1 + math.copysign(8 * EPSILON, log_factor)),
            point=peak.point,
            margin=self.margin,
            critical_distance=self.critical_distance,
            balanced=self.balanced,
            separates=self.separates,
            hyperplane=self.plane,
            normalised=self.plane is not None,
        )

    def mixture(self, sigma: float) -> Mixture:
        return Mixture.of(self.projections, self.heights, self.counts, sigma)


def unit_form(plane: Hyperplane) -> tuple[Floats, float]:
    """The same plane with ‖w‖ = 1."""
    length = float(norm(plane.w))
    return plane.w / length, plane.b / length


def signed_weights(examples: Examples) -> Floats:
    return np.where(examples.labels, examples.weights, -examples.weights)


def log_normaliser(examples: Examples, sigma: float, dimensions: int) -> float:
    """log of (1/n) (2πσ²)^(−D/2), where n is the total weight."""
    return -math.log(examples.weights.sum()) - dimensions * math.log(math.sqrt(math.tau) * sigma)
