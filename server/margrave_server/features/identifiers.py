"""Columns that name the rows. In a table that is sorted by class, they give the label away."""

import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from margrave_server.features.blocks import Sample, evenly_spaced
from margrave_server.features.encoder import Training
from margrave_server.features.number_columns import counts_time
from margrave_server.features.reshape import with_nan
from margrave_server.features.table import NumberColumn
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.repeats import scrambled

# Identifiers may repeat a little, where a table has some rows twice.
UNIQUE_SHARE = 0.9
# Fewer whole numbers in a row are more likely an example or the levels of an experiment.
_LEAST_VALUES = 12
# In fewer rows, sorted numbers that never repeat come about by chance.
_LEAST_IRREGULAR = 36
# No table with one row for each age, year or size is this long.
_LONG_RUN = 200
# With several rows each, fewer sorted values may be ages or the steps of a grid.
_LEAST_ENTITIES = 100
# Rows are counted from one of these, or from the number after it.
_ORIGINS = (1000, 0)
# Measurements seldom keep five digits that hardly vary.
_LEAST_CODE = 10_000
# A long code is kept only on clear evidence that it is related to the classes.
_LABEL_LEVEL = 0.01
# A row is not copied more often than this, and this many columns tell copies from other rows.
_MOST_COPIES = 50
_COMPARED_COLUMNS = 16

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Some identifiers look like any skewed measurement. "Unnamed: 0" is an index that pandas saved.
_NAMES = re.compile(r"(.* )?id( .*)?|index|unnamed")


