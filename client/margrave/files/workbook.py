"""Excel and OpenDocument workbooks."""

import re
from datetime import date, time
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from margrave.errors import InvalidInput
from margrave.files.layout import (
    MOST_TITLE_ROWS,
    SAMPLE_ROWS,
    Record,
    find_layout,
    known_names_in,
    without_empty_tail,
)
from margrave.files.reading import Reading
from margrave.files.source import Source
from margrave.spelling import fold, without_mark
from margrave.wording import listed, shown

# Typed as text, such a cell may make the comma the decimal mark of the true numbers around it.
_COMMA_NUMBER = re.compile(r"[0-9],[0-9]")


def read_workbook(file: IO[bytes], reading: Reading) -> Source:
    try:
        workbook = CalamineWorkbook.from_filelike(file)
        rows = _rows(workbook, _choose_sheet(workbook, reading), reading)
    except CalamineError as error:
        raise InvalidInput(f"the workbook cannot be read: {error}") from None
    texts = {cell for row in rows.values() for cell in row if isinstance(cell, str)}
    has_commas = reading.decimal == "comma" or any(map(_COMMA_NUMBER.search, texts))
    records = _records(rows, has_commas)
    layout = find_layout(records[:SAMPLE_ROWS], reading, "row")
    batch = layout.batch([record for record in records if record.line > layout.last_top_line])
    return Source(
        without_empty_tail([batch]),
        has_header=layout.has_header,
        unit="row",
        points_are_decimal=not has_commas,
        index_columns=layout.index_columns,
    )


def _choose_sheet(workbook: CalamineWorkbook, reading: Reading) -> str:
    """The sheet asked for; else the first with the expected columns; else the first widest."""
    if reading.sheet is not None:
        for name in workbook.sheet_names:
            if fold(name) == fold(reading.sheet):
                return name
        names = listed([shown(name) for name in workbook.sheet_names], 20)
        raise InvalidInput(f"there is no sheet {shown(reading.sheet)}; the workbook has {names}")
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    if not visible:
        raise InvalidInput("the workbook has no visible sheet; name a hidden one with --sheet")
    if len(visible) == 1:
        return visible[0]

    def rank(name: str) -> tuple[int, int]:
        """The most expected names, and the most cells, in any of the sheet's first rows."""
        top = _records(_rows(workbook, name, reading, MOST_TITLE_ROWS))
        known = max((known_names_in(record, reading) for record in top), default=0)
        return known, max((record.filled for record in top), default=0)

    ranks = {name: rank(name) for name in visible}
    chosen = max(visible, key=ranks.__getitem__)
    others = [shown(name) for name in visible if name != chosen and ranks[name][1]]
    if others:
        reading.notice(f"Read the sheet {shown(chosen)}, not {listed(others)}; --sheet chooses.")
    return chosen


def _rows(
    workbook: CalamineWorkbook, name: str, reading: Reading, most: int | None = None
) -> dict[int, list[Any]]:
    """A sheet's rows, by their numbers."""
    sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
    rows = enumerate(sheet.to_python(nrows=most), (sheet.start[0] if sheet.start else 0) + 1)
    return {line: row for line, row in rows if line > reading.skip_rows}


def _records(rows: dict[int, list[Any]], beside_commas: bool = False) -> list[Record]:
    return [
        Record(line, [_text(cell, beside_commas) for cell in row]) for line, row in rows.items()
    ]


def _text(cell: object, beside_commas: bool) -> str:
    """The cell as a CSV file would spell it, with every digit kept."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return without_mark(text) if beside_commas else text
    return cell.isoformat() if isinstance(cell, date | time) else str(cell)
