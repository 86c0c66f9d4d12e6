"""Whether a column that came as text holds numbers or dates, and how they are written."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from margrave.spelling import fold
from margrave_server.features.blocks import evenly_spaced
from margrave_server.features.date_formats import ORDERS, Order, parse_dates, settle_order
from margrave_server.features.encoder import Training, chi_squared
from margrave_server.features.number_formats import (
    DURATION,
    MONEY,
    PERCENT,
    Mask,
    NumberFormat,
    Numerals,
)
from margrave_server.features.table import TextColumn
from margrave_server.learn.arrays import Floats

# With no more different values than this, "1", "2", "3+" are levels and not a measurement.
_MOST_LEVELS = 12
# Cells that cannot be read are typos up to this share, and beyond it the column is not numbers.
_TYPO_SHARE = 0.05
# A word that this many cells have is meant, as "unknown" is. More such words are categories.
_LEAST_PLACEHOLDER_CELLS, _MOST_PLACEHOLDERS = 3, 3
# Enough to tell whether a third or a half of the texts are of some kind.
_SAMPLE_TEXTS = 200
# Leading zeros, or more digits than a double holds.
_CODE = re.compile(r"\s*(0\d+|\d{17,})\s*")
# Such as V10 among diagnoses like 250.3. A letter o or l in front may be a mistyped digit.
_LETTERED_CODE = re.compile(r"(?![ol]\d)[a-z]{1,3}-?\d[\d.]*")
_MISTYPED = re.compile(r"[-+]?(?=.*\d)[\d.,_ ol]+|#+")
_WORDED = re.compile(r"[^\W\d_]|[+<>≤≥]")


class WrittenNumbers(NamedTuple):
    """`typos` marks the texts that can be read neither as numbers nor as missing."""

    format: NumberFormat
    typos: Mask


class WrittenDates(NamedTuple):
    """`order` is None if the cells do not settle it, and empty if it makes no difference."""

    order: Order | None
    placeholders: tuple[str, ...] = ()


def sample_texts(column: TextColumn, training: Training) -> list[str]:
    """Some of the texts in use that are not missing, which spares a long column being parsed."""
    used = np.flatnonzero(column.totals())
    texts = (column.texts[at] for at in used[evenly_spaced(len(used), _SAMPLE_TEXTS)].tolist())
    return [text for text in texts if not training.cells.rules.is_missing(fold(text))]


def look_like_numbers(column: TextColumn, training: Training) -> bool:
    """Whether at least a third of the texts are numbers in some form."""
    sample = Numerals(sample_texts(column, training))
    return bool(3 * np.isnan(np.fmax(sample.point, sample.comma)).sum() <= 2 * len(sample.texts))


def as_numbers(column: TextColumn, training: Training, *, declared: bool) -> WrittenNumbers | None:
    """None if the column is not numbers, unless it is declared to be."""
    if not (declared or look_like_numbers(column, training)):
        return None
    numerals, totals = column.parsed(Numerals), column.totals(training.counts)
    used = (totals > 0) & ~numerals.missing(training.cells.rules)
    points, commas = numerals.evidence(used)
    values = numerals.comma if commas > points else numerals.point
    readable = used & ~np.isnan(values)
    unit = _unit(numerals, readable, totals)
    # Only a currency may be left off some cells. Beside 12% or 5 kg, a bare 12 is unclear.
    bare = (numerals.units == "") & ((unit == MONEY) | (values == 0))
    readable &= (numerals.units == unit) | bare
    unread = used & ~readable
    worded = unread & (totals >= _LEAST_PLACEHOLDER_CELLS) & numerals.words(_WORDED.search)
    if declared or worded.sum() > _MOST_PLACEHOLDERS:
        worded[:] = False
    placeholders = tuple(sorted({fold(column.texts[at]) for at in np.flatnonzero(worded)}))
    numbers = WrittenNumbers(NumberFormat("", unit, placeholders), unread & ~worded)
    if declared:
        return numbers

    texts = [column.texts[at] for at in np.flatnonzero(readable).tolist()]
    whole = unit not in (MONEY, PERCENT) and np.array_equal(
        values[readable], values[readable].round()
    )
    if whole and not unit and any(map(_CODE.fullmatch, texts)):
        return None
    if whole and len(texts) <= _MOST_LEVELS and (worded.any() or _are_levels(unit, texts)):
        return None
    if not unread.any():
        return numbers
    if totals[unread & numerals.words(_LETTERED_CODE.fullmatch)].sum() >= _LEAST_PLACEHOLDER_CELLS:
        return None
    typos = totals[numbers.typos].sum()
    if typos > max(1, _TYPO_SHARE * totals[used].sum()) or totals[readable].sum() <= typos:
        return None
    # Whole numbers beside words may be codes, whose order means nothing.
    mistyped = (numbers.typos & numerals.words(_MISTYPED.fullmatch)).any()
    cells = np.append(np.where(readable, values, np.nan), np.nan)[column.codes]
    return numbers if unit or not whole or mistyped or _order_matters(cells, training) else None


def _unit(numerals: Numerals, readable: Mask, totals: Floats) -> str:
    """The commonest unit. A currency counts even where most cells leave it off."""
    written = np.flatnonzero(readable & (numerals.units != ""))
    if not len(written):
        return ""
    unit: str = Counter(numerals.units[written].tolist()).most_common(1)[0][0]
    return unit if unit == MONEY or 2 * totals[written].sum() > totals[readable].sum() else ""


def _are_levels(unit: str, texts: list[str]) -> bool:
    """Whether a few values are names, such as "36 months" or "3D", and not a timedelta's text."""
    return bool(unit) and not (unit == DURATION and any(re.search(":|day", t) for t in texts))


