"""Sends text that is plainly numbers as numbers, which makes a large prediction four times quicker.

This only compresses. A column stays text wherever the server could read it in another way.
"""

import re
from collections.abc import Collection, Iterable
from itertools import compress
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from margrave.files.reading import Reading
from margrave.files.source import Source
from margrave.spelling import GAP_TEXTS, fold

Mask: TypeAlias = NDArray[np.bool_]

# A number that one decimal mark reads as a fraction, and the other as thousands.
_AMBIGUOUS = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
# The same within other text, as in $1.234.
_GROUPED = re.compile(r"[0-9][.,][0-9]{3}(?![0-9.,])")
# Leading zeros, or more digits than a double holds.
_CODE = r"^\s*[-+]?(0[0-9]|[0-9]{16,}\s*$)"
# Enough rows to settle most columns without a pass over all their cells.
_FIRST_ROWS = 50


def decimal_setting(source: Source, reading: Reading) -> str | None:
    """Semicolons are the sign of a locale with decimal commas, so 1.234 is then in doubt."""
    return reading.decimal or ("either" if source.delimiter == ";" else None)


def packed(
    cells: pl.DataFrame,
    names: Iterable[str],
    source: Source,
    reading: Reading,
    *,
    for_training: bool,
) -> dict[str, pl.Series]:
    """Every column, with a named one as numbers where that cannot change the table's meaning.

    Args:
        for_training: A fit must see leading zeros and decimal commas, to type the column by them.
    """
    columns = cells.to_dict()
    blanks = GAP_TEXTS.union(map(fold, reading.gap))
    names = [name for name in names if cells.height and columns[name].dtype == pl.String]
    if names and for_training:
        first = _Text([columns[name].head(_FIRST_ROWS) for name in names], blanks)
        names = list(compress(names, ~(first.has_words | first.commas.any(axis=1))))
    if not names:
        return columns

    text = _Text([columns[name] for name in names], blanks)
    points, commas = text.numbers_with("."), text.commas
    has_points, has_commas = np.any(points, axis=1), np.any(commas, axis=1)
    ambiguous = text.are_all_ambiguous(commas if source.points_are_decimal else commas | points)
    stays_text = text.has_words | ambiguous | (has_points & has_commas)
    if for_training:
        stays_text |= has_commas | text.numbers_with(_CODE, literal=False).any(axis=1)
    elif not reading.decimal and (ambiguous.any() or any(map(_GROUPED.search, text.words))):
        # The server settles such cells by the other columns' marks. If they agree, one shows it.
        marked = np.flatnonzero((has_points | has_commas) & ~stays_text)
        agree = has_points[marked].all() or has_commas[marked].all()
        stays_text[marked[:1] if agree else marked] = True
    stays_text |= np.isnan(text.values).all(axis=1)
    for at in np.flatnonzero(~stays_text):
        columns[names[at]] = pl.Series(names[at], text.values[at])
    return columns


class _Text:
    """Columns of text end to end, since a call for each would be slow on a wide table.

    Attributes:
        values: (columns, rows) each cell as a number, with any comma read as a decimal mark. NaN
            is a missing value, and infinity is any other text.
        commas: (columns, rows) the numbers that have a comma.
        words: The distinct texts that are neither numbers nor missing.
    """

    def __init__(self, columns: list[pl.Series], blanks: Collection[str]) -> None:
        self._cells = cells = pl.concat(columns)
        numbers = cells.cast(pl.Float64, strict=False)
        # Most cells are read by now, and only the rest need the slower steps.
        rest = (numbers.is_null() & cells.is_not_null()).arg_true()
        unread = cells.gather(rest)
        tidied = unread.str.strip_chars().str.replace(",", ".", literal=True)
        retried = tidied.cast(pl.Float64, strict=False).set(tidied.str.ends_with("."), None)
        self.words = [
            text for text in unread.filter(retried.is_null()).unique() if fold(text) not in blanks
        ]

        self.values = numbers.to_numpy(writable=True).reshape(len(columns), -1)
        self.values.put(rest, np.where(unread.is_in(self.words), np.inf, retried))
        self.commas = np.zeros(self.values.shape, np.bool_)
        self.commas.put(rest, unread.str.contains(",", literal=True) & retried.is_not_null())
        self.has_words = np.isinf(self.values).any(axis=1)

    def numbers_with(self, pattern: str, *, literal: bool = True) -> Mask:
        """(columns, rows) the numbers whose text holds the pattern."""
        found = self._cells.str.contains(pattern, literal=literal).fill_null(False).to_numpy()
        return np.asarray(found.reshape(self.values.shape) & np.isfinite(self.values))

    def are_all_ambiguous(self, marked: Mask) -> Mask:
        """(columns,) whether some cells have a mark, and each of those could mark thousands."""
        unsure, height = np.asarray(marked.any(axis=1)), marked.shape[1]
        for most_rows in (_FIRST_ROWS, height):
            if not unsure.any():
                break
            columns, rows = np.nonzero(marked[:, :most_rows] & unsure[:, None])
            ambiguous = self._cells.gather(columns * height + rows).str.contains(_AMBIGUOUS)
            unsure[columns[~ambiguous.to_numpy()]] = False
        return unsure
