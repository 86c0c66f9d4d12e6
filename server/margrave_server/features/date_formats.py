"""Dates as people write them, in seconds since 1970. A time without a zone is UTC."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from margrave.spelling import fold
from margrave_server.features.number_formats import Mask, clock_seconds
from margrave_server.features.shapes import LONGEST, common_shapes
from margrave_server.learn.arrays import Floats

Order: TypeAlias = Literal["ymd", "dmy", "mdy", ""]

ORDERS: tuple[Order, ...] = ("ymd", "dmy", "mdy")
# A year of two digits lies in the hundred years from this one, which suits births and logs alike.
_FIRST_YEAR = 1940

_NO_DATE = (math.nan,) * len(ORDERS)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: str(number)
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_CLOCK = re.compile(
    r"[ t:](\d{1,2}):([0-5]\d)(?::(\d\d(?:\.\d+)?))?(?: ?([ap])\.?m\.?)?"
    r"(?: ?(?:z|utc|[a-z]{2,3}t))?(?: ?([-+])(\d\d):?(\d\d)?)?"
)
_WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)")
_FIELD = re.compile(r"\d+|[a-z]+")
_SEPARATORS = " ,./-年月日"


def parse_dates(texts: Sequence[str]) -> Floats:
    """(texts, orders) what each text is under each of the ORDERS, or NaN."""
    seconds = np.empty((len(texts), len(ORDERS)))
    pending = np.ones(len(texts), np.bool_)
    for shape, places, cells in common_shapes(texts):
        if not (shape.isascii() and (clock := _CLOCK.search(shape.lower()))):
            continue
        # With the clock's digits taken out as numbers, only a few distinct days are left to parse.
        time = np.zeros(len(places))
        for group, unit, bound in ((1, 3600, 24), (2, 60, 60), (3, 1, 60))[bool(clock[4]) :]:
            digits = [at for at in range(*clock.span(group)) if shape[at] != "."]
            whole = (cells[:, digits] - ord("0")) @ 10.0 ** np.arange(len(digits))[::-1]
            value = whole / 10.0 ** max(len(digits) - 2, 0)
            time += np.where(value < bound, unit * value, np.nan)
            cells[:, digits] = ord("0")
        days = cells.view(f"S{len(shape)}").ravel().tolist()
        numbers = {day: at for at, day in enumerate(dict.fromkeys(days))}
        starts = np.array([_parse(day.decode()) for day in numbers])
        seconds[places] = starts[list(map(numbers.__getitem__, days))] + time[:, None]
        pending[places] = np.isnan(time)
    for at in np.flatnonzero(pending).tolist():
        seconds[at] = _parse(texts[at])
    return seconds


def settle_order(seconds: Floats, used: Mask) -> Order | None:
    """The order that reads most of the used texts, or None if another reads them differently."""
    seconds = seconds[used]
    read = (~np.isnan(seconds)).sum(axis=0)
    best = [at for at in range(len(ORDERS)) if read[at] == read.max()]
    # 13/01/14 may start with its day or its year. Days taken for years scatter over decades.
    spans = {at: np.nanmax(seconds[:, at]) - np.nanmin(seconds[:, at]) for at in best}
    if 0 in best and len(best) > 1:
        others = min(spans[at] for at in best[1:])
        best = [0] if 2 * spans[0] < others else best[1:]
    differ = not np.array_equal(seconds[:, best[0]], seconds[:, best[-1]], equal_nan=True)
    return None if differ else ORDERS[best[0]]


def _parse(text: str) -> Sequence[float]:
    text = text.strip()
    if text[4:5] == text[7:8] == "-":
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
            return (moment.replace(tzinfo=moment.tzinfo or UTC).timestamp(),) * len(ORDERS)
    if len(text) > LONGEST:
        return _NO_DATE
    text = fold(text)
    if not (clock := _CLOCK.search(text)):
        return _midnights(text)
    hours, minutes, seconds, half, sign, zone_hours, zone_minutes = clock.groups()
    time = clock_seconds(hours, minutes, seconds, half)
    if sign:
        time -= int(sign + "1") * clock_seconds(zone_hours, zone_minutes or "0", None, None)
    return [midnight + time for midnight in _midnights(text.replace(clock[0], " "))]


@lru_cache(maxsize=4096)
def _midnights(text: str) -> tuple[float, ...]:
    """The start of a day, or of a month, under each order."""
    text = _WEEKDAY_OR_ORDINAL.sub("", text)
    fields = _FIELD.findall(text)
    named = [at for at, field in enumerate(fields) if not field.isdigit()]
    numbers = [_MONTH_NUMBERS.get(field, field) for field in fields]
    if _FIELD.sub("", text).strip(_SEPARATORS) or len(named) > 1:
        return _NO_DATE
    if len(fields) == 2 and (named == [0] or 4 in map(len, numbers)):
        month, year = numbers if named == [0] else sorted(numbers, key=len)
        # Few codes of the form 2024-03 have such a year.
        plausible = named or year[:2] in ("19", "20")
        return (_midnight(year, month, "1"),) * len(ORDERS) if plausible else _NO_DATE
    if len(fields) != 3:
        return _NO_DATE
    first, second, third = numbers
    ymd, dmy = _midnight(first, second, third), _midnight(third, second, first)
    mdy = _midnight(third, first, second)
    if len(first) == 4:
        return ymd, ymd, ymd
    if named == [0]:
        return mdy, mdy, mdy
    return (dmy if math.isnan(ymd) else ymd, dmy, dmy) if named else (ymd, dmy, mdy)


def _midnight(year: str, month: str, day: str) -> float:
    if len(year) in (2, 4) and len(month) <= 2 >= len(day):
        with suppress(ValueError):
            full = int(year) if len(year) == 4 else _FIRST_YEAR + (int(year) - _FIRST_YEAR) % 100
            return datetime(full, int(month), int(day), tzinfo=UTC).timestamp()
    return math.nan
