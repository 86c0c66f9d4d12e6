"""A short cut for the commonest request: one named row of plain values.

Going through a frame's columns costs several times as much as the call itself.
"""

import math
import struct
import sys
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from margrave.inputs.grid import LARGEST_EXACT_WHOLE
from margrave.v1 import table_pb2 as pb

# Texts are cached, so this bounds the cache's memory.
_LONGEST_TEXT = 256
_pack_number = struct.Struct("<d").pack


def encode_row(X: Any) -> bytes | None:
    """A serialised Table, or None unless X is one row of numbers, short texts and Nones."""
    names, cells = _names_and_cells(X)
    numbers, columns = [], []
    try:
        head = _names(names)
        for cell in cells:
            kind = type(cell)
            if kind is str and len(cell) <= _LONGEST_TEXT:
                columns.append(_text_column(cell))
            elif kind is float or cell is None or (kind is int and abs(cell) < LARGEST_EXACT_WHOLE):
                numbers.append(_pack_number(math.nan if cell is None else cell))
                columns += _NUMBER_COLUMN, numbers[-1]
            else:
                return None
    except (TypeError, ValueError):
        # The general path names the fault.
        return None
    if len(numbers) < len(names):
        return head + b"".join(columns)
    return head + _matrix(len(numbers)) + b"".join(numbers) if numbers else None


def _names_and_cells(X: Any) -> tuple[tuple[Any, ...], Collection[Any]]:
    if type(X) is list and len(X) == 1 and type(X[0]) is dict:
        X = X[0]
    if type(X) is dict:
        return tuple(X), X.values()
    if (pandas := sys.modules.get("pandas")) and type(X) is pandas.DataFrame and len(X) == 1:
        return tuple(X.columns.tolist()), X.to_numpy(object)[0].tolist()
    if (polars := sys.modules.get("polars")) and type(X) is polars.DataFrame and len(X) == 1:
        return tuple(X.columns), X.row(0)
    return (), ()


@lru_cache(256)
def _names(names: tuple[str, ...]) -> bytes:
    return pb.Table(names=names).SerializeToString()


@lru_cache(1024)
def _text_column(text: str) -> bytes:
    column = pb.Column(
        kind=pb.COLUMN_KIND_TEXT, type=pb.DATA_TYPE_INT32, data=bytes(4), texts=[text]
    )
    return pb.Table(columns=[column]).SerializeToString()


@lru_cache(256)
def _matrix(width: int) -> bytes:
    """Up to its cells, which come last."""
    matrix = pb.Matrix(rows=1, columns=width, data=bytes(8 * width))
    return pb.Table(dense=matrix).SerializeToString()[: -8 * width]


# Up to its cell, likewise.
_NUMBER_COLUMN = pb.Table(columns=[pb.Column(data=bytes(8))]).SerializeToString()[:-8]
