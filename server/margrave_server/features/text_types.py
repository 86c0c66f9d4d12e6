"""What a column of text holds, judged by its cells."""

import re
from collections import Counter
from collections.abc import Collection
from enum import IntEnum
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from margrave.spelling import fold
from margrave_server.features.rules import Rules, plain_number
from margrave_server.features.table import TextColumn
from margrave_server.learn.arrays import Indices

# With no more different cells than this, "1", "2", "3+" are levels and not a damaged measurement.
_MOST_LEVELS = 12
_LEAST_LEVEL_SHARE = 0.02
_SAMPLE = 250


class Form(IntEnum):
    """The form of one cell. A FORMATTED number has separators, a unit or a currency."""

    GAP = 0
    NUMBER = 1
    FORMATTED = 2
    DATE = 3
    DATE_LIKE = 4
    WORD = 5


_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(st|nd|rd|th|\.)?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?( ?([a-z]{1,4}|[-+][\d:]{2,5})){0,2}"
_CALENDAR = "|".join(
    [
        r"\d{4}[-/.] ?\d{1,2}[-/.] ?\d{1,2}\.?",
        r"\d{1,2}[-/.] ?\d{1,2}[-/.] ?(\d\d){1,2}",
        r"(19|20)\d\d[-/](0\d|1[012]|w\d\d)",
        r"\d{1,2}/(19|20)\d\d",
        r"\d{4}年\d{1,2}月(\d{1,2}日)?",
        r"\d{8}(?=t)t\d{4,6}z?",
        rf"(\d{{4}}|{_DAY})[-/ ]?{_MONTH}(,?[-/ ]?\d{{1,4}})?",
        rf"{_MONTH}[-/ ]({_DAY},?[-/ ])?({_DAY}|\d{{4}})",
    ]
)
_DATE_LIKE = re.compile(
    rf"([a-z]{{3,9}},? )?({_CALENDAR})([t ,]{{1,2}}{_CLOCK}( \d{{4}})?)?|{_CLOCK}"
)

_CURRENCY = r"([a-z]{0,2}[$¢-¥\u20a0-\u20bf]|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|rs\.?|kr\.?)"
_DIGITS = r"(\d{1,3}([,.'’ _]\d{2,3})+|\d*)[.,]?\d+(e[-+]?\d+)?"
_UNIT = r"(?!(st|nd|rd|th)$)[^\d\s().,-]{1,12}[23.]?( [a-z]{1,3})?"
_FORMATTED = re.compile(
    rf"[-+−(<>~≤≥=' ]{{0,3}}({_CURRENCY} ?)?[-+−(]?{_DIGITS}( ?{_UNIT}|,-)?[-)]?"
)
_ANY_NUMBER = re.compile(r"\d[\d.,]*")
_MEASURE = re.compile(r"\W{0,3}0 ?[^\d/-]")
_LONGEST_FORM = 60
_LEVEL = re.compile(r"[^\W\d_]|[+<>≤≥]")


def form_of(text: str, rules: Rules) -> Form:
    text = fold(text)
    if text in rules.gaps:
        return Form.GAP
    if text in ("true", "false") or plain_number(text.replace("−", "-")) is not None:
        return Form.NUMBER
    if rules.seconds(text) is not None:
        return Form.DATE
    if len(text) > _LONGEST_FORM:
        return Form.WORD
    if _DATE_LIKE.fullmatch(text):
        return Form.DATE_LIKE
    return Form.FORMATTED if _FORMATTED.fullmatch(text) else Form.WORD


def plainly_words(column: TextColumn, counted: Indices, rules: Rules) -> bool:
    """Whether samples of the rows and of the texts spare a long column its `Census`."""
    if len(column.texts) < 4 * _SAMPLE:
        return False
    codes, random = column.codes[counted], np.random.default_rng(0)
    codes = codes[codes >= 0]
    return len(codes) > 0 and all(
        np.mean([form_of(column.texts[code], rules) == Form.WORD for code in sample]) > 0.75
        for sample in (
            random.choice(pool, _SAMPLE) for pool in (codes, np.flatnonzero(np.bincount(codes)))
        )
    )


def is_measured(keys: Collection[str]) -> bool:
    """Whether categories are many numbers in one wording, such as "5 ft 10 in"."""
    wordings = [_ANY_NUMBER.sub("0", key[:_LONGEST_FORM]) for key in islice(keys, _SAMPLE)]
    if len(wordings) <= _MOST_LEVELS:
        return False
    wording, count = Counter(wordings).most_common(1)[0]
    return count >= 0.8 * len(wordings) and bool(_MEASURE.match(wording))


class Census:
    """The form and any value of each of a column's texts, and how many counted rows have it."""

    def __init__(self, column: TextColumn, counted: Indices, rules: Rules) -> None:
        self.texts = column.texts
        self.counts = np.bincount(column.codes[counted] + 1, minlength=len(self.texts) + 1)[1:]
        self.numbers = np.array([*map(plain_number, self.texts), None], np.float64)
        self.forms = np.full(len(self.texts), Form.NUMBER)
        for at in np.flatnonzero(np.isnan(self.numbers[:-1])).tolist():
            self.forms[at] = form_of(self.texts[at], rules)
            if self.forms[at] == Form.NUMBER:
                self.numbers[at] = rules.number(self.texts[at])
        self.present = (self.counts > 0) & (self.forms != Form.GAP)
        self.cells = int(self.counts[self.present].sum())

    def other_than(self, *forms: Form) -> NDArray[np.bool_]:
        """Which of the texts that are present have another form."""
        return np.asarray(self.present & ~np.isin(self.forms, forms))

    def only(self, form: Form) -> bool:
        return not self.other_than(form).any()

    def mostly(self, *forms: Form) -> bool:
        """In half the cells or more, or in most of many different texts."""
        others, distinct = self.other_than(*forms), self.present.sum()
        return bool(
            2 * self.counts[others].sum() <= self.cells
            or (distinct > _MOST_LEVELS and 2 * others.sum() < distinct)
        )

    def has_levels(self) -> bool:
        """Whether it has a few whole numbers and wordings, each wording too common for a slip."""
        if self.present.sum() > _MOST_LEVELS:
            return False
        worded = self.other_than(Form.NUMBER)
        return (
            self.counts[worded].min() >= max(2, _LEAST_LEVEL_SHARE * self.cells)
            and all(_LEVEL.search(self.texts[at]) for at in np.flatnonzero(worded))
            and not any(re.search(r"[.,]\d", self.texts[at]) for at in np.flatnonzero(self.present))
        )
