"""What a text stands for: a gap, a number, a date or a category."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from margrave.spelling import DECIMAL_COMMA, GAP_TEXTS, fold

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_WHOLE = re.compile(r"([-+]?\d{1,400})(\.0*)?")
_COMMA_NUMBER = re.compile(rf"[-+]?\d+{DECIMAL_COMMA}")


@dataclass(frozen=True)
class Rules:
    """A model stores its rules, so that a later release reads its input as the fit did."""

    gaps: tuple[str, ...] = tuple(sorted(GAP_TEXTS))
    trues: tuple[str, ...] = ("true", "yes")
    falses: tuple[str, ...] = ("false", "no")
    folding: Literal["nfkc-case-spaces"] = "nfkc-case-spaces"
    dates: Literal["iso-8601-utc-seconds"] = "iso-8601-utc-seconds"

    @cached_property
    def _words(self) -> dict[str, float]:
        return (
            dict.fromkeys(self.gaps, math.nan)
            | dict.fromkeys(self.trues, 1.0)
            | dict.fromkeys(self.falses, 0.0)
        )

    def number(self, text: str) -> float | None:
        """NaN for a gap, 1 and 0 for truth values, and None for anything else but a number."""
        if (value := plain_number(text)) is not None:
            return value
        text = fold(text)
        return self._words[text] if text in self._words else plain_number(text.replace("−", "-"))

    def seconds(self, text: str) -> float | None:
        """NaN for a gap, and None for anything else but an ISO date. The default zone is UTC."""
        text = text.strip()
        if not _ISO_DATE.match(text):
            return math.nan if fold(text) in self.gaps else None
        try:
            moment = datetime.fromisoformat(text.upper().removesuffix(" UTC"))
        except ValueError:
            return None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    def value(self, key: str) -> float | None:
        """The number or truth value that a category spells. Long whole numbers stay exact."""
        if _COMMA_NUMBER.fullmatch(key):
            key = key.replace(",", ".")
        number = int(whole[1]) if (whole := _WHOLE.fullmatch(key)) else self.number(key)
        return number if number == number else None


def plain_number(text: str) -> float | None:
    try:
        # Python alone reads 1_2 as twelve.
        return None if "_" in text else float(text)
    except ValueError:
        return None


def category_key(text: str) -> str:
    """The same for "Male " and "male", and for "7.0" and "7". "07" stays another category."""
    key = fold(text)
    return whole[1] if "." in key and (whole := _WHOLE.fullmatch(key)) else key