class Identifiers:
    """Judges a table's columns from left to right, counting each copied row once."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self.found: list[int] = []

    def observations(self, column: int, codes: NDArray[np.generic], distinct: int) -> Floats:
        """(n,) how many observations each row is, where a row's later copies are none.

        Equal rows are copies only if the other columns tell most of this one's values apart.
        Otherwise, as with a town and its region, rows are equal by nature.
        """
        counts = self._training.counts
        if counts.sum() == distinct or counts.sum() > _MOST_COPIES * distinct:
            return counts
        if not self.found and self._has_no_copies:
            return counts
        others = self._fingerprints.copy()
        for known in {column, *self.found} & set(self._compared):
            others -= self._hashes(known)
        if 2 * len(np.unique(others, return_index=True)[0]) < distinct:
            return counts
        firsts = np.unique(others + _hashed(codes, column), return_index=True)[1]
        return np.bincount(firsts, minlength=len(counts)).astype(np.float64)

    def are_numbers_identifiers(self, column: int, cells: Floats) -> bool:
        present = ~np.isnan(cells)
        values = np.unique(cells[present])
        if len(values) < _LEAST_VALUES or not np.array_equal(values, np.floor(values)):
            return False
        if max(-values[0], values[-1]) > 2**64:
            return False
        counts = self.observations(column, cells, len(values)) * present
        repeats = counts.sum() - len(values)
        unique = len(values) >= UNIQUE_SHARE * counts.sum()
        names = self._training.cells.table.names
        named = names and _NAMES.fullmatch(" ".join(_WORD.findall(names[column])).lower())
        moves = np.sign(np.diff(cells[counts > 0]))
        # Nine moves in ten go one way, which allows for a table that is sorted by class first.
        in_order = abs(moves.sum()) >= 0.8 * np.abs(moves).sum()
        few_each = counts.sum() <= _MOST_COPIES * len(values)
        if named and (unique or (in_order and few_each)):
            return True
        if _is_short_scale(values):
            return False

        leads = column == len(self.found)
        even = _is_even(values)
        narrow = even and values[0] >= _LEAST_CODE and values[-1] < 1.1 * values[0]
        if narrow and in_order:
            return True
        neighbours = np.count_nonzero(np.diff(values) == 1)
        # An unbroken count with a few rows for each value numbers patients or orders.
        unbroken = few_each and neighbours >= max(_LEAST_ENTITIES, UNIQUE_SHARE * len(values))
        if unbroken and even and (in_order or (leads and narrow and not counts_time(values))):
            return True
        # A measurement repeats a value about half as often as it takes two neighbouring ones.
        if not unique or 20 * repeats > neighbours:
            return False
        if in_order and even:
            return len(values) >= _LEAST_IRREGULAR or neighbours == len(values) - 1
        # Five digits in no order may be a spreadsheet's dates.
        code = even and values[0] >= 10 * _LEAST_CODE and values[-1] < 10 * values[0]
        dense = neighbours >= 2 * _LEAST_VALUES
        serial = len(values) >= _LEAST_IRREGULAR and (dense or (code and narrow))
        if serial and (in_order or leads or (narrow and not counts_time(values))):
            return True
        # Elsewhere they could be ranks or prices, which stay if they say anything of the classes.
        return (serial or code) and not self._training.is_related(
            self._training.quantile_bins(cells, 4), _LABEL_LEVEL
        )

    @cached_property
    def _compared(self) -> list[int]:
        width = self._training.cells.table.shape[1]
        columns: list[int] = evenly_spaced(width, _COMPARED_COLUMNS).tolist()
        return columns

    @cached_property
    def _fingerprints(self) -> NDArray[np.uint64]:
        return sum(map(self._hashes, self._compared[1:]), self._hashes(self._compared[0]))

    @cached_property
    def _has_no_copies(self) -> bool:
        """One sort for the table, which spares two for each column."""
        return bool(self._training.counts.max() == 1 and np.diff(np.sort(self._fingerprints)).all())

    def _hashes(self, position: int) -> NDArray[np.uint64]:
        column = self._training.cells.column(position)
        cells = with_nan(column) if isinstance(column, NumberColumn) else column.codes
        return _hashed(cells, position)


def could_be_identifiers(sample: Sample) -> Indices:
    """The columns of whole numbers that differ in every row, are in order, or are long codes."""
    varied = sample.is_whole & (sample.distinct >= _LEAST_VALUES) & (sample.occupied > 0.5)
    if not varied.any():
        return sample.where(varied)
    # A row's copies are equal but for their row numbers, so they have one weighted sum.
    numbering = varied & (sample.distinct == sample.present)
    with np.errstate(all="ignore"):
        terms = sample.cells * (np.log(np.arange(len(varied)) + np.pi) * ~numbering)[:, None]
        sums = np.sort(terms.sum(axis=0, where=terms == terms))
    rows = 1 + np.count_nonzero(sums[1:] > sums[:-1])
    unique = sample.distinct >= UNIQUE_SHARE * (rows - (len(sums) - sample.present))
    rises, falls = sample.moves
    in_order = np.abs(rises - falls) >= (rises + falls) / 2
    return sample.where(varied & (unique | in_order | (sample.ordered[:, 0] >= _LEAST_CODE)))


def _is_short_scale(values: Floats) -> bool:
    """Whether these are a few regular steps, such as ages or years, that do not count the rows."""
    steps = np.diff(values)
    if len(values) >= _LONG_RUN or values[0] >= _LEAST_CODE or np.median(steps) > steps.min():
        return False
    origin = next((origin for origin in _ORIGINS if origin <= values[0]), -np.inf)
    # Up to a third of the rows may have been split off, unless the run is unbroken.
    span = len(values) if steps.max() == 1 else 1.5 * len(values)
    return bool(values[-1] > origin + span)


def _is_even(values: Floats) -> bool:
    """Whether sorted values are spread evenly, by the Kolmogorov–Smirnov distance at about 2%."""
    shares = (values - values[0]) / (values[-1] - values[0])
    distance = np.abs(shares - np.linspace(0, 1, len(values))).max()
    return bool(distance <= max(0.1, 1.5 / np.sqrt(len(values))))


def _hashed(cells: NDArray[np.generic], column: int) -> NDArray[np.uint64]:
    """With an odd factor for each column, so that a row's hashes can be added up."""
    factor = scrambled(np.array([column + 1.0])) | np.uint64(1)
    return scrambled(cells.astype(np.float64)) * factor
