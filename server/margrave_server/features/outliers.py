"""The values that would flatten their column if they took part in its scaling.

The rules look at distinct values, so a placeholder is one value however many rows have it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from margrave_server.features.blocks import NumberBlocks, Sample
from margrave_server.features.encoder import Training
from margrave_server.features.moments import Moments
from margrave_server.learn.arrays import Floats, Indices

# A value is an outlier beyond an empty stretch this many times the range of the others: a single
# such cell in 100 doubles the standard deviation. The range of a few levels is less telling, and
# the wider stretch spares doses such as 1, 10 and 100.
_STRETCH, _LEVELS_STRETCH, _FEW_LEVELS = 3, 10, 12
# Or this many times the range from the 5th to the 95th percentile beyond the latter.
_FENCE = 10
# Fewer cells than this do not show what is usual.
_LEAST_INLIERS = 10
# Rarer columns are words or pixels, whose scaling is bounded anyway.
_LEAST_OCCUPIED = 0.05


@dataclass(frozen=True, eq=False)
class Outliers:
    """Of one column.

    Attributes:
        inliers: The cells, with NaN for each outlier and placeholder.
        placeholder: An outlying value that is so common that it stands for a missing one, or NaN.
        below, above: The rows of the other outliers.
    """

    column: int
    inliers: Floats
    placeholder: float
    below: Indices
    above: Indices


def find_outliers(
    numbers: NumberBlocks, moments: Moments, training: Training
) -> Iterator[Outliers]:
    # A logarithm that is computed elsewhere, as in ONNX, need not equal a placeholder to the bit.
    placeholders = not (training.cells.rules.refuses_missing or numbers.knee)
    for column in _suspects(numbers.sample, moments).tolist():
        cells = numbers.column(column)
        distinct = np.unique(cells[np.isfinite(cells)])
        low, high = _inlier_range(distinct)
        if moments.occupied[column] < 0.5:
            # Where zero is the usual value, it is meant.
            low, high = min(low, 0), max(high, 0)
        outside = (cells < low) | (cells > high)
        if not outside.any():
            continue
        inliers, counts = np.where(outside, np.nan, cells), training.counts
        if counts[np.abs(inliers) > 0].sum() < _LEAST_INLIERS:
            continue
        values, places = np.unique(cells[outside], return_inverse=True)
        totals = np.bincount(places, counts[outside])
        # Among a handful of levels, a far one is as likely to be meant as the others.
        common = totals.max() >= max(3, 0.01 * counts.sum()) and len(distinct) > 5
        placeholder = float(values[totals.argmax()]) if common and placeholders else np.nan
        others = cells != placeholder
        below, above = (
            np.flatnonzero(others & (cells < low)),
            np.flatnonzero(others & (cells > high)),
        )
        yield Outliers(column, inliers, placeholder, below, above)


def _suspects(sample: Sample, moments: Moments) -> Indices:
    """A loose test on the sample and the extremes. Halves keep every difference finite."""
    columns, ordered = sample.columns, sample.ordered / 2
    low, high = moments.low[columns] / 2, moments.high[columns] / 2
    ends = np.array([ordered[:, 0] - low, high - sample.quantile(1) / 2])
    steps = np.fmax.reduce(ordered[:, 1:] - ordered[:, :-1], axis=1, initial=0)
    widest = np.fmax(steps, ends.max(axis=0))
    # Even with an outlier on each side, the wider stretch is 3/7 of the whole range.
    has_stretch = widest > 0.4 * (high - low)
    each, tail = np.arange(len(columns)), sample.distinct // 20
    lopsided = (
        ordered[each, sample.present - 1 - tail] - ordered[each, tail] < (high - low) / _FENCE
    )
    has_middle = sample.distinct + (ends > 0).sum(axis=0) > 2
    varied = has_middle & (moments.occupied[columns] >= _LEAST_OCCUPIED)
    return sample.where(varied & (has_stretch | lopsided))


def _inlier_range(distinct: Floats) -> tuple[float, float]:
    # A second pass finds the outliers that larger ones hid.
    for _ in range(2):
        if len(distinct) <= 2:
            break
        low, high = -_greatest_inlier(-distinct[::-1]), _greatest_inlier(distinct)
        if (inside := (low <= distinct) & (distinct <= high)).all():
            break
        distinct = distinct[inside]
    return distinct[0], distinct[-1]


def _greatest_inlier(distinct: Floats) -> float:
    """Up to a tenth of the distinct values may be outliers at each end, or three of a few."""
    count = len(distinct)
    most = max(1, min(max(3, count // 10), (count - 1) // 3))
    last = np.arange(count - 1 - most, count - 1)
    # The lowest values may be outliers too.
    first = np.minimum(most, (last + 1) // 4)
    stretch = np.where(last + 1 < _FEW_LEVELS, _LEVELS_STRETCH, _STRETCH)
    halves = distinct / 2
    apart = (halves[last + 1] - halves[last]) / stretch > halves[last] - halves[first]
    greatest = distinct[last[apart.argmax()]] if apart.any() else distinct[-1]
    lower, upper = float(distinct[count // 20]), float(distinct[-1 - count // 20])
    return min(float(greatest), upper + _FENCE * (upper - lower))
