"""Writes batches of rows, one at a time."""

import io
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl
from xopen import xopen

from margrave.errors import InvalidInput
from margrave.files.atomic import replacing
from margrave.wording import shown

# A spreadsheet runs a cell that starts like this, unless it is a number or a lone sign.
_FORMULA = r"^([\t\r]|\s*[-+=@＝＋－＠])"
_HARMLESS = r"^ *[-+]([0-9.,]+([eE][-+]?[0-9]+)?%?)? *$"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_UNWRITTEN = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".ndjson", ".zip", ".parquet")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def write_file(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    """Writes the format that the name shows, all or nothing. There is at least one frame."""
    suffix = _suffix(path)
    if suffix in _UNWRITTEN and not is_parquet(path):
        raise InvalidInput(
            f"--output {shown(path.name)}: predictions are written as .csv, .tsv or .parquet, "
            "or as JSON on standard output with --json"
        )
    with replacing(path) as draft:
        if is_parquet(path):
            _write_parquet(draft, frames)
        else:
            with xopen(draft, "wb", threads=0) as file:
                write_csv(file, frames, "\t" if suffix == ".tsv" else ",")


def write_csv(file: IO[bytes], frames: Iterable[pl.DataFrame], delimiter: str = ",") -> None:
    def write(frame: pl.DataFrame) -> None:
        # Through a buffer, so that a closed pipe or a full disk raises Python's own error.
        buffer = io.BytesIO()
        guarded = pl.DataFrame([_for_csv(column) for column in frame])
        guarded.write_csv(buffer, include_header=False, separator=delimiter)
        file.write(buffer.getbuffer())

    for count, frame in enumerate(frames):
        if not count:
            write(pl.DataFrame({name: [name] for name in frame.columns}))
        write(frame)
    file.flush()


def _for_csv(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    dtype = column.dtype
    texts = dtype.categories if isinstance(dtype, pl.Enum) else column.unique().cast(pl.String)
    formulas = texts.filter(texts.str.contains(_FORMULA) & ~texts.str.contains(_HARMLESS))
    return column.cast(pl.String).replace(formulas, "'" + formulas) if len(formulas) else column


def write_json(
    file: IO[bytes], about: Mapping[str, object], key: str, frames: Iterator[pl.DataFrame]
) -> None:
    """One object: the items of `about`, and under `key` an array with an object for each row."""
    # Most faults show in the first batch, and then nothing should have been printed.
    frames = chain([next(frames)], frames)
    file.write(json.dumps({**about, key: []}).removesuffix("]}").encode())
    separator = b"\n"
    for frame in frames:
        if frame.height:
            file.write(separator + frame.write_ndjson().rstrip().replace("\n", ",\n").encode())
            separator = b",\n"
    file.write(b"\n]}\n")
    file.flush()


def _write_parquet(path: Path, frames: Iterable[pl.DataFrame]) -> None:
    # polars cannot append, but it joins files in constant memory.
    with tempfile.TemporaryDirectory() as folder:
        parts = []
        for count, frame in enumerate(frames):
            parts.append(Path(folder) / f"{count}.parquet")
            frame.write_parquet(parts[-1], compression="lz4", statistics=False)
        with path.open("wb") as file:
            pl.scan_parquet(parts, glob=False).sink_parquet(file)


def _suffix(path: Path) -> str:
    """The format's suffix, under any for compression."""
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() if suffix in _COMPRESSED else suffix
