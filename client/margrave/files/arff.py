"""Weka's ARFF files."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import arff
import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files.source import CellBatch, Source
from margrave.files.text import Block
from margrave.wording import shown

_START = re.compile(r"(\s*%.*\n)*+\s*@relation\s", re.IGNORECASE)
_NOT_NOMINAL = re.compile(
    r"""^\s*@attribute\s+('.*?'|".*?"|\S+)\s+(numeric|real|integer|date)\b.*""", re.IGNORECASE
)
# About a block of delimited text, at a usual width.
_BATCH_ROWS = 20_000


def looks_like_arff(block: Block) -> bool:
    return _START.match(block.text) is not None


def read_arff(blocks: Iterable[Block]) -> Source:
    return Source(_batches(blocks), points_are_decimal=True)


def _batches(blocks: Iterable[Block]) -> Iterator[CellBatch]:
    line, text = 0, ""

    def lines() -> Iterator[str]:
        nonlocal line, text
        for line, text in (numbered for block in blocks for numbered in block.numbered()):  # noqa: B007
            # Declared as strings, cells keep their spelling. The library reads no dates.
            yield _NOT_NOMINAL.sub(r"@attribute \1 string", text)

    try:
        table = arff.load(lines(), return_type=arff.DENSE_GEN)
        schema = {
            name: pl.Categorical if isinstance(kind, list) else pl.String
            for name, kind in table["attributes"]
        }
        numbered = ((line, row) for row in table["data"])
        while True:
            rows = list(islice(numbered, _BATCH_ROWS))
            cells = pl.DataFrame([row for _, row in rows], schema=schema, orient="row")
            yield CellBatch(cells, np.array([at for at, _ in rows], dtype=np.int64))
            if len(rows) < _BATCH_ROWS:
                return
    except InvalidInput:
        raise
    except (arff.ArffException, ValueError) as error:
        raise InvalidInput(
            f"line {line} is not valid ARFF, or the file is cut short ({type(error).__name__}): "
            + shown(text.strip())
        ) from None
