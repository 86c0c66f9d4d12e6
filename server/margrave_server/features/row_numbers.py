"""Columns that number the rows, told from measurements that happen to be consecutive."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Identifiers may repeat a little, where a table has some rows twice.
UNIQUE_SHARE = 0.9
_LEAST_ROWS = 12
# In fewer rows, different numbers that nearly fill their range come about by chance.
_LEAST_SPLIT_ROWS = 36
# No table with one row for each age, year or size is this long.
_LONG_RUN = 200
# Rows are counted from one of these, or from the number after it.
_STARTS = (*(10**power for power in range(9, 2, -1)), 0)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#")
# Such a name means identifiers, however far apart. "Unnamed: 0" is an index that pandas saved.
_IDENTIFIER = re.compile(r"(.* )?(u|row)?id|id .*|idx|index|row|unnamed")
_COUNTING = re.compile(r"#|u?id|idx|index|key|no|nr|record|row|rownum|seq|serial|unnamed")
_MEASURING = re.compile(
    r"(age|amount|angle|cost|count|date|day|depth|distance|dose|duration|frequency|grade|height"
    r"|hour|humidity|income|length|level|load|mass|minute|month|percent|percentile|pressure|price"
    r"|quantity|rank|ranking|rate|rating|score|second|size|speed|temp|temperature|time|value"
    r"|voltage|volume|week|weight|width|year)s?|[ckm]m|[km]g|ml|ms|k?hz|pct|ppm|rpm"
)


def could_count(head: NDArray[Any], rows: int) -> Any:
    """Which columns are different whole numbers, close enough together to number the rows.

    Row numbers may have been shuffled, and a third of them split off.
    """
    if rows < _LEAST_ROWS:
        return np.zeros(head.shape[1], np.bool_)
    ordered = np.sort(head.astype(np.float64), axis=0)
    return (
        (ordered[-1] <= ordered[0] + _widest_span(rows))
        & (ordered[1:] > ordered[:-1]).all(axis=0)
        & (ordered == np.floor(ordered)).all(axis=0)
    )


def names_identifiers(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(" ".join(_words(name))))


def are_unique(values: NDArray[Any]) -> bool:
    """Whether these are whole numbers that differ in nearly every row."""
    return bool(
        len(values) >= _LEAST_ROWS
        and (values == np.floor(values)).all()
        and len(np.unique(values)) >= UNIQUE_SHARE * len(values)
    )


def numbers_the_rows(values: NDArray[Any], name: str, *, leading: bool) -> bool:
    """The name decides if it can. Otherwise a short run must start where row numbers do.

    A `leading` column has no feature to its left.
    """
    rows, values = len(values), values.astype(np.float64)
    if not could_count(values[:, None], rows)[0]:
        return False
    if any(map(_COUNTING.fullmatch, _words(name))):
        return True
    if any(map(_MEASURING.fullmatch, _words(name))):
        return False
    # Out of order, they are ranks, unless they stand where a shuffled table has its row numbers.
    if not ((values[1:] > values[:-1]).all() or (leading and rows >= _LEAST_SPLIT_ROWS)):
        return False
    if rows >= _LONG_RUN:
        return True
    start = next((start for start in _STARTS if start <= values.min()), -np.inf)
    # An unbroken run has lost no rows to a split, so it has its first number too.
    unbroken = values.max() - values.min() == rows - 1
    return bool(values.max() <= start + 1 + (rows - 1 if unbroken else _widest_span(rows)))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _widest_span(rows: int) -> float:
    return rows - 1 if rows < _LEAST_SPLIT_ROWS else 1.5 * rows
