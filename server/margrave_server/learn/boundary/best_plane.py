"""The separating hyperplane with the least boundary score at a given σ."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from margrave.errors import NotSeparable
from margrave.results.boundary import BoundaryScore, Hyperplane
from margrave_server.learn.arrays import Floats
from margrave_server.learn.boundary.score import Section
from margrave_server.learn.boundary.search import peak_locations
from margrave_server.learn.boundary.tilts import Tilts
from margrave_server.learn.contract import Examples
from margrave_server.learn.max_margin.linear_solver import solve_pairs

_ROUNDS = 8
_NEAR_ROWS = 96
_MOST_ADDED_SIGMAS = 16
# A gain in the log score that is not worth another round.
_LEAST_GAIN = 1e-4
# Planes keep this share of the largest margin from every row, so they separate after rounding.
_CLEARANCE = 1e-4


def max_margin_section(examples: Examples) -> Section:
    try:
        (solution,) = solve_pairs(examples, np.full(len(examples), math.inf), None)
    except NotSeparable as error:
        raise NotSeparable(
            f"best_hyperplane needs classes that a hyperplane separates, but their convex hulls "
            f"meet (among the rows {', '.join(map(str, error.rows[:8]))}); leave it off, or pass a "
            "soft-margin model as a hyperplane to score",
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

    The problem is not convex. It is solved downhill of the max-margin plane and of the best plane
    at the σ before.
    """
    earlier = max_margin
    for sigma in sigmas:
        reference = max_margin.score(sigma)
        results = [_descend(max_margin, reference, max_margin.margin)]
        if earlier is not max_margin:
            results.append(_descend(earlier, earlier.score(sigma), max_margin.margin))
        earlier, best = min(results, key=lambda result: result[1].log_score)
        yield reference, best


def _descend(
    section: Section, score: BoundaryScore, widest_margin: float
) -> tuple[Section, BoundaryScore]:
    """An exchange method: lower the known peaks, then look for one that has risen above them."""
    if score.point is None:
        return section, score
    peaks = peak_locations(section.mixture(score.sigma))
    guards = np.argsort(abs(section.heights))[:_NEAR_ROWS]
    # Moving the plane by this much changes the log score by about 1.
    unit = min(score.sigma**2 / widest_margin, widest_margin)
    clearance = _CLEARANCE * widest_margin
    for _ in range(_ROUNDS):
        tilts = Tilts(section, score.sigma, peaks, guards, unit=unit, clearance=clearance)
        plane, moved_peaks, promised = tilts.lowest()
        if not promised < score.log_score - _LEAST_GAIN:
            break
        trial = Section.by_plane(section.examples, plane)
        clearances = trial.heights * np.sign(section.heights)
        if clearances.min() < clearance / 2:
            guards = np.union1d(guards, np.argsort(clearances)[:_NEAR_ROWS])
            continue
        trial_score = trial.score(score.sigma)
        if trial_score.log_score < score.log_score:
            section, score, peaks = trial, trial_score, moved_peaks
        if trial_score.point is None or trial_score.log_score < promised + _LEAST_GAIN:
            break
        peaks = np.vstack([peaks, trial_score.point])
    return section, score
