"""The separating hyperplane with the least boundary score at a given σ."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from margrave.errors import NotSeparable
from margrave.results.boundary import BoundaryScore, Hyperplane
from margrave_server.learn.arrays import Floats
from margrave_server.learn.boundary.climb import distinct
from margrave_server.learn.boundary.descent import LEAST_GAIN, LevenbergMarquardt
from margrave_server.learn.boundary.mixture import Mixture
from margrave_server.learn.boundary.score import Section
from margrave_server.learn.boundary.starts import Screening, starts_near
from margrave_server.learn.contract import Examples
from margrave_server.learn.max_margin.linear_solver import solve_pairs

# Caps on the descents at each σ, on the rows whose projections they watch, and on a sweep's length.
_ROUNDS = 4
_MOST_ROWS = 256
_MOST_ADDED_SIGMAS = 16
# Below this share of the margin, any gain would be lost in the rounding of the log score.
_LEAST_SIGMA = 1e-6


def max_margin_section(examples: Examples) -> Section:
    try:
        (solution,) = solve_pairs(examples, np.full(len(examples), math.inf), None)
    except NotSeparable as error:
        raise NotSeparable(
            "the best hyperplane must separate the classes, but their convex hulls meet; a "
            "soft-margin model can be scored as a hyperplane instead",
            code="no_separating_plane",
            setting="best_hyperplane=False",
            rows=error.rows,
        ) from None
    assert solution.plane is not None
    return Section.by_plane(examples, Hyperplane(solution.plane, solution.bias))


def down_to_the_margin(sigmas: Floats, margin: float) -> Floats:
    """Falling widths, continued to a twentieth of the margin, where the best plane has settled."""
    fall = sigmas[-1] / (margin / 20)
    if fall <= 1:
        return sigmas
    count = min(math.ceil(math.log(fall, 1.3)), _MOST_ADDED_SIGMAS)
    return np.append(sigmas, np.geomspace(sigmas[-1], margin / 20, count + 1)[1:])


def angle_between(first: Hyperplane, second: Hyperplane) -> float:
    """In degrees. The arc cosine would lose a small angle to rounding."""
    u, v = first.w / np.linalg.norm(first.w), second.w / np.linalg.norm(second.w)
    return math.degrees(2 * math.atan2(np.linalg.norm(u - v), np.linalg.norm(u + v)))


def best_planes(
    max_margin: Section, sigmas: Iterable[float]
) -> Iterator[tuple[BoundaryScore, BoundaryScore]]:
    """At each σ, the max-margin plane's score and the least that was found.

    The problem is not convex. It is solved downhill of the max-margin plane, or of the best plane
    at the σ before if that scores lower.
    """
    section = max_margin
    for sigma in sigmas:
        best = reference = max_margin.score(sigma)
        if section is not max_margin:
            best = section.score(sigma)
        if reference.log_score <= best.log_score:
            section, best = max_margin, reference
        if max_margin.separates and sigma > _LEAST_SIGMA * max_margin.margin:
            section, best = _improve(section, best, max_margin.margin)
        yield reference, best


def _improve(
    section: Section, score: BoundaryScore, widest_margin: float
) -> tuple[Section, BoundaryScore]:
    """Descend, then search the plane that is reached for a peak that the descent did not see."""
    if score.point is None:
        return section, score
    probes = np.vstack([score.point, _likely_places(section.mixture(score.sigma))])
    for _ in range(_ROUNDS):
        plane, seen = LevenbergMarquardt(section, score.sigma, widest_margin, probes).descend()
        if not seen < score.log_score - LEAST_GAIN:
            break
        trial = Section.by_plane(section.examples, plane)
        trial_score = trial.score(score.sigma)
        if trial_score.log_score < score.log_score:
            section, score = trial, trial_score
        if trial_score.point is None or trial_score.log_score < seen + 10 * LEAST_GAIN:
            break
        probes = np.vstack([trial_score.point, probes])
    return section, score


def _likely_places(mixture: Mixture) -> Floats:
    """Distinct points near which the peaks should be, in the rows' columns."""
    # The heaviest rows include the support vectors, each of which has a peak at small σ.
    heaviest = mixture.space.pick(np.arange(min(len(mixture), 2 * mixture.space.width, _MOST_ROWS)))
    starts = np.vstack([starts_near(mixture, Screening(mixture).seeds()), heaviest])
    apart = distinct(mixture, starts, mixture.shares(starts)[0], len(starts), apart=0.4)
    return mixture.space.chart.to_columns(starts[apart])
