"""Whether 2.500 is two and a half or two thousand five hundred."""

from collections.abc import Iterable, Mapping

import numpy as np

from margrave.errors import InvalidInput
from margrave_server.features.blocks import evenly_spaced
from margrave_server.features.encoder import Cells
from margrave_server.features.faults import marked_cells, place
from margrave_server.features.number_formats import Mark, Numerals
from margrave_server.features.table import Column, NumberColumn, TextColumn

# A column with fractions has them in many rows.
_SAMPLE_ROWS = 256


def given_mark(setting: str) -> Mark:
    return "point" if setting == "point" else "comma" if setting == "comma" else ""


def settle_marks(cells: Cells, columns: Mapping[int, Column], setting: str) -> dict[int, Mark]:
    """The marks of a training table's numeric columns, or none if no comma makes them matter.

    A column's own cells settle its mark, then the caller's setting, then the other columns.
    """
    texts = {at: column for at, column in columns.items() if isinstance(column, TextColumn)}
    usual = given_mark(setting) or shown_mark(texts.values())
    fractional = {at for at, column in columns.items() if texts and _has_fractions(column)}
    if not (usual or fractional):
        for at, column in texts.items():
            _refuse_ambiguous(cells, at, column, setting)
    # Plain numbers must give the same model whether they come as text or not.
    if not (
        given_mark(setting) or any("," in text for one in texts.values() for text in one.texts)
    ):
        return {}
    return {
        at: "point" if at in fractional else shown_mark([column]) or usual or "point"
        for at, column in columns.items()
    }


def mark_to_read(cells: Cells, at: int, column: TextColumn, known: Mark) -> Mark:
    """The column's own mark, else the table's, that of the columns like it, or the model's."""
    if not column.parsed(Numerals).ambiguous().any():
        return known
    if mark := shown_mark([column]) or given_mark(cells.table.decimal):
        return mark
    if known not in cells.shown_marks:
        alike = (cells.column(other) for other, mark in cells.marks.items() if mark == known)
        cells.shown_marks[known] = shown_mark(alike)
    if not (mark := cells.shown_marks[known] or known):
        _refuse_ambiguous(cells, at, column, cells.table.decimal)
    return mark


def shown_mark(columns: Iterable[Column]) -> Mark:
    """The decimal mark of most of the texts that are numbers under only one."""
    texts = [column for column in columns if isinstance(column, TextColumn)]
    counts = [column.parsed(Numerals).evidence(column.totals() > 0) for column in texts]
    points, commas = np.sum([(0, 0), *counts], axis=0)
    return "comma" if commas > points else "point" if points else ""


def _has_fractions(column: Column) -> bool:
    """Whether it came as numbers that a file would have written with a point."""
    if not isinstance(column, NumberColumn) or column.values.dtype.kind != "f":
        return False
    values = column.values[evenly_spaced(len(column.values), _SAMPLE_ROWS)]
    return bool((values > np.floor(values)).any())


def _refuse_ambiguous(cells: Cells, at: int, column: TextColumn, setting: str) -> None:
    """A point is taken for the decimal mark, unless the setting says that it could be either."""
    numerals = column.parsed(Numerals)
    unclear = numerals.ambiguous() if setting == "either" else numerals.ambiguous_commas()
    rows, texts = marked_cells(column, unclear)
    if len(rows):
        raise InvalidInput(
            f"the mark in {texts} could be for decimals or for thousands, and no cell shows which",
            code="ambiguous_number",
            setting="decimal",
            **place(cells.table, cells.position(at), rows),
        )
