"""How delimited text marks its cells: the delimiter, and the quote."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from margrave.files.layout import SAMPLE_ROWS, Record
from margrave.files.reading import Reading
from margrave.files.text import Block
from margrave.spelling import name_key

# In order of preference: a comma that is a decimal mark splits rows as evenly as the delimiter.
_DELIMITERS = "\t;|,"
_SINGLE_QUOTED = re.compile(r"(^|[\t;|,] ?)'[^']*'([\t;|,]|$)")
# A cell between tabs that opens with a quote, is not a quoted cell, and does not go on in the
# next block.
_BARE_QUOTE = re.compile(r'(?<![^\t\n])"(?!(?:[^"\t\n]|"")*+(?:"[\t\n]|\n\Z))[^\t\n]*')

# The most that every platform takes. delimited.py limits how far an open quote may run.
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str


class Records:
    """The rows of a block, without its blank lines.

    Attributes:
        line: Where the next row starts.
        ran_out: The reader asked for a line past the last, so its error is about an open quote.
    """

    def __init__(self, block: Block, dialect: Dialect, *, strict: bool) -> None:
        self.line = self.first_line = block.first_line
        self.ran_out = False
        self.reader = csv.reader(
            self._lines(_with_bare_quotes_escaped(block.text, dialect)),
            delimiter=dialect.delimiter,
            quotechar=dialect.quote,
            skipinitialspace=True,
            strict=strict,
        )

    def __iter__(self) -> Iterator[Record]:
        for cells in self.reader:
            if cells:
                yield Record(self.line, cells)
            self.line = self.first_line + self.reader.line_num

    def _lines(self, text: str) -> Iterator[str]:
        yield from io.StringIO(text)
        self.ran_out = True


def _with_bare_quotes_escaped(text: str, dialect: Dialect) -> str:
    """Many programs write tab-separated text without quoting.

    If every line has as many tabs as the others, no cell spans lines, so a stray quote is text.
    """
    if dialect != Dialect("\t", '"') or '"' not in text:
        return text
    if len({line.count("\t") for line in text.split("\n") if line}) > 1:
        return text
    return _BARE_QUOTE.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', text)


def sample(block: Block, dialect: Dialect) -> list[Record]:
    """The first rows. A fault among them is reported when their batch is read."""
    records: list[Record] = []
    with suppress(csv.Error):
        records.extend(islice(Records(block, dialect, strict=False), SAMPLE_ROWS))
    return records


def find_dialect(block: Block, delimiter: str | None, reading: Reading) -> Dialect:
    """Unless it is given, the delimiter is the one that splits the most rows evenly."""
    lines = [line for _, line in islice(block.numbered(), SAMPLE_ROWS) if line.strip()]
    single = 2 * sum(1 for line in lines if _SINGLE_QUOTED.search(line)) > len(lines)
    quote = "'" if single and not any('"' in line for line in lines) else '"'
    if delimiter:
        return Dialect(delimiter, quote)

    def even_share(mark: str) -> float:
        lengths = Counter(len(record.cells) for record in sample(block, Dialect(mark, quote)))
        even = max((rows for length, rows in lengths.items() if length > 1), default=0)
        return even / max(lengths.total(), 1)

    shares = {mark: even_share(mark) for mark in _DELIMITERS if any(mark in at for at in lines)}
    # Cells hold spaces too, so a space is the last resort, and not under a lone column's name.
    lone_name = any(name_key(line.strip(' "\n')) in reading.known_names for line in lines[:1])
    if max(shares.values(), default=0) < 0.5 and not lone_name and even_share(" ") >= 0.5:
        return Dialect(" ", quote)
    return Dialect(max(shares, key=shares.__getitem__, default=","), quote)
