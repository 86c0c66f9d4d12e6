"""The search for a mixture's highest peak."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter, itemgetter

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.boundary.bounds import Crowding, upper_bound
from margrave_server.learn.boundary.climb import climb, distinct, spaced
from margrave_server.learn.boundary.mixture import Mixture
from margrave_server.learn.boundary.projections import EPSILON

# In units of σ: a mixture wider than the first loses digits to inner products, and Gaussians
# further apart than the second add less than exp(−72) of their height to each other's peaks.
_WIDE, _APART = 300.0, 24.0
_SEEDS, _MOST_SEEDS = 32, 512
_CANDIDATES = 256
# Starts are thinned as they climb, but never while one step of them all is cheaper than this.
_CHEAP_CELLS = 2**14
_MOST_CELLS, _MOST_WORK = 2**21, 2**30


@dataclass(frozen=True, eq=False)
class Peak:
    """The largest log |f| that was found, where that is, and what it is proven not to pass."""

    value: float
    point: Floats | None
    bound: float


def highest_peak(mixture: Mixture) -> Peak:
    """The mixture's rows are in falling order of absolute weight."""
    best, bound = Peak(-math.inf, None, -math.inf), -math.inf
    heights = abs(mixture.weights)
    pending = [(mixture.mass, np.arange(len(mixture)))]
    while pending:
        mass, rows = pending.pop()
        if math.log(mass) <= best.value:
            continue
        cluster = mixture if len(rows) == len(mixture) else mixture.take(rows)
        if parts := [rows[part] for part in _separate(cluster)]:
            pending += sorted(((heights[part].sum(), part) for part in parts), key=itemgetter(0))
            continue
        peak = _cluster_peak(cluster)
        best, bound = max(best, peak, key=attrgetter("value")), max(bound, peak.bound)
    # Pruned rows and far clusters together add less than this share of the mass.
    bound = math.log(math.exp(bound) + 4 * EPSILON * mixture.mass)
    return Peak(best.value, best.point, max(bound, best.value))


def _cluster_peak(mixture: Mixture) -> Peak:
    space = mixture.projections
    if len(mixture) == 1:
        point, value, bound = space.pick(np.arange(1))[0], math.log(mixture.mass), mixture.mass
    else:
        crowding = Crowding.of(mixture, _sample_size(mixture))
        points, values = _local_peaks(mixture, crowding)
        point, value = points[0], min(float(values[0]), math.log(mixture.mass))
        bound = upper_bound(mixture, crowding, math.exp(value))
    return Peak(value, space.chart.to_columns(point) if space.chart else None, math.log(bound))


def likely_places(mixture: Mixture) -> Floats:
    """(s, d) distinct points near which the peaks should be, in the rows' columns."""
    assert mixture.projections.chart
    starts = _starts(mixture, _seeds(mixture, Crowding.of(mixture, _sample_size(mixture))))
    apart = distinct(mixture, starts, mixture.evaluate(starts)[0], len(starts), apart=0.4)
    return mixture.projections.chart.to_columns(starts[apart])


def _local_peaks(mixture: Mixture, crowding: Crowding) -> tuple[Floats, Floats]:
    """Distinct peaks and log |f| there, the highest first."""
    points, values = _climb_from(mixture, _seeds(mixture, crowding))
    if len(mixture) > _SEEDS and values[0] < math.log(abs(mixture.weights[0]) / 4):
        # The rows nearly cancel, so the heights at them say little about where the peaks are.
        more = _climb_from(mixture, _sample(mixture, _affordable(mixture, _MOST_SEEDS)))
        points, values = np.vstack([points, more[0]]), np.append(values, more[1])
    order = distinct(mixture, points, values, len(points))
    return points[order], values[order]


