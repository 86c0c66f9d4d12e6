"""Where the table is in a grid of text: its titles, its header and its width."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import zip_longest
from statistics import median_low, mode

import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files.reading import Reading
from margrave.files.source import CellBatch
from margrave.spelling import GAP_TEXTS, fold, name_key
from margrave.wording import places, shown

# The lower half of this sample is data, even under the longest run of titles.
SAMPLE_ROWS = 300
MOST_TITLE_ROWS = 50
# A number, a date or a time, in any locale.
_VALUE = re.compile(r"[-+−(]?[.,]?\d[-+\d\s.,:/'etz%)]*")


@dataclass(frozen=True)
class Record:
    """One row of the grid, and the line that it starts on."""

    line: int
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def extent(self) -> int:
        """The width without the empty cells at the end."""
        return max((end for end, cell in enumerate(self.cells, 1) if cell.strip()), default=0)


@dataclass(frozen=True)
class TableLayout:
    """The columns' names, and the last line above the data.

    `lengths` are the numbers of cells that a row may have; they differ by trailing separators.
    """

    names: tuple[str, ...]
    has_header: bool
    last_top_line: int
    lengths: frozenset[int]

    @property
    def index_columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.names[:1] if name == unnamed(0))

    def batch(self, records: Sequence[Record]) -> CellBatch:
        """Cells past the last column are dropped."""
        columns = list(zip(*(record.cells for record in records), strict=False))
        cells = pl.DataFrame(
            dict(zip_longest(self.names, columns[: len(self.names)], fillvalue=())),
            schema=dict.fromkeys(self.names, pl.String),
        )
        lines = np.array([record.line for record in records], dtype=np.int64)
        return CellBatch(cells.with_columns(pl.all().replace("", None)), lines)


def unnamed(position: int) -> str:
    """The name of a column whose header is empty. pandas writes the same."""
    return f"Unnamed: {position}"


class RowRole(IntEnum):
    """In rising order of how much a row looks like the header."""

    DATA = 0
    UNSURE = 1
    NAMES = 2


class Profile:
    """What the columns of a sample hold, so that a row of names stands out from the data."""

    def __init__(self, sample: Sequence[Record], reading: Reading) -> None:
        self.known_values = reading.known_values
        columns = list(zip_longest(*(record.cells for record in sample), fillvalue=""))
        self.counts = [Counter(column) for column in columns]
        # A column of categories, in which a word that occurs once stands out.
        self.repetitive = [3 * len(counts) <= len(sample) for counts in self.counts]
        self.numeric = [self._mostly_values(column[len(sample) // 2 :]) for column in columns]

    @staticmethod
    def _mostly_values(cells: Sequence[str]) -> bool:
        texts = [text for text in map(fold, cells) if text not in GAP_TEXTS]
        return 2 * sum(1 for text in texts if _VALUE.fullmatch(text)) > len(texts)

    def role_of(self, record: Record) -> RowRole:
        """Each cell votes, by whether it is like the rest of its column."""
        if _counts_columns(record):
            return RowRole.NAMES
        if GAP_TEXTS.issuperset(map(fold, record.cells)):
            return RowRole.DATA
        numbers = words_among_numbers = repeats = rare_words = 0
        for position, cell in enumerate(record.cells):
            text = fold(cell)
            if text in GAP_TEXTS:
                continue
            if _VALUE.fullmatch(text):
                numbers += 1
            elif self.numeric[position]:
                words_among_numbers += 1
            elif self.counts[position][cell] > 1 or text in self.known_values:
                repeats += 1
            elif self.repetitive[position]:
                rare_words += 1
        # A word above numbers is a strong sign of a name. Without one, signs of data win.
        for_names, for_data = words_among_numbers + rare_words, numbers + repeats
        if not words_among_numbers and (
            repeats >= max(rare_words, 1) or (not rare_words and numbers)
        ):
            return RowRole.DATA
        return RowRole.NAMES if for_names > for_data or not for_data else RowRole.UNSURE


def _counts_columns(record: Record) -> bool:
    """Whether this is the header 0, 1, 2 … that pandas writes, perhaps with a named label."""
    numbers = [cell for cell in record.cells if cell.isdigit()]
    counting = numbers == [str(position) for position in range(len(numbers))]
    return counting and len(numbers) >= max(4, len(record.cells) - 2)


def known_names_in(record: Record, reading: Reading) -> int:
    words = (cell for cell in set(record.cells) if not _is_value(cell))
    return len(reading.known_names.intersection(map(name_key, words)))


def find_layout(records: Iterable[Record], reading: Reading, unit: str) -> TableLayout:
    """`records` are the first rows of the grid."""
    sample = [record for record in records if record.filled]
    if not sample:
        raise InvalidInput("the file is empty")
    length = mode(len(record.cells) for record in reversed(sample[len(sample) // 2 :]))
    header, first = _find_top(sample, length, reading, unit)
    titles = [record for record in sample if record.line < first.line]
    if titles:
        lines = places(unit, [record.line for record in titles])
        reading.notice(f"Skipped {lines} above the table: {shown(titles[0].cells[0])}.")
    if not header:
        names = tuple(str(position) for position in range(length))
        return TableLayout(names, False, first.line - 1, frozenset([length]))

    body = [record for record in sample if record.line > first.line]
    # R writes row names with no name above them.
    if length == len(first.cells) + 1 and len(body) > 2 and _has_row_names(body):
        first = Record(first.line, ["", *first.cells])
    # A column without a name still counts if most rows fill it.
    reach = median_low(record.extent for record in body) if body else 0
    width = max(first.extent, min(reach, len(first.cells)))
    cells = [first.cells[0].removeprefix("# "), *first.cells[1:width]]
    names = tuple(cell.strip() or unnamed(position) for position, cell in enumerate(cells))
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InvalidInput(
            f"the header on {unit} {first.line} names {count} columns {shown(name)}; rename them, "
            "or give --no-header if that row is data"
        )
    last = first
    if len(body) > 2 and _holds_units(body, reading):
        last = body[0]
        reading.notice(f"Skipped {unit} {last.line}, a row of units.")
    # In text, a quoted name may span lines.
    last_line = last.line + sum(cell.count("\n") for cell in last.cells) * (unit == "line")
    return TableLayout(
        names, True, last_line, frozenset([width, len(first.cells), max(length, width)])
    )


def _has_row_names(rows: Sequence[Record]) -> bool:
    """Whether the first cells could name the rows, and no separator merely trails the last."""
    names = {row.cells[0] for row in rows if row.cells[0].isdigit() or not _is_value(row.cells[0])}
    return len(names) == len(rows) and any(row.cells[-1] for row in rows)


def _holds_units(body: Sequence[Record], reading: Reading) -> bool:
    """Whether the first row has only words, two or more, that stand alone above numbers."""
    missing = GAP_TEXTS.union(map(fold, reading.gap))
    filled = {at: cell for at, cell in enumerate(body[0].cells) if fold(cell) not in missing}
    if len(filled) < 2 or any(map(_is_value, filled.values())):
        return False
    profile = Profile(body, reading)
    return all(profile.numeric[at] and profile.counts[at][cell] == 1 for at, cell in filled.items())


def _is_value(cell: str) -> bool:
    return _VALUE.fullmatch(fold(cell)) is not None


def _find_top(
    sample: Sequence[Record], length: int, reading: Reading, unit: str
) -> tuple[bool, Record]:
    """Whether the table has a header, and the table's first row."""
    top = sample[:MOST_TITLE_ROWS]
    if reading.header is False:
        return False, next((record for record in top if len(record.cells) == length), top[0])
    named = max(top, key=lambda record: (known_names_in(record, reading), record.filled))
    usual = median_low(record.filled for record in sample[len(sample) // 2 :])
    known = known_names_in(named, reading)
    # A name that many rows hold is one of their values.
    if known and sum(known_names_in(record, reading) == known for record in top) <= 2:
        return True, named
    if reading.header:
        return True, next((record for record in top if 2 * record.filled > usual), top[0])

    # Titles fill at most half the cells. The header is among the fuller rows above the first data.
    profile = Profile(sample, reading)
    candidates: list[tuple[RowRole, Record]] = []
    first_data = None
    for record in top:
        role = profile.role_of(record)
        if role == RowRole.DATA and len(record.cells) == length:
            first_data = first_data or record
        if 2 * record.filled > usual:
            if role == RowRole.DATA:
                first_data = first_data or record
                break
            candidates.append((role, record))
    if not candidates:
        return False, first_data or top[0]
    role, header = max(candidates, key=lambda pair: (pair[0], pair[1].filled))
    if role == RowRole.UNSURE:
        raise InvalidInput(
            f"{unit} {header.line} could be a header or data: {shown(', '.join(header.cells))}; "
            "say which with --header or --no-header"
        )
    return True, header


def without_empty_tail(batches: Iterable[CellBatch]) -> Iterator[CellBatch]:
    """Drops the empty rows below a table. Those inside it keep the others in their places."""
    pending: list[CellBatch] = []
    for batch in batches:
        filled = batch.filled()
        inside = np.logical_or.accumulate(filled[::-1])[::-1]
        if filled.any():
            yield from pending
            pending.clear()
        yield batch.filter(inside)
        if not inside.all():
            pending.append(batch.filter(~inside))
