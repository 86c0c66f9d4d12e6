"""Whether a column of numbers counts time, or spans many orders of magnitude."""

import numpy as np

from margrave_server.features.blocks import Sample
from margrave_server.learn.arrays import Floats, Indices

_FIRST_YEAR, LAST_YEAR = 1900, 2100
# Years, alone or with more digits as in 20240131; a spreadsheet's days; Unix time in s and in ms.
_TIME_RANGES = np.array(
    [(_FIRST_YEAR * 100**pairs, LAST_YEAR * 100**pairs) for pairs in range(6)]
    + [(36_526, 51_136), (10**9, 22 * 10**8), (10**12, 22 * 10**11)]
)
# Standardising squeezes most of a column into a point if this share of its cells is this many times
# the median, as in a lognormal of sigma 1.4. An exponential has 1.6% there.
_TAIL_SHARE, _SKEW = 0.1, 6
# Fewer values are levels, such as doses, and have no percentiles to speak of.
_LEAST_SKEWED_VALUES = 30


def time_columns(sample: Sample) -> Indices:
    """The columns whose values are like years, days or Unix times."""
    large = np.flatnonzero(sample.quantile(0.5) >= _FIRST_YEAR)
    return sample.columns[[at for at in large.tolist() if counts_time(sample.ordered[at])]]


def counts_time(ordered: Floats) -> bool:
    """Whether nine of these sorted numbers in ten lie where one way of counting time does."""
    values = ordered[~np.isnan(ordered)]
    inside = np.diff(values.searchsorted(_TIME_RANGES))[:, 0]
    if inside.max() < 0.9 * len(values):
        return False
    # A measurement with a large offset has fractions too, but as a time it would span very little.
    start = _TIME_RANGES[inside.argmax(), 0]
    is_wide = values[-1] > values[0] + (1 if start == _FIRST_YEAR else 1000)
    return bool(is_wide or (start < 10**9 and np.array_equal(values, np.floor(values))))


def rising_columns(sample: Sample) -> Indices:
    """The columns of whole numbers that count up along the table, as a log's days do."""
    rises, falls = sample.moves
    is_full = (sample.present == sample.cells.shape[1]) & (sample.occupied > 0.5)
    return sample.where(sample.is_whole & is_full & (rises > 1) & (falls == 0))


def could_be_skewed(sample: Sample) -> Indices:
    """The varied columns, not mostly zero, that pass a loose form of the test in `log_knee`."""
    lower, median, upper = (np.abs(sample.quantile(share)) for share in (0.25, 0.5, 0.75))
    tail = np.maximum(np.abs(sample.quantile(0.05)), np.abs(sample.quantile(0.95)))
    usual = lower / 3 + median / 3 + upper / 3
    varied = sample.distinct >= _LEAST_SKEWED_VALUES
    return sample.where(varied & (sample.occupied > 0.5) & (tail / _SKEW > 0.7 * usual))


def log_knee(cells: Floats, counts: Floats) -> float:
    """The size from which a skewed column is read as a logarithm, or zero if it is not skewed.

    It is a power of ten, which gives away no training cell.
    """
    kept = np.isfinite(cells) & (cells != 0)
    sizes, places = np.unique(np.abs(cells[kept]), return_inverse=True)
    shares = np.bincount(places, counts[kept]) / counts[kept].sum()
    low, median = sizes[shares.cumsum().searchsorted([0.05, 0.5])]
    tail = shares[sizes / _SKEW >= median]
    # The tail's commonest value may be a placeholder.
    is_skewed = tail.sum() - tail.max(initial=0) >= _TAIL_SHARE
    return float(10 ** np.floor(np.log10(low))) if is_skewed else 0.0