def _order_matters(cells: Floats, training: Training) -> bool:
    """Whether the lower and upper halves differ in class far more than single values do."""
    halves, freedom = chi_squared(training.contingency(training.quantile_bins(cells, 2)))
    each = np.where(np.isnan(cells), -1, np.unique(cells, return_inverse=True)[1])
    singles, all_freedom = chi_squared(training.contingency(each))
    rest = (singles - halves) / max(all_freedom - freedom, 1)
    # An F ratio of 10 has a chance of about 1 in 500.
    return bool(halves > 10 * max(freedom, 1) * max(rest, 1))


def as_dates(column: TextColumn, training: Training, order: str) -> WrittenDates | None:
    """None if the column is not dates. `order` is the caller's, for cells that leave it open."""
    sample = parse_dates(sample_texts(column, training))
    if 2 * np.isnan(sample).all(axis=1).sum() >= len(sample):
        return None
    seconds, used = column.parsed(parse_dates), column.totals() > 0
    settled = settle_order(seconds, used)
    read = (~np.isnan(seconds[used])).sum(axis=0)
    for candidate, count in zip(ORDERS, read, strict=True):
        if candidate == order and count == read.max():
            settled = candidate
    if settled is None:
        return WrittenDates(None)
    chosen = seconds[:, ORDERS.index(settled)]
    unread = np.flatnonzero(used & np.isnan(chosen))
    if not np.isnan(seconds[unread]).all():
        # Some cells have the day first and others the month.
        return WrittenDates(None)
    others = {fold(column.texts[at]) for at in unread.tolist()}
    placeholders = tuple(
        sorted(text for text in others if not training.cells.rules.is_missing(text))
    )
    if len(placeholders) > _MOST_LEVELS:
        return None
    matters = order or not np.array_equal(seconds[used, 1], seconds[used, 2], equal_nan=True)
    year_first = not np.array_equal(chosen[used], seconds[used, 1], equal_nan=True)
    return WrittenDates(settled if matters or year_first else "", placeholders)
