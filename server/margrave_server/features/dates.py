"""A column of dates: its own value, and its place in the day, the week and the year."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np

from margrave.errors import InvalidInput
from margrave.results.model import Feature
from margrave.spelling import fold
from margrave.wording import listed
from margrave_server.features.blocks import NumberBlocks
from margrave_server.features.date_formats import ORDERS, Order, parse_dates
from margrave_server.features.encoder import Cells, Encoder, Training, are_significant
from margrave_server.features.faults import column_name, marked_cells, place
from margrave_server.features.number_formats import NumberFormat
from margrave_server.features.numbers import Numbers
from margrave_server.features.output import Output
from margrave_server.features.reshape import with_nan
from margrave_server.features.rules import Rules
from margrave_server.features.table import NumberColumn
from margrave_server.learn.arrays import Floats, Indices

Part: TypeAlias = Literal["hour", "weekday", "month"]

_DAY = 86_400
# How many values each calendar part has, and the days that the dates must span to cover it.
PERIODS: dict[Part, int] = {"hour": 24, "weekday": 7, "month": 12}
_LEAST_DAYS: dict[Part, float] = {"hour": 0.9, "weekday": 13, "month": 330}
# Each part is a sine and a cosine of these multiples of its angle. The second tells the two rush
# hours from noon.
HARMONICS = (1, 2)
# Each date has four tests, so each is stricter than the usual 5%.
_PART_LEVEL = 0.01
# The test of a trend. Fewer rows than two for each block cannot show that there is none.
_BLOCKS = 10
# A part or a trend must lower the Brier score by this share, or it is not worth its noise.
_LEAST_GAIN = 0.01
# On the sides of a split it must do far more, since a passing spell can fill a side.
_LEAST_SPLIT_GAIN = 0.1
# The overall class shares count as this many rows in each value's own.
_PRIOR_ROWS = 5
# Over a longer span, later rows add little to the range, and the dates are likely attributes.
_LONG_DAYS = 3650
# Calendar parts of times beyond the year 9999 mean nothing, and would overflow.
_LATEST = 2.6e11


@dataclass(frozen=True, eq=False)
class Dates(Encoder):
    """Writes the value, the missing-value indicator and the calendar parts, where it has them.

    Attributes:
        seconds: Prepares the value and the indicator. Its format has the column's placeholders.
        order: How 01/02/03 is read. Empty if training had no such dates.
    """

    seconds: Numbers
    order: Order = ""
    has_value: bool = True
    parts: tuple[Part, ...] = ()

    def __post_init__(self) -> None:
        if self.seconds.scaling.width != 1:
            raise ValueError("the scaling does not match the column")

    @classmethod
    def of(cls, column: int, order: Order = "", placeholders: tuple[str, ...] = ()) -> "Dates":
        form = NumberFormat(placeholders=placeholders, is_time=True)
        return cls(Numbers.of(np.array([column]), form), order)

    def spans(self) -> list[tuple[int, int]]:
        return self.seconds.spans()

    @cached_property
    def column(self) -> int:
        return int(self.columns[0])

    @property
    def width(self) -> int:
        return self.seconds.width - (not self.has_value) + 2 * len(HARMONICS) * len(self.parts)

    def units(self, step: float) -> tuple[Floats, Floats]:
        return self.seconds.units(step) if self.has_value else (np.empty(0), np.empty(0))

    def describe(self, names: tuple[str, ...] | None) -> Iterator[tuple[int, Feature]]:
        absence = ["absence"] * len(self.seconds.indicated)
        used = [*["value"] * self.has_value, *self.parts, *absence]
        reason = f"uses its {listed(used)}" if used else "unrelated to the labels"
        yield self.column, Feature(column_name(names, self.column), "date", reason=reason)

    def fit(self, training: Training) -> Self:
        times = training.times[self.column] = self.read(training.cells)
        seconds, moments = self.seconds.fit_to(NumberBlocks([times]), training)
        if not training.scale:
            return replace(self, seconds=seconds, has_value=True, parts=())
        times = np.where(seconds.scaling.is_missing(times, 0), np.nan, times)
        days = moments.high[0] / _DAY - moments.low[0] / _DAY
        parts = tuple(
            part for part in PERIODS if days >= _LEAST_DAYS[part] and _recurs(part, times, training)
        )
        needed = self.column in training.measured or bool(days > _LONG_DAYS)
        has_value = needed or _has_trend(times, training)
        training.occupied += 2 * len(HARMONICS) * len(parts) - (not has_value)
        return replace(self, seconds=seconds, has_value=has_value, parts=parts)

    def rescale(self, training: Training) -> Self:
        seconds = self.seconds.fit_to(NumberBlocks([self.read(training.cells)]), training)[0]
        return replace(self, seconds=replace(seconds, indicated=self.seconds.indicated))

    def unclipped(self) -> Self:
        return replace(self, seconds=self.seconds.unclipped())

    def transform(self, cells: Cells, out: Output) -> None:
        numbers, out_of_range = NumberBlocks([self.read(cells)]), out.out_of_range
        for rows, block in numbers.blocks():
            own = self.seconds.prepare(block, numbers, cells, out)[:, 1 - self.has_value :]
            times = np.where(self.seconds.scaling.is_missing(block, 0), np.nan, block)[:, 0]
            waves = [WAVES[part][_calendar_part(part, times)] for part in self.parts]
            out.put_block(rows, np.hstack([own, *waves]))
        if not self.has_value:
            out.out_of_range = out_of_range

    def read(self, cells: Cells) -> Floats:
        """Seconds since 1970, with NaN for a missing value."""
        column, rules = cells.column(self.column), cells.rules
        if isinstance(column, NumberColumn):
            seconds = np.asarray(with_nan(column), np.float64)
            if not column.is_time and len(rows := np.flatnonzero(~np.isnan(seconds))):
                raise self._not_dates(cells, rows, "a plain number")
        else:
            values = _in_order(column.parsed(parse_dates), self.order)
            bad = np.isnan(values)
            for at in np.flatnonzero(bad).tolist():
                text = fold(column.texts[at])
                bad[at] = not (rules.is_missing(text) or text in self.seconds.format.placeholders)
            if bad.any() and len((marked := marked_cells(column, bad))[0]):
                raise self._not_dates(cells, *marked)
            seconds = np.append(values, np.nan)[column.codes]
        if rules.missing_values:
            return np.where(np.isin(seconds, self.declared_missing(rules)), np.nan, seconds)
        return seconds

    def declared_missing(self, rules: Rules) -> Floats:
        """The dates among the caller's missing values, in seconds."""
        seconds = _in_order(parse_dates(rules.missing_values), self.order)
        return seconds[~np.isnan(seconds)]

    def _not_dates(self, cells: Cells, rows: Indices, what: str) -> InvalidInput:
        return InvalidInput(
            f"the model reads dates here, and cannot read {what}; write them like 2024-01-31 or "
            "2024-01-31T12:00:00Z",
            code="bad_date",
            **place(cells.table, cells.position(self.column), rows),
        )


