"""The stored preparation."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Literal

import numpy as np

from margrave_server.features.categories import Categories
from margrave_server.features.dates import Dates
from margrave_server.features.inference import LeftOut
from margrave_server.features.number_formats import NumberFormat
from margrave_server.features.numbers import Numbers
from margrave_server.features.preparation import Preparation
from margrave_server.features.rules import Rules
from margrave_server.features.scaling import Scaling
from margrave_server.features.text import Text
from margrave_server.service.model_file import notices
from margrave_server.service.model_file.codecs import Many, OneOf, Record
from margrave_server.service.model_file.container import Tree

_TEXTS = tuple[str, ...]
_SCALING = Record(Scaling, width=int, listed=np.ndarray, figures=np.ndarray, usual_spread=float)

_FORMAT = Record(
    NumberFormat,
    decimal=Literal["point", "comma", ""],
    unit=str,
    placeholders=_TEXTS,
    is_time=bool,
    knee=float,
)
_NUMBERS = Record(Numbers, runs=np.ndarray, format=_FORMAT, scaling=_SCALING, indicated=np.ndarray)

_ENCODER = OneOf(
    numbers=_NUMBERS,
    dates=Record(
        Dates,
        seconds=_NUMBERS,
        order=Literal["ymd", "dmy", "mdy", ""],
        has_value=bool,
        parts=tuple[Literal["hour", "weekday", "month"], ...],
    ),
    categories=Record(
        Categories, column=int, declared=bool, keys=_TEXTS, rare=np.ndarray, null=int
    ),
    text=Record(Text, column=int, words=_TEXTS, weights=np.ndarray),
)

PREPARATION = Record(
    Preparation,
    columns=int,
    names=_TEXTS | None,
    rules=Record(Rules, missing_values=_TEXTS, usual_missing=_TEXTS, refuses_missing=bool),
    encoders=Many(_ENCODER),
    left_out=Many(Record(LeftOut, column=int, reason=str)),
    sparse=bool,
    precomputed=bool,
    step=float,
    warnings=notices.NOTICES,
)


def from_format_1(preparation: Tree, info: Tree) -> Tree:
    """`info` is format 1's too, and has the command line's `--gap` among its notes."""
    schema = preparation["schema"]
    categories = [
        {"type": "categories", **part, "declared": False, "null": -1}
        for part in schema["categories"]
    ]
    return {
        "columns": schema["columns"],
        "names": schema["names"],
        "rules": {
            "missing_values": _noted_gaps(info["notes"]),
            "usual_missing": schema["rules"]["gaps"],
            "refuses_missing": preparation["missing"] == "error",
        },
        "encoders": [*_numbers_and_dates(schema, preparation["scaling"]), *categories],
        "left_out": schema["left_out"],
        "sparse": preparation["sparse"],
        "precomputed": preparation["precomputed"],
        "step": preparation["indicator"],
        "warnings": notices.from_format_1(preparation["warnings"]),
    }


def _noted_gaps(notes: Tree) -> list[str]:
    # Any caller could write notes, so one in another form counts as absent.
    with suppress(KeyError, ValueError):
        if isinstance(gaps := json.loads(notes["gaps"]), list):
            return list(map(str, gaps))
    return []


def _numbers_and_dates(schema: Tree, scaling: Tree) -> Iterator[Tree]:
    """Format 1 scaled them together, in the input's order, with no limits or indicators."""
    others = sorted(part["column"] for part in (*schema["categories"], *schema["left_out"]))
    plain = {"decimal": "", "unit": "", "placeholders": (), "is_time": False, "knee": 0.0}
    done = 0

    def next_numbers(runs: list[tuple[int, int]]) -> Tree:
        nonlocal done
        first, width = done, sum(stop - start for start, stop in runs)
        done += width
        own = (first <= scaling["listed"]) & (scaling["listed"] < done)
        limits = np.array([[-np.inf], [np.inf], [np.nan]]).repeat(own.sum(), axis=1)
        figures = np.vstack([scaling["figures"][:, own], limits])
        share = {"width": width, "listed": scaling["listed"][own] - first, "figures": figures}
        return {
            "runs": np.array(runs, np.int64),
            "format": plain,
            "scaling": scaling | share,
            "indicated": np.empty(0, np.int64),
        }

    for before, date in pairwise([-1, *sorted(schema["dates"]), schema["columns"]]):
        stops = [before, *(at for at in others if before < at < date), date]
        if runs := [(start + 1, stop) for start, stop in pairwise(stops) if start + 1 < stop]:
            yield {"type": "numbers", **next_numbers(runs)}
        if date < schema["columns"]:
            seconds = next_numbers([(date, date + 1)])
            yield {"type": "dates", "seconds": seconds, "order": "", "has_value": True, "parts": ()}
