"""CSV, TSV and their kin.

The standard library's reader decides what a file means, and finds the line of a fault. A block
with one full row on each line means the same to polars, which reads it many times faster.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files.layout import SAMPLE_ROWS, Layout, Record, find_layout, without_empty_tail
from margrave.files.reading import Reading
from margrave.files.source import Batch, Source
from margrave.files.text import Block
from margrave.wording import counted, shown

# In order of preference: a comma that is a decimal mark splits rows as evenly as the delimiter.
DELIMITERS = "\t;|,"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
_SPACED_NUMBERS = re.compile(r"(^| )[-+]?[\d.]+(e[-+]?\d+)? +[-+]?\.?\d", re.IGNORECASE)


def read_delimited(first: Block, rest: Iterator[Block], reading: Reading) -> Source:
    hint = _EXCEL_HINT.match(first.text)
    if hint:
        first = first.from_line(first.first_line + 1)
    delimiter = reading.delimiter or (hint[1] if hint else _find_delimiter(first))
    layout = find_layout(_sample(first, delimiter), reading, "line")
    blocks = chain([first.from_line(layout.last_top_line + 1)], rest)
    return Source(
        without_empty_tail(_batches(blocks, delimiter, layout)),
        has_header=layout.has_header,
        delimiter=delimiter,
        index_columns=layout.index_columns,
    )


def _find_delimiter(block: Block) -> str:
    """The one that splits the most rows into the same number of cells."""

    def even_rows(delimiter: str) -> int:
        lengths = Counter(len(record.cells) for record in _sample(block, delimiter))
        return max((rows for length, rows in lengths.items() if length > 1), default=0)

    lines = [line for _, line in islice(block.numbered(), SAMPLE_ROWS)]
    spaced = 2 * sum(1 for line in lines if _SPACED_NUMBERS.search(line)) >= len(lines)
    present = [mark for mark in DELIMITERS + " " * spaced if any(mark in line for line in lines)]
    return max(present, key=even_rows, default=",")


def _sample(block: Block, delimiter: str) -> list[Record]:
    """The first rows. A fault among them is reported when their batch is read."""
    sample: list[Record] = []
    with suppress(csv.Error):
        sample.extend(islice(Records(block, delimiter, strict=False), SAMPLE_ROWS))
    return sample


class Records:
    """The rows of a block, without its blank lines. `line` is where the next row starts."""

    def __init__(self, block: Block, delimiter: str, *, strict: bool) -> None:
        self.line = self.first_line = block.first_line
        self.reader = csv.reader(
            io.StringIO(block.text), delimiter=delimiter, skipinitialspace=True, strict=strict
        )

    def __iter__(self) -> Iterator[Record]:
        for cells in self.reader:
            if cells:
                yield Record(self.line, cells)
            self.line = self.first_line + self.reader.line_num


def _batches(blocks: Iterable[Block], delimiter: str, layout: Layout) -> Iterator[Batch]:
    unfinished: Block | None = None
    for block in blocks:
        if unfinished:
            block, unfinished = Block(unfinished.text + block.text, unfinished.first_line), None
        batch = _read_regular(block, delimiter, layout)
        if batch is None:
            batch, unfinished = _read_any(block, delimiter, layout)
        yield batch
    if unfinished:
        raise InvalidInput(f"line {unfinished.first_line} opens a quote that is never closed")


def _read_regular(block: Block, delimiter: str, layout: Layout) -> Batch | None:
    """None unless each line of the block is one full row."""
    quoted = '"' in block.text
    if delimiter == " " or (quoted and f'{delimiter} "' in block.text):
        return None
    data = block.text.encode()
    try:
        cells = pl.read_csv(
            data, has_header=False, separator=delimiter, infer_schema=False, null_values=""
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
    return Batch(cells, block.first_line + np.arange(cells.height))


def _read_any(block: Block, delimiter: str, layout: Layout) -> tuple[Batch, Block | None]:
    """The block's whole rows, and the start of a row whose quotes go on in the next block."""
    width = len(layout.names)
    records, rows, unfinished = Records(block, delimiter, strict=True), [], None
    try:
        for record in records:
            if len(record.cells) in layout.lengths and not "".join(record.cells[width:]).strip():
                rows.append(record)
            elif record.filled:
                raise _ragged(record, delimiter, layout)
    except csv.Error as error:
        if "unexpected end of data" not in str(error):
            raise InvalidInput(
                f"line {records.line} has a quote that is misplaced or never closed ({error}); "
                'a quote inside a quoted cell is written ""'
            ) from None
        unfinished = block.from_line(records.line)
    return layout.batch(rows), unfinished


def _ragged(record: Record, delimiter: str, layout: Layout) -> InvalidInput:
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
