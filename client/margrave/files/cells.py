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

# A mark that cannot be for thousands, by the digits before it or after it.
_CLEAR_MARK = r"(^\s*[-+]?(0[0-9]*)?|[0-9]{4})MARK|MARK([0-9]{0,2}\s*$|[0-9]{4}|[0-9]*[eE])"
# A mark that could be, within other text such as $1.234.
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
        names = list(compress(names, ~(first.has_words | first.has_commas)))
    if not names:
        return columns

    text = _Text([columns[name] for name in names], blanks)
    has_commas = text.has_commas
    ambiguous = text.are_all_ambiguous("," if source.points_are_decimal else "[.,]")
    stays_text = text.has_words | ambiguous | text.having(r"\.", among=has_commas)
    if for_training:
        stays_text |= has_commas | text.having(_CODE, among=~stays_text)
    elif not reading.decimal and (ambiguous.any() or any(map(_GROUPED.search, text.words))):
        # The server settles such cells by the other columns' marks. If they agree, one shows it.
        marked = np.flatnonzero(text.having("[.,]", among=~stays_text))
        agree = len(set(has_commas[marked])) == 1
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
        has_commas, has_words: (columns,) whether any number has a comma, or any cell is a word.
        words: The distinct texts that are neither numbers nor missing.
    """

    def __init__(self, columns: list[pl.Series], blanks: Collection[str]) -> None:
        self._columns, cells = columns, pl.concat(columns)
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
        self.has_words = np.isinf(self.values).any(axis=1)
        commas = rest.filter(unread.str.contains(",", literal=True) & retried.is_not_null())
        counts = np.bincount(commas.to_numpy() // len(columns[0]), minlength=len(columns))
        self.has_commas = counts > 0

    def having(self, pattern: str, among: Mask, most_rows: int | None = None) -> Mask:
        """(columns,) those of `among` in which a number's text holds the pattern."""
        found = among.copy()
        if among.any():
            cells = pl.concat([each[:most_rows] for each in compress(self._columns, among)])
            numbers = np.isfinite(self.values[among, :most_rows])
            holds = cells.str.contains(pattern).fill_null(False).to_numpy().reshape(numbers.shape)
            found[among] = (holds & numbers).any(axis=1)
        return found

    def are_all_ambiguous(self, mark: str) -> Mask:
        """(columns,) whether some numbers have a mark, and each of those could mark thousands."""
        # Each test is slower than the last, and sees fewer columns.
        unsure = np.asarray((np.abs(self.values) < 1000).any(axis=1))
        clear = _CLEAR_MARK.replace("MARK", mark)
        unsure &= ~self.having(clear, unsure, _FIRST_ROWS)
        unsure = self.having(mark, unsure)
        return unsure & ~self.having(clear, unsure)
