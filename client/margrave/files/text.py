"""Text files, in blocks of whole lines."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from margrave.errors import InvalidInput
from margrave.files.reading import Reading
from margrave.wording import shown

# Larger blocks read a little faster, but one would fill the SDK's window of bytes in flight.
BLOCK_CHARACTERS = 2 << 20
# A batch has a cost for each column, so a wide file gets larger blocks.
LEAST_LINES = 2000
MOST_CHARACTERS = 32 << 20


@dataclass(frozen=True)
class Block:
    """Lines that each end in a line feed, and the number of the first."""

    text: str
    first_line: int

    @cached_property
    def line_count(self) -> int:
        return self.text.count("\n")

    def numbered(self) -> Iterator[tuple[int, str]]:
        return enumerate(io.StringIO(self.text), self.first_line)

    def from_line(self, line: int) -> "Block":
        return Block(self.text.split("\n", line - self.first_line)[-1], line)


def read_blocks(stream: io.BufferedReader, reading: Reading) -> Iterator[Block]:
    # UTF-8, unless the first bytes show UTF-16 or UTF-32. Nothing in that is particular to JSON.
    encoding = reading.encoding or json.detect_encoding(stream.peek(4)[:4])
    try:
        text = io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InvalidInput(f"--encoding {shown(encoding)} is not a known encoding") from None
    line, size = reading.skip_rows + 1, BLOCK_CHARACTERS
    try:
        for _ in zip(range(reading.skip_rows), text, strict=False):
            pass
        while piece := text.read(size):
            piece = (piece + text.readline()).removeprefix("\ufeff")
            block = Block(piece if piece.endswith("\n") else f"{piece}\n", line)
            yield block
            line += block.line_count
            size = len(piece) * LEAST_LINES // block.line_count
            size = min(max(size, BLOCK_CHARACTERS), MOST_CHARACTERS)
    except UnicodeError as error:
        near = ""
        if isinstance(error, UnicodeDecodeError):
            near = f" near {error.object[max(error.start - 12, 0) : error.end + 12]!r}"
        raise InvalidInput(
            f"the file is not {encoding.upper().removesuffix('-SIG')} text{near}; give its "
            "encoding, such as --encoding cp1252 for Western European Windows"
        ) from None
