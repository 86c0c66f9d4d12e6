"""Tables joined, cut and taken apart, with no regard to what their cells mean."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from margrave.errors import Malformed
from margrave_server.features.table import (
    Column,
    LabelColumn,
    LabelledTable,
    NumberColumn,
    Table,
    TextColumn,
)
from margrave_server.learn.arrays import Floats, Indices

V = TypeVar("V")


def column_at(table: Table, position: int) -> Column:
    if isinstance(table.cells, tuple):
        return table.cells[position]
    if isinstance(table.cells, csr_array):
        return NumberColumn(table.cells[:, [position]].toarray()[:, 0])
    return NumberColumn(table.cells[:, position])


def with_nan(column: NumberColumn) -> NDArray[Any]:
    """The values, with NaN for each missing one."""
    return column.values if column.gaps is None else np.where(column.gaps, np.nan, column.values)


def as_text(column: Column) -> TextColumn:
    if isinstance(column, TextColumn):
        return column
    present = ~np.isnan(with_nan(column))
    distinct, places = np.unique(column.values[present], return_inverse=True)
    codes = np.full(len(present), -1, np.int32)
    codes[present] = places
    return TextColumn(codes, tuple(str(as_typed(value)) for value in distinct.tolist()))


def as_typed(number: float) -> float:
    """0.1 for the 0.10000000149 that a float32 makes of it. Other numbers are unchanged."""
    if isinstance(number, int) or number.is_integer():
        return number + 0.0 if isinstance(number, float) else number
    single = np.float32(number)
    return float(str(single)) if float(single) == number else number


def take(table: Table, positions: Indices) -> Table:
    cells = table.cells
    if isinstance(cells, tuple):
        cells = tuple(_take_cells(column, positions) for column in cells)
    else:
        cells = cells[positions]
    return replace(table, cells=cells, origins=table.row_numbers(positions))


def _take_cells(column: Column, positions: Indices) -> Column:
    if isinstance(column, TextColumn):
        return column.take(positions)
    gaps = None if column.gaps is None else column.gaps[positions]
    return replace(column, values=column.values[positions], gaps=gaps)


def concatenate(chunks: Sequence[LabelledTable]) -> LabelledTable:
    """One upload from at least one chunk."""
    chunks = [chunk for chunk in chunks if chunk.table.shape[0]] or chunks[:1]
    if len(chunks) == 1:
        return chunks[0]
    weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
    if 0 < len(weights) < len(chunks):
        raise Malformed("some chunks have weights and others have none")
    return LabelledTable(
        _join_tables([chunk.table for chunk in chunks]),
        _join_labels([chunk.labels for chunk in chunks]),
        _join_weights(weights) if weights else None,
    )


def _join_weights(parts: Sequence[Floats | TextColumn]) -> Floats | TextColumn:
    joined = _join_columns([p if isinstance(p, TextColumn) else NumberColumn(p) for p in parts])
    return joined if isinstance(joined, TextColumn) else joined.values


def _join_tables(tables: Sequence[Table]) -> Table:
    first = tables[0]
    if any((table.names, table.shape[1]) != (first.names, first.shape[1]) for table in tables):
        raise Malformed("the chunks do not all have the same columns")
    parts: list[Any] = [table.cells for table in tables]
    if any(isinstance(part, tuple) for part in parts):
        columns = ([column_at(table, at) for table in tables] for at in range(first.shape[1]))
        return replace(first, cells=tuple(map(_join_columns, columns)))
    if any(isinstance(part, csr_array) for part in parts):
        return replace(first, cells=vstack([csr_array(part) for part in parts], format="csr"))
    return replace(first, cells=np.concatenate(parts))


def _join_columns(parts: Sequence[Column]) -> Column:
    """A column may be numbers in one chunk and text in the next."""
    numbers = [part for part in parts if isinstance(part, NumberColumn)]
    is_time = any(part.is_time for part in numbers)
    if len(numbers) == len(parts):
        gaps = None
        if any(part.gaps is not None for part in numbers):
            gaps = np.concatenate([np.isnan(with_nan(part)) for part in numbers])
        return NumberColumn(np.concatenate([part.values for part in numbers]), gaps, is_time)
    if is_time:
        raise Malformed("a column is times in one chunk and text in another")
    texts = [as_text(part) for part in parts]
    codes, distinct = _join_codes([(part.codes, part.texts) for part in texts])
    return TextColumn(codes, distinct, any(part.is_category for part in texts))


def _join_labels(parts: Sequence[LabelColumn]) -> LabelColumn:
    types = {type(part.values[0]) for part in parts if part.values}
    if len(types) > 1 and types != {int, float}:
        raise Malformed("the chunks' labels are of different types")
    codes, values = _join_codes([(part.codes, part.values) for part in parts])
    values = tuple(map(float, values)) if float in types else values
    return replace(parts[0], codes=codes, values=values)


def _join_codes(
    parts: Sequence[tuple[NDArray[Any], tuple[V, ...]]],
) -> tuple[NDArray[np.int32], tuple[V, ...]]:
    places: dict[V, int] = {}
    joined = []
    for codes, values in parts:
        moved = [places.setdefault(value, len(places)) for value in values]
        joined.append(np.array([*moved, -1], np.int32)[np.maximum(codes, -1)])
    return cast(NDArray[np.int32], np.concatenate(joined)), tuple(places)
