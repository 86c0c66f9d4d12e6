"""Numbers as people write them: with separators, a currency or a unit, or as a duration."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from margrave.spelling import fold
from margrave_server.features.rules import TRUTHS, Rules, plain_number
from margrave_server.features.shapes import LONGEST, common_shapes
from margrave_server.learn.arrays import Floats

Mark: TypeAlias = Literal["point", "comma", ""]
Mask: TypeAlias = NDArray[np.bool_]

# The units that are not words. A percentage is read as a fraction, and a duration in seconds.
MONEY, PERCENT, DURATION = "$", "%", ":"

_CURRENCY = (
    r"[a-z]{0,2}[$¢-¥\u20a0-\u20bf円元원฿]|r[sp]\.?(?= )|rs\."
    r"|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|brl|mxn|zar|sgd|hkd|aed"
)
_POWERS = {"%": "e-2", "k": "e3", "m": "e6", "b": "e9", "bn": "e9"}
# A single letter straight after the digits makes a code, and "st" or "th" a rank.
_UNIT = r"(?: |(?=\D\D))(?!(?:st|nd|rd|th)$)(?P<word>(?:[^\W\d_]|[°/]){1,12}[23]?)"
_AMOUNT = re.compile(
    rf"(?P<debit>\()?(?P<sign>[-+])? ?(?:(?P<before>{_CURRENCY}) ?(?P<inner_sign>-)?)?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?)"
    r"(?(before)(?P<times>k|m|bn?)?)"
    rf"(?: ?(?P<percent>%)| ?(?P<after>{_CURRENCY})|{_UNIT})?(?(debit)\))"
)


def _digits(point: str, thousands: str) -> re.Pattern[str]:
    # Indian grouping has pairs of digits above the first three.
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{2,3}})*[{thousands}' ]\d{{3}}"
    return re.compile(rf"(?:{grouped}|\d*)(?:[{point}]\d+)?(?:e[-+]?\d+)?")


_WITH_POINT, _WITH_COMMA = _digits(".", ","), _digits(",", ".")
_FROM_POINT, _FROM_COMMA = str.maketrans("", "", ",' "), str.maketrans(",", ".", ".' ")

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}
_TERM = re.compile(
    r"(-?\d+(?:\.\d+)?)(?: ?(w(?:eeks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|min(?:ute)?s?"
    r"|s(?:ec(?:ond)?s?)?)|(m))(?![a-su-z])[ ,t]*"
)
_DURATION = re.compile(
    rf"(?:pt?)?(?P<terms>(?:{_TERM.pattern})*)"
    r"(?:(?P<sign>[-+])?(?P<h>\d+):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?)?"
)


@dataclass(frozen=True)
class NumberFormat:
    """How a column's numbers were written in training, and how they are read.

    Attributes:
        decimal: The mark that settles cells such as 2.500. Empty if training showed none.
        unit: What stood beside the digits. Later cells may have it or not.
        placeholders: Folded texts that stand for a missing value in this column alone.
        is_time: They count time, as years do, so later ones are kept within the training range.
        knee: Unless it is zero, they are read as sign(x) log(1 + |x| / knee).
    """

    decimal: Mark = ""
    unit: str = ""
    placeholders: tuple[str, ...] = ()
    is_time: bool = False
    knee: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.knee < math.inf:
            raise ValueError("the knee is out of range")


class Numerals:
    """What each of a column's texts is worth under either decimal mark; NaN if it is no number."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.point, self.comma = np.empty((2, len(texts)))
        self.units = np.full(len(texts), "", object)
        pending = np.ones(len(texts), np.bool_)
        for shape, places, cells in common_shapes(texts):
            point, comma, unit = parse(shape)
            digits = [at for at, byte in enumerate(shape.encode()) if byte in b"01"]
            ones = int("0" + re.sub("[^01]", "", shape))
            # Without letters, which could be an exponent, a shape only moves the decimal point.
            is_decimal = shape.lower() == shape.upper() and unit in ("", MONEY, PERCENT)
            is_decimal &= not any(char.isnumeric() for char in shape if not char.isascii())
            if is_decimal and ones:
                shifted = {
                    value: _shifted(cells[:, digits], value / ones) for value in {point, comma}
                }
                self.point[places], self.comma[places] = shifted[point], shifted[comma]
                self.units[places] = unit
                pending[places] = math.isnan(point) and math.isnan(comma)
        self._words: dict[int, str] = {}
        for at in np.flatnonzero(pending).tolist():
            point, comma, self.units[at] = parse(texts[at])
            self.point[at], self.comma[at] = point, comma
            if math.isnan(point) and math.isnan(comma):
                self._words[at] = fold(texts[at])

    def evidence(self, used: Mask) -> tuple[int, int]:
        """How many texts are numbers only with a decimal point, and how many only with a comma."""
        point, comma = ~np.isnan(self.point[used]), ~np.isnan(self.comma[used])
        return int((point & ~comma).sum()), int((comma & ~point).sum())

    def ambiguous(self) -> Mask:
        """The texts like 1.234 and 1,234, which are two different numbers."""
        return (self.point < self.comma) | (self.point > self.comma)

    def ambiguous_commas(self) -> Mask:
        """Those of them with a comma. Money has no third decimal, so its commas group digits."""
        return np.asarray((np.abs(self.point) > np.abs(self.comma)) & (self.units != MONEY))

    def words(self, test: Callable[[str], object]) -> Mask:
        """The texts that are no numbers, and whose folded form passes the test."""
        marked = np.zeros(len(self.texts), np.bool_)
        marked[[at for at, text in self._words.items() if test(text)]] = True
        return marked

    def missing(self, rules: Rules) -> Mask:
        missing = self.words(rules.missing_texts.__contains__)
        for point, comma, unit in map(parse, rules.missing_values):
            missing |= (self.units == unit) & ((self.point == point) | (self.comma == comma))
        return missing

    def values(self, form: NumberFormat, mark: Mark, rules: Rules) -> tuple[Floats, Mask]:
        """Each text's value, with NaN if it is missing, and which texts cannot be read."""
        first, second = (self.comma, self.point) if mark == "comma" else (self.point, self.comma)
        values = np.where(np.isnan(first), second, first)
        for at, text in self._words.items():
            values[at] = TRUTHS.get(text, math.nan)
        # A timedelta travels as a plain number of seconds, and a workbook's money as a number.
        units = {"", form.unit} if form.unit else {"", MONEY, DURATION}
        bad = np.isnan(values)
        for unit in set(self.units.tolist()) - units:
            bad |= self.units == unit
        missing = self.missing(rules) | self.words(form.placeholders.__contains__)
        values[missing] = math.nan
        return values, bad & ~missing


