"""Opens a file of any format, which its content shows."""

import io
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from xopen import xopen

from margrave.errors import InvalidInput
from margrave.files.arff import looks_like_arff, read_arff
from margrave.files.delimited import read_delimited
from margrave.files.json_lines import read_json
from margrave.files.libsvm import looks_like_libsvm, read_libsvm
from margrave.files.parquet import read_parquet
from margrave.files.reading import Format, Reading
from margrave.files.source import CellBatch, Source
from margrave.files.text import Block, read_blocks
from margrave.files.workbook import read_workbook
from margrave.wording import listed, shown

STANDARD_INPUT = Path("-")
_ZIP = b"PK\x03\x04"
_MAGIC: dict[bytes, Format] = {b"PAR1": "parquet", b"\xd0\xcf\x11\xe0": "excel", _ZIP: "excel"}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
# An object or an array of them that starts the file, or one of its next two lines.
_JSON = re.compile(r'\s*(\[\s*)?\{|(.*\n){1,2}(\{"[^"]|\[\s*\{\s*"[^"])')
_PATTERN = re.compile(r"\*|\^.*\$", re.DOTALL)


class _Unpacked(io.RawIOBase):
    """Reports any failure to read as damage, since each decompressor has its own exceptions."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            # One read at a time, or Ctrl-C could go unnoticed while a pipe is silent.
            return int(self.stream.readinto1(buffer))
        except Exception as error:
            raise InvalidInput(f"the file is damaged or cut short: {error}") from None


@contextmanager
def open_source(path: Path, reading: Reading) -> Iterator[Source]:
    with ExitStack() as stack:
        source = _open(path, reading, stack)
        yield replace(source, batches=map(_with_plain_names, source.batches))


def _open(path: Path, reading: Reading, stack: ExitStack) -> Source:
    file = sys.stdin.buffer
    if path != STANDARD_INPUT:
        # By its descriptor, because xopen would trust the name's extension over the content.
        descriptor = stack.enter_context(path.open("rb")).fileno()
        file = stack.enter_context(open(descriptor, "rb", closefd=False))  # noqa: SIM115
    unpacked = xopen(file, "rb", threads=0)
    stream: io.BufferedReader = io.BufferedReader(_Unpacked(unpacked), 1 << 16)
    magic = stream.peek(4)[:4]
    kind = _MAGIC.get(magic, reading.format)
    if kind not in ("parquet", "excel"):
        return _read_text(stream, reading)

    # These formats keep their directory at the end, so they need a file that can seek.
    if unpacked is not file or not path.is_file():
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
    if kind == "parquet":
        return read_parquet(path, reading)
    if magic == _ZIP and (member := _archived_file(path, stack)):
        return _open(member, reading, stack)
    return read_workbook(stack.enter_context(path.open("rb")), reading)


def _archived_file(path: Path, stack: ExitStack) -> Path | None:
    """The one file in a zip archive, unpacked. None if the archive is a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if _WORKBOOK_PARTS.intersection(names):
                return None
            names = [name for name in names if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
            if len(names) == 1:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                return Path(archive.extract(names[0], folder))
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise InvalidInput(f"the archive or workbook cannot be read: {error}") from None
    held = listed([shown(name) for name in names]) or "no file"
    raise InvalidInput(f"the archive holds {held}; unpack it and name one file")


def _read_text(stream: io.BufferedReader, reading: Reading) -> Source:
    blocks = read_blocks(stream, reading)
    first = next(blocks, Block("", 1))
    if not first.text.strip():
        raise InvalidInput("the file is empty")
    kind = reading.format or _text_format(first)
    if kind == "jsonl":
        return read_json(first, blocks, reading)
    if kind == "arff":
        return read_arff(chain([first], blocks))
    if kind == "libsvm":
        return read_libsvm(chain([first], blocks))
    return read_delimited(first, blocks, reading)


def _text_format(first: Block) -> Format:
    if looks_like_arff(first):
        return "arff"
    return "jsonl" if _JSON.match(first.text) else "libsvm" if looks_like_libsvm(first) else "csv"


def _with_plain_names(batch: CellBatch) -> CellBatch:
    """polars takes * and ^…$ for patterns. A space stops that, and names match without spaces."""
    patterns = {name: f"{name} " for name in batch.cells.columns if _PATTERN.fullmatch(name)}
    return replace(batch, cells=batch.cells.rename(patterns)) if patterns else batch