def _climb_from(mixture: Mixture, seeds: Indices) -> tuple[Floats, Floats]:
    points = _starts(mixture, seeds)
    for steps in (1, 3):
        points, values = climb(mixture, points, steps=steps)
        most = max(len(points) // 4, _CHEAP_CELLS // len(mixture), 2)
        points = points[distinct(mixture, points, values, most)]
    return climb(mixture, points)


def _separate(mixture: Mixture) -> Iterator[Indices]:
    """The parts of a wide mixture, cut at the gaps along its longest direction, if it has any."""
    space, sigma = mixture.projections, mixture.sigma
    if len(mixture) == 1 or space.norms.max() <= (_WIDE * sigma) ** 2:
        return
    first = np.zeros(1, np.int64)
    furthest = space.squared_distances(first, np.arange(len(mixture))).argmax(axis=1)
    direction = space.pick(furthest) - space.pick(first)
    along = space.inner(direction)[0] / (space.lengths(direction)[0] or 1.0)
    order = np.argsort(along)
    cuts = np.flatnonzero(np.diff(along[order]) > _APART * sigma + math.sqrt(space.rounding))
    if len(cuts):
        yield from map(np.sort, np.split(order, cuts + 1))


def _sample_size(mixture: Mixture) -> int:
    """How many rows each row is paired with. It is bounded, so that time is linear in the rows."""
    return min(max(len(mixture) // 16, 2048), 8192)


def _affordable(mixture: Mixture, seeds: int) -> int:
    space = mixture.projections
    cells = max(space.width, len(mixture))
    return max(min(seeds, _MOST_WORK // space.cost, _MOST_CELLS // cells), 4)


def _sample(mixture: Mixture, size: int) -> Indices:
    """About `size` rows, evenly spaced by weight. A peak draws them in proportion to its height."""
    if len(mixture) <= size:
        return np.arange(len(mixture))
    totals = abs(mixture.weights).cumsum()
    return np.unique(np.searchsorted(totals, (np.arange(size) + 0.5) * totals[-1] / size))


def _seeds(mixture: Mixture, crowding: Crowding) -> Indices:
    """Rows to start near: the most promising of those that lie apart, then any."""
    space, everything = mixture.projections, np.arange(len(mixture))
    count = _affordable(mixture, _SEEDS)
    if len(mixture) <= count:
        return everything
    crowded = np.argsort(-crowding.sums, kind="stable")[:_CANDIDATES]
    sample = np.union1d(_sample(mixture, _sample_size(mixture)), crowded)
    heights = abs(space.gaussian_sums(sample, everything, mixture.weights, mixture.sigma))
    seeds = []
    for ranked in (sample[np.argsort(-heights, kind="stable")[:_CANDIDATES]], crowded):
        close = space.squared_distances(ranked, ranked) < mixture.sigma**2
        seeds.append(ranked[spaced(close, count // 2)])
    promising = np.union1d(*seeds)
    return np.union1d(promising, _sample(mixture, count - len(promising)))


def _starts(mixture: Mixture, seeds: Indices) -> Floats:
    """Four points for each seed.

    A peak can be at a row, amid rows of one class that are too far apart to draw a climb from any
    of them, or about σ to either side of rows that almost cancel.
    """
    space, sigma = mixture.projections, mixture.sigma
    nearness = space.squared_distances(seeds, np.arange(len(mixture)))
    nearness = np.exp(nearness / (-4 * sigma**2)) * abs(mixture.weights)
    alike = nearness * (np.sign(mixture.counts[seeds, None]) == np.sign(mixture.counts))
    unlike = nearness - alike
    rows = space.pick(seeds)
    amid = space.combine(alike / alike.sum(axis=1, keepdims=True))
    away = unlike.sum(axis=1, keepdims=True) * rows - space.combine(unlike)
    lengths = space.lengths(away)
    opposed = np.flatnonzero(lengths > 0)
    sideways = sigma * (away[opposed] / lengths[opposed, None])
    return np.concatenate([rows, amid, rows[opposed] + sideways, rows[opposed] - sideways])