def _in_order(seconds: Floats, order: str) -> Floats:
    """Without an order, only the dates that mean the same day with the day or the month first."""
    if order:
        return seconds[:, ORDERS.index(order)]
    return np.where(seconds[:, 1] == seconds[:, 2], seconds[:, 1], np.nan)


def _calendar_part(part: Part, seconds: Floats) -> Indices:
    """From 0 for midnight UTC, Thursday and January, with -1 for NaN."""
    known = np.abs(seconds) < _LATEST
    whole = np.floor(np.where(known, seconds, 0)).astype(np.int64)
    if part == "month":
        count = whole.astype("M8[s]").astype("M8[M]").astype(np.int64)
    else:
        count = whole // (3600 if part == "hour" else _DAY)
    return np.where(known, count % PERIODS[part], -1)


def _waves(period: int) -> Floats:
    """(period + 1, 2 × harmonics) the prepared cells of each value, and zeros for a missing one."""
    angles = 2 * np.pi * np.outer(np.arange(period), HARMONICS) / period
    return np.pad(np.hstack([np.sin(angles), np.cos(angles)]), ((0, 1), (0, 0)))


WAVES = {part: _waves(period) for part, period in PERIODS.items()}


def _has_trend(seconds: Floats, training: Training) -> bool:
    """Whether a block of time foretells the next one's classes better than all earlier blocks do.

    A lasting change passes, in one direction of time or the other. Noise and passing spells fail,
    and a model that learnt them would treat every later row like its last few days.
    """
    if training.counts.sum() < 2 * _BLOCKS:
        return True
    return _is_useful(training, training.quantile_bins(seconds, _BLOCKS), _BLOCKS, 1, _trend_gain)


def _trend_gain(table: Floats) -> float:
    table = table[table.any(axis=1)]
    if len(table) == 2:
        return 1.0
    return max(
        _gain(blocks[:-1], blocks.cumsum(axis=0)[:-1], blocks[1:])
        for blocks in (table, table[::-1])
    )


def _recurs(part: Part, seconds: Floats, training: Training) -> bool:
    """Whether the part's effect on odd days or weeks foretells that on even ones, and the reverse.

    A significance test alone would take one stormy Wednesday for an effect of Wednesdays.
    """
    values = _calendar_part(part, seconds)
    is_odd = np.nan_to_num(seconds) // (_DAY if part == "hour" else 7 * _DAY) % 2
    bins = np.where(values < 0, -1, 2 * values + is_odd)
    return _is_useful(training, bins, PERIODS[part], 2, _recurring_gain)


def _recurring_gain(table: Floats) -> float:
    prior = np.tile(table.sum(axis=0) / table.sum(), (len(table), 1))
    return _gain(table[np.arange(len(table)) ^ 1] + _PRIOR_ROWS * prior, prior, table)


def _is_useful(
    training: Training, bins: Indices, values: int, bins_each: int, gain: Callable[[Floats], float]
) -> bool:
    """Whether the values are significant and gain enough, overall or on both sides of a split."""
    for split, least_gain in (False, _LEAST_GAIN), (True, _LEAST_SPLIT_GAIN):
        tables = training.tabulate(bins, values * bins_each, split=split)
        by_value = tables.reshape(-1, values, bins_each, tables.shape[2]).sum(axis=2)
        useful = are_significant(by_value, _PART_LEVEL)
        useful[useful] = [gain(table) > least_gain for table in tables[useful]]
        if useful.reshape(-1, 1 + split).all(axis=1).any():
            return True
    return False


def _gain(guides: Floats, baseline: Floats, counts: Floats) -> float:
    """The share of the baseline's Brier score that the guides save."""
    error = _brier(baseline, counts)
    return 1 - _brier(guides, counts) / error if error > 0 else 0.0


def _brier(guides: Floats, counts: Floats) -> float:
    """The squared error of each row of class counts, when foretold by the shares in its guide."""
    shares = guides / guides.sum(axis=1, keepdims=True)
    return float((counts * (1 - 2 * shares + (shares**2).sum(axis=1, keepdims=True))).sum())
