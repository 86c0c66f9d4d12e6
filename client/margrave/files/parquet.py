"""Parquet files, whose columns already have types."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

from margrave.errors import InvalidInput
from margrave.files.reading import Reading
from margrave.files.source import CellBatch, Source
from margrave.wording import listed, shown

# A few megabytes. A batch has a cost for each column, so a wide file gets larger ones.
BATCH_CELLS = 1 << 20
LEAST_BATCH_ROWS = 2000


def read_parquet(path: Path, reading: Reading) -> Source:
    return Source(_batches(path, reading), unit="row", index_columns=_pandas_index(path))


def _pandas_index(path: Path) -> tuple[str, ...]:
    with path.open("rb") as file:
        try:
            described = json.loads(pl.read_parquet_metadata(file).get("pandas", "{}"))
        except pl.exceptions.PolarsError as error:
            raise _damaged(error) from None
    # A plain range is described by an object, and has no column.
    return tuple(name for name in described.get("index_columns", ()) if isinstance(name, str))


def _batches(path: Path, reading: Reading) -> Iterator[CellBatch]:
    try:
        table = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        unusable = table.select(cs.nested() | cs.binary()).collect_schema().names()
        if unusable:
            names = listed([shown(name) for name in unusable])
            reading.notice(f"Skipped {names}: a cell must be one number, date or text.")
        table = table.drop(cs.by_name(unusable))
        rows = max(BATCH_CELLS // max(len(table.collect_schema()), 1), LEAST_BATCH_ROWS)
        done = 0
        for cells in table.collect_batches(chunk_size=rows):
            yield CellBatch(cells, done + 1 + np.arange(cells.height))
            done += cells.height
        if not done:
            yield CellBatch(table.clear().collect(), np.arange(0))
    except pl.exceptions.PolarsError as error:
        raise _damaged(error) from None


def _damaged(error: Exception) -> InvalidInput:
    return InvalidInput(f"the Parquet file is damaged or cut short: {shown(error, 120)}")
