"""Columns that number the rows, told from measurements that happen to be consecutive."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

_LEAST_ROWS = 12
# In fewer rows, different numbers that nearly fill their range come about by chance.
_LEAST_SPLIT_ROWS = 36
# No table with one row for each age, year or size is this long.
_LONG_RUN = 200
# Rows are counted from one of these, or from the number after it.
_STARTS = (*(10**power for power in range(9, 2, -1)), 0)

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#")
_IDENTIFYING = re.compile(r"#|u?id|idx|index|key|no|nr|record|row|rowid|rownum|serial|unnamed")
_MEASURING = re.compile(
    r"(age|count|date|day|depth|distance|dose|grade|height|hour|length|level|minute|month"
    r"|percentile|price|rank|ranking|rating|score|size|temperature|time|week|weight|year)s?"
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


def numbers_the_rows(values: NDArray[Any], name: str) -> bool:
    """The name decides if it can. Otherwise a short run must start where row numbers do."""
    rows, values = len(values), values.astype(np.float64)
    if not could_count(values[:, None], rows)[0]:
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    if any(map(_IDENTIFYING.fullmatch, words)):
        return True
    if any(map(_MEASURING.fullmatch, words)):
        return False
    if rows >= _LONG_RUN:
        return True
    start = next((start for start in _STARTS if start <= values.min()), -np.inf)
    if rows < _LEAST_SPLIT_ROWS:
        # In any other order, these are as likely to be ranks.
        return bool(values[0] <= start + 1 and (values[1:] > values[:-1]).all())
    # An unbroken run has lost no rows to a split, so it has its first number too.
    unbroken = values.max() - values.min() == rows - 1
    return bool(values.max() <= start + 1 + (rows - 1 if unbroken else _widest_span(rows)))


def _widest_span(rows: int) -> float:
    return rows - 1 if rows < _LEAST_SPLIT_ROWS else 1.5 * rows