def _shifted(digits: NDArray[np.uint8], factor: float) -> Floats:
    """Each row of digits times a signed power of ten, rounded as Python's float would round it."""
    if math.isnan(factor):
        return np.full(len(digits), math.nan)
    texts = np.ascontiguousarray(digits).view(f"S{digits.shape[1]}")[:, 0].tolist()
    power = b"e%d" % round(math.log10(abs(factor)))
    return np.copysign([float(text + power) for text in texts], factor)


def parse(text: str) -> tuple[float, float, str]:
    """A text's value with a decimal point, that with a decimal comma, and its unit."""
    plain = plain_number(text)
    if plain is not None and text.rstrip()[-4:-3] != ".":
        return plain, math.nan if "." in text else plain, ""
    text = fold(text)
    if text in ("true", "false"):
        return TRUTHS[text], TRUTHS[text], ""
    if len(text) > LONGEST:
        return math.nan, math.nan, ""
    text = text.replace("−", "-").replace("’", "'")
    found = _AMOUNT.fullmatch(text)
    if (found is None or found["word"]) and (seconds := _duration(text)) is not None:
        return seconds, seconds, DURATION
    if found is None:
        return math.nan if plain is None else plain, math.nan, ""
    digits = found["digits"]
    sign = "-" if found["debit"] or found["inner_sign"] or found["sign"] == "-" else ""
    power = _POWERS.get(found["percent"] or found["times"], "")
    point, comma = (
        plain_number(sign + digits.translate(marks) + power) if pattern.fullmatch(digits) else None
        for pattern, marks in ((_WITH_POINT, _FROM_POINT), (_WITH_COMMA, _FROM_COMMA))
    )
    unit = MONEY if found["before"] or found["after"] else found["percent"] or found["word"] or ""
    return math.nan if point is None else point, math.nan if comma is None else comma, unit


def _duration(text: str) -> float | None:
    """Such as "2 days 03:00:00", "1h 30m", "PT90M", or the time of day "4:05 pm"."""
    found = _DURATION.fullmatch(text)
    if not found or not (found["terms"] or found["h"]):
        return None
    terms = _TERM.findall(found["terms"])
    seconds = sum(float(count) * _SECONDS[(unit or minute)[0]] for count, unit, minute in terms)
    if not found["h"]:
        return seconds
    clock = clock_seconds(found["h"], found["m"], found["s"], found["half"])
    return seconds + (-clock if found["sign"] == "-" else clock)


def clock_seconds(hours: str, minutes: str, seconds: str | None, half: str | None) -> float:
    """`half` is the first letter of am or pm."""
    hour = int(hours) % 12 + 12 * (half == "p") if half else int(hours)
    return 3600 * hour + 60 * int(minutes) + float(seconds or 0)
