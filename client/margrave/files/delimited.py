"""CSV, TSV and their kin.

The standard library's reader decides what a file means, and finds the line of a fault. A block
with one full row on each line means the same to polars, which reads it many times faster.
"""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files.dialect import Dialect, Records, find_dialect, sample
from margrave.files.layout import Record, TableLayout, find_layout, without_empty_tail
from margrave.files.reading import Reading
from margrave.files.source import CellBatch, Source
from margrave.files.text import MOST_CHARACTERS, Block
from margrave.wording import counted, shown

_EXCEL_HINT = re.compile(r'"?sep=([^"\n])"?\n', re.IGNORECASE)


def read_delimited(first: Block, rest: Iterator[Block], reading: Reading) -> Source:
    hint = _EXCEL_HINT.match(first.text)
    if hint:
        first = first.from_line(first.first_line + 1)
    dialect = find_dialect(first, reading.delimiter or (hint and hint[1]), reading)
    layout = find_layout(sample(first, dialect), reading, "line")
    blocks = chain([first.from_line(layout.last_top_line + 1)], rest)
    return Source(
        without_empty_tail(_batches(blocks, dialect, layout)),
        has_header=layout.has_header,
        delimiter=dialect.delimiter,
        index_columns=layout.index_columns,
    )


def _batches(blocks: Iterable[Block], dialect: Dialect, layout: TableLayout) -> Iterator[CellBatch]:
    unfinished: Block | None = None
    for block in blocks:
        if unfinished:
            block, unfinished = Block(unfinished.text + block.text, unfinished.first_line), None
        batch = _read_regular(block, dialect, layout)
        if batch is None:
            batch, unfinished = _read_any(block, dialect, layout)
        yield batch
    if unfinished:
        # The blank line shows that the last cell does not go on.
        last = Block(f"{unfinished.text}\n", unfinished.first_line)
        batch, unfinished = _read_any(last, dialect, layout)
        if unfinished:
            raise InvalidInput(f"line {unfinished.first_line} opens a quote that is never closed")
        yield batch


def _read_regular(block: Block, dialect: Dialect, layout: TableLayout) -> CellBatch | None:
    """None unless each line of the block is one full row."""
    delimiter, quoted = dialect.delimiter, dialect.quote in block.text
    if delimiter == " " or not delimiter.isascii():
        return None
    if quoted and f"{delimiter} {dialect.quote}" in block.text:
        return None
    try:
        cells = pl.read_csv(
            # Without the first line, polars would take text that starts with x^ for zlib data.
            b"\n" + block.text.encode(),
            skip_lines=1,
            has_header=False,
            separator=delimiter,
            quote_char=dialect.quote,
            infer_schema=False,
            # Only a quoted empty cell needs this, and it takes a fifth of the time.
            null_values="" if quoted else None,
        )
    except pl.exceptions.PolarsError:
        return None
    if cells.width not in layout.lengths or cells.height != block.line_count:
        return None
    # polars pads a short row with nulls, so only the delimiters can show that there is none.
    if cells.to_series(-1).has_nulls():
        inside = pl.sum_horizontal(pl.all().str.count_matches(delimiter, literal=True).sum())
        between = block.text.count(delimiter) - (cells.select(inside).item() if quoted else 0)
        if between != cells.height * (cells.width - 1) or cells.width == 1:
            return None
    width = len(layout.names)
    if any(column.count() for column in cells.get_columns()[width:]):
        return None
    cells = cells[:, :width]
    cells.columns = list(layout.names)
    return CellBatch(cells, block.first_line + np.arange(cells.height))


def _read_any(
    block: Block, dialect: Dialect, layout: TableLayout
) -> tuple[CellBatch, Block | None]:
    """The block's whole rows, and the start of a row whose quotes go on in the next block."""
    width = len(layout.names)
    records, rows, unfinished = Records(block, dialect, strict=True), [], None
    try:
        for record in records:
            if len(record.cells) in layout.lengths and not "".join(record.cells[width:]).strip():
                rows.append(record)
            elif record.filled:
                raise _ragged(record, dialect.delimiter, layout)
    except csv.Error as error:
        if not records.ran_out:
            raise InvalidInput(
                f"line {records.line} has a quote that is misplaced or never closed ({error}); "
                'a quote inside a quoted cell is written ""'
            ) from None
        unfinished = block.from_line(records.line)
        if len(unfinished.text) > MOST_CHARACTERS:
            raise InvalidInput(
                f"line {records.line} has a cell of more than {MOST_CHARACTERS:,} characters, or "
                "opens a quote that is never closed"
            ) from None
    return layout.batch(rows), unfinished


def _ragged(record: Record, delimiter: str, layout: TableLayout) -> InvalidInput:
    count, width = len(record.cells), len(layout.names)
    remedy = (
        f"put quotes around a cell that holds {delimiter!r}"
        if count > width
        else "complete the line or remove it"
    )
    return InvalidInput(
        f"line {record.line} has {counted(count, 'cell')} where the table has {width} "
        f"columns: {shown(delimiter.join(record.cells))}; {remedy}"
    )
