"""The rules that hold for every column: what is missing, and which spellings are one value."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from margrave.spelling import GAP_TEXTS, fold
from margrave_server.features.reshape import as_typed

TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_WHOLE = re.compile(r"([-+]?\d{1,400})(\.0*)?")
# With three digits after it, a comma could mark thousands.
_COMMA_NUMBER = re.compile(r"[-+]?\d+,(\d\d?|\d{4,})")


@dataclass(frozen=True)
class Rules:
    """A model stores its rules, so that a later release reads its input as the fit did.

    Attributes:
        missing_values: The caller's spellings of a missing value, as they were given.
        usual_missing: The spellings that every model takes for one.
        refuses_missing: A missing value is an error.
    """

    missing_values: tuple[str, ...] = ()
    usual_missing: tuple[str, ...] = tuple(sorted(GAP_TEXTS))
    refuses_missing: bool = False

    def also_missing(self, values: tuple[str, ...]) -> "Rules":
        return replace(self, missing_values=self.missing_values + values) if values else self

    @cached_property
    def missing_texts(self) -> frozenset[str]:
        """As `fold` leaves them."""
        return frozenset([*self.usual_missing, *map(fold, self.missing_values)])

    @cached_property
    def missing_numbers(self) -> frozenset[float]:
        """Each also as a float32 holds it."""
        values = (value_of(fold(text), truths=False) for text in self.missing_values)
        numbers = [
            value for value in values if value is not None and abs(value) <= sys.float_info.max
        ]
        with np.errstate(over="ignore"):
            singles = np.array(numbers, np.float64).astype(np.float32)
        return frozenset([*numbers, *singles[np.isfinite(singles)].tolist()])

    @cached_property
    def _missing_keys(self) -> frozenset[str]:
        return frozenset(map(category_key, self.missing_values))

    def declares_missing(self, key: str) -> bool:
        """Whether `missing_values` has this category or label, by its spelling or its value."""
        return bool(self.missing_values) and (
            key in self._missing_keys or value_of(key, truths=False) in self.missing_numbers
        )

    def is_missing(self, key: str) -> bool:
        return key in self.missing_texts or self.declares_missing(key)


def plain_number(text: str) -> float | None:
    try:
        # Python alone reads 1_2 as twelve.
        return None if "_" in text else float(text)
    except ValueError:
        return None


def value_of(key: str, *, truths: bool = True) -> float | None:
    """The number or truth value that a category or label spells. Long whole numbers stay exact."""
    if _COMMA_NUMBER.fullmatch(key):
        key = key.replace(",", ".")
    if whole := _WHOLE.fullmatch(key):
        return int(whole[1])
    number = plain_number(key.replace("−", "-"))
    if number is None or number != number:
        return TRUTHS.get(key) if truths else None
    return as_typed(number)


def category_key(text: str) -> str:
    """The same for "Male " and "male", and for "7.0" and "7". "07" stays another category."""
    key = fold(text)
    return whole[1] if "." in key and (whole := _WHOLE.fullmatch(key)) else key


def category_keys(texts: Sequence[str]) -> list[str]:
    return list(map(category_key, texts))
