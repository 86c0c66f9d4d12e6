"""Text to numbers, in the file's own decimal and thousands marks.

A column that is not all numbers and gaps stays text. The server then finds its dates, its
categories or its bad cells, by the same rules as for any other caller.
"""

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from margrave.errors import InvalidInput
from margrave.files.reading import DecimalMark, Reading
from margrave.files.source import Batch, Source
from margrave.spelling import GAP_TEXTS, fold
from margrave.wording import shown

_SPACERS = "[ \u00a0\u202f\u2009'’]"


def _pattern(point: str, thousands: str) -> str:
    # Indian grouping has pairs of digits above the first three.
    grouped = rf"[1-9][0-9]{{0,2}}(({thousands}|{_SPACERS})[0-9]{{2,3}})*({thousands}|{_SPACERS})"
    return (
        rf"^[-+−]?(({grouped}[0-9]{{3}}|[0-9]+)({point}[0-9]*)?|{point}[0-9]+)([eE][-+]?[0-9]+)?$"
    )


_NUMBER: dict[DecimalMark, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}
_EITHER = "|".join(_NUMBER.values())
_AMBIGUOUS = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
# Leading zeros, or more digits than a double holds.
_CODE = r"^\s*[-+]?(0[0-9]|[0-9]{16,}\s*$)"


class NumberReader:
    """Reads the batches of one file, whose decimal mark is settled by the first that shows it."""

    def __init__(self, source: Source, reading: Reading, *, keep_codes: bool) -> None:
        self.source = source
        self.mark = reading.decimal
        self.notice = reading.notice
        self.keep_codes = keep_codes

    def read(self, batch: Batch, names: Sequence[str]) -> pl.DataFrame:
        """The batch's cells, with those of the named columns as numbers where they all are."""
        cells = batch.cells
        schema = cells.schema
        texts = cells.select(name for name in names if schema[name] == pl.String)
        plain = texts.select(pl.all().cast(pl.Float64, strict=False))
        clean = [
            text.name
            for text, numbers in zip(texts, plain, strict=True)
            if text.null_count() == numbers.null_count() or _only_gaps(text, numbers)
        ]
        localised = [
            text.str.strip_chars()
            for text in texts.drop(cs.by_name(clean))
            if _mostly(text, _EITHER)
        ]
        if self.mark is None and (
            self.source.delimiter == ";" or any(_has(text, ",") for text in localised)
        ):
            # The numbers that a workbook or JSON stores as such say nothing of its text.
            witnesses = [texts[name] for name in clean if self.source.delimiter]
            self.mark = _find_mark([*localised, *witnesses])
            if self.mark == "comma" and self.source.delimiter != ";":
                self.notice("Read commas in numbers as decimal marks; --decimal chooses.")
        if self.mark == "comma" or (self.mark is None and self.source.delimiter == ";"):
            localised += [
                texts[name].str.strip_chars()
                for name in clean
                if _has(texts[name], _AMBIGUOUS) and _find_mark([texts[name]]) != "point"
            ]
        columns = {name: (texts[name], plain[name]) for name in clean}
        for text in localised:
            text = self._standardise(text, batch)
            numbers = text.cast(pl.Float64, strict=False)
            columns[text.name] = text, numbers if _only_gaps(text, numbers) else text
        return cells.with_columns(
            text if self.keep_codes and _has(text, _CODE) else numbers
            for text, numbers in columns.values()
        )

    def _standardise(self, text: pl.Series, batch: Batch) -> pl.Series:
        """The column with each number spelt as Python would, and any other cell unchanged."""
        if self.mark is None:
            doubtful = text.str.contains(_AMBIGUOUS)
            if self.source.delimiter != ";":
                doubtful &= text.str.contains(",")
            if doubtful.any():
                raise InvalidInput(
                    f"{self._cell(text, doubtful, batch)}, and nothing in the file shows its "
                    "decimal mark; give --decimal point or --decimal comma"
                )
        mark = self.mark or "point"
        fits = text.str.contains(_NUMBER[mark])
        clashes = ~fits & text.str.contains(_EITHER) & text.str.contains(",")
        if clashes.any():
            raise InvalidInput(
                f"{self._cell(text, clashes, batch)}, but the file's decimal mark is the {mark}; "
                "correct the cell, or give --decimal, or name the column with --categorical"
            )
        if mark == "comma":
            # Such a point groups thousands only if no cell near it can be a plain decimal.
            dotted = text.str.contains(_AMBIGUOUS) & ~text.str.contains(",")
            decimals = ~fits & text.str.contains(_NUMBER["point"])
            if dotted.any() and (decimals.any() or self.source.delimiter is None):
                raise InvalidInput(
                    f"{self._cell(text, dotted, batch)}, whose point could mark decimals or "
                    "thousands; write the column's numbers without thousands marks"
                )
        thousands = "," if mark == "point" else r"\."
        standard = text.str.replace_all(f"{thousands}|{_SPACERS}", "")
        return standard.str.replace_many({",": ".", "−": "-"}).zip_with(fits.fill_null(False), text)

    def _cell(self, text: pl.Series, marked: pl.Series, batch: Batch) -> str:
        row = int(marked.arg_true()[0])
        place = f"{self.source.unit} {batch.lines[row]}"
        return f"{place} has {shown(text[row])} in the column {shown(text.name)}"


def _has(text: pl.Series, pattern: str) -> bool:
    return bool(text.str.contains(pattern).any())


def _only_gaps(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether every cell that did not become a number spells a gap."""
    unread = text.filter(numbers.is_null()).drop_nulls().unique()
    return all(fold(cell) in GAP_TEXTS for cell in unread)


def _mostly(text: pl.Series, pattern: str) -> bool:
    """Whether more than half of the cells that are not gaps match."""
    cells = text.drop_nulls().str.strip_chars()
    cells = cells.filter(~cells.str.to_lowercase().is_in(list(GAP_TEXTS)))
    return 2 * cells.str.contains(pattern).sum() > len(cells)


def _find_mark(columns: list[pl.Series]) -> DecimalMark | None:
    """The mark of most of the cells that are numbers under only one."""
    if not columns:
        return None
    cells = pl.concat(columns)
    point, comma = (cells.str.contains(_NUMBER[mark]) for mark in ("point", "comma"))
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    return "comma" if commas > points else "point" if points else None
