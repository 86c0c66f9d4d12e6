"""Telling one kind of container from another."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.errors import InvalidInput
from margrave.inputs.columns import Column, Unsendable, from_array, from_objects
from margrave.inputs.grid import Grid, is_exact
from margrave.inputs.options import RawTable, notation_of
from margrave.wording import counted

_PLAIN_NUMBERS = {int, float, np.float64}
# Up to these sizes, reading is too quick to be worth handing to a thread.
_FEW_ROWS, _FEW_SPARSE_CELLS = 200, 40_000


def read_grid(X: Any, width: int) -> Grid:
    """A flat X is one row, unless `width`, the number of columns expected, is 1."""
    if isinstance(X, np.ndarray):
        return _from_array(X, width)
    if isinstance(X, list | tuple):
        return _from_rows(X, width)
    if hasattr(X, "tocsr"):
        return _from_sparse(X)
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if isinstance(X, RawTable):
        inner = read_grid(X.X, width)
        inner.notation += notation_of(X)
        return inner
    # narwhals takes a while to import, and arrays do without it.
    from margrave.inputs import frames

    if (grid := frames.from_frame(X)) is not None:
        return grid
    if (row := frames.named_row(X)) and (width != 1 or len(row) == 1):
        return _from_records([row])
    if (column := frames.from_series(X)) is not None:
        return Grid([column]) if width == 1 else _from_rows([list(np.asarray(X))], width)
    if hasattr(X, "__array__"):
        return _from_array(np.asarray(X), width)
    if _is_sequence(X):
        return _from_rows(list(X), width)
    raise _not_a_table(X)


def read_column(values: Any, role: str) -> Column:
    """One value for each row, flat or as a table of one column."""
    if isinstance(values, Iterator):
        values = list(values)
    if (column := _flat_column(values)) is not None and not isinstance(column, Unsendable):
        return column
    if isinstance(values, Mapping) or hasattr(values, "tocsr") or not _is_sequence(values):
        raise InvalidInput(f"{role} must have one value for each row, not {reprlib.repr(values)}")
    grid = read_grid(values, width=1)
    if grid.shape[1] != 1:
        raise InvalidInput(f"{role} must have one value for each row, not the shape {grid.shape}")
    grid.keys = [role]
    return grid.pop(role, role)


def check_aligned(parts: Mapping[Any, Any]) -> None:
    """Refuse pandas objects whose rows would pair up one way by position and another by index."""
    indexes = {name: part.index for name, part in parts.items() if hasattr(part, "iloc")}
    for (first, one), (second, other) in pairwise(indexes.items()):
        differ = (len(one), one.nlevels) == (len(other), other.nlevels) and not one.equals(other)
        if differ and one.isin(other).all() and other.isin(one).all():
            raise InvalidInput(
                f"the indexes of {first} and {second} hold the same labels in different orders; "
                "put them in one order, or pass arrays to pair the rows by position",
                code="misaligned_index",
            )


def is_large(X: Any) -> bool:
    """Whether reading X may take long enough to hold up an event loop."""
    if isinstance(X, RawTable):
        X = X.X
    if isinstance(X, np.ndarray):
        return X.dtype.kind not in "biuf" and len(X.flat) > _FEW_ROWS
    if hasattr(X, "tocsr"):
        return bool(X.nnz > _FEW_SPARSE_CELLS)
    if isinstance(X, Mapping):
        X = next(iter(X.values()), ())
        if not _is_sequence(X):
            return False
    return not isinstance(X, Sized) or len(X) > _FEW_ROWS


def _is_sequence(values: Any) -> bool:
    if isinstance(values, str | bytes | Set):
        return False
    has_items = isinstance(values, Iterable) or hasattr(values, "__array__")
    return (has_items or hasattr(values, "__arrow_c_stream__")) and getattr(values, "ndim", 1) != 0


def _flat_column(values: Any) -> Column | None:
    if isinstance(values, Mapping) or hasattr(values, "columns") or not _is_sequence(values):
        return None
    if isinstance(values, np.ndarray):
        return from_array(values)
    if isinstance(values, Sequence):
        return from_objects(values)
    from margrave.inputs import frames

    if (column := frames.from_series(values)) is not None:
        return column
    is_array = hasattr(values, "__array__")
    return from_array(np.asarray(values)) if is_array else from_objects(list(values))


def _from_array(array: NDArray[Any], width: int) -> Grid:
    if names := array.dtype.names:
        return Grid([from_array(array.reshape(-1)[name]) for name in names], list(names))
    if array.ndim == 1:
        array = array.reshape(-1, width if width == 1 or not array.size else array.size)
    elif array.ndim != 2:
        raise InvalidInput(f"X must have rows and columns, not the shape {array.shape}")
    if type(array) is not np.ndarray and not np.ma.is_masked(array):
        array = np.asarray(array)
    if array.dtype.kind in "biuf" and type(array) is np.ndarray:
        return Grid(array)
    return Grid([from_array(column) for column in array.T])


def _from_rows(rows: Sequence[Any], width: int) -> Grid:
    first = rows[0] if rows else None
    if isinstance(first, Mapping):
        return _from_records(rows)
    if hasattr(first, "iloc"):
        from margrave.inputs import frames

        if frames.named_row(first):
            return _from_records([frames.named_row(row) for row in rows])
    if not _is_sequence(first):
        if not rows:
            return Grid(np.empty((0, width)))
        return Grid([from_objects(rows)]) if width == 1 else _from_rows([rows], width)
    if (matrix := _plain_matrix(rows)) is not None:
        return _from_array(matrix, width)
    for number, row in enumerate(rows):
        if isinstance(row, Mapping) or not isinstance(row, Sized) or not _is_sequence(row):
            raise InvalidInput("X has a row that is not a list, as its first is", rows=[number])
        if len(row) != len(rows[0]):
            message = f"X has a row of {len(row)} cells, but its first has {len(rows[0])}"
            raise InvalidInput(message, rows=[number])
    keys = list(fields) if (fields := getattr(first, "_fields", None)) else None
    grid = Grid([from_objects(column) for column in zip(*rows, strict=True)], keys)
    if keys and (type(first).__name__, keys[0]) == ("Pandas", "Index"):
        # These rows come from `frame.itertuples()`.
        grid.pop("Index", "the index")
    return grid


def _plain_matrix(rows: Sequence[Any]) -> NDArray[Any] | None:
    """The rows as one array, if they are all numbers and lose nothing that way."""
    first = rows[0]
    if type(first) is not np.ndarray and (
        type(first) not in (list, tuple) or not set(map(type, first)) <= _PLAIN_NUMBERS
    ):
        return None
    try:
        matrix = np.array(rows)
    except ValueError:
        return None
    return matrix if matrix.dtype.kind in "biuf" and is_exact(matrix) else None


def _from_records(records: Sequence[Any]) -> Grid:
    """A key that some records lack is a missing value in those."""
    merged: dict[Any, Any] = {}
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise InvalidInput("X has a row that is not a dict, as its first is", rows=[number])
        merged.update(record)
    keys = list(merged)
    return Grid([from_objects([record.get(key) for record in records]) for key in keys], keys)


def _from_mapping(mapping: Mapping[Any, Any]) -> Grid:
    """A dict of columns, or else one row."""
    if not all(_is_sequence(v) and not isinstance(v, Mapping) for v in mapping.values()):
        return _from_records([mapping])
    check_aligned(mapping)
    columns = []
    for key, values in mapping.items():
        column = _flat_column(values)
        columns.append(read_column(values, repr(key)) if column is None else column)
        if len(columns[-1]) != len(columns[0]):
            raise InvalidInput(
                f"it has {counted(len(columns[-1]), 'cell')}, "
                f"but the first column has {len(columns[0])}",
                column=str(key),
            )
    return Grid(columns, list(mapping))


def _from_sparse(matrix: Any) -> Grid:
    if matrix.ndim > 2 or matrix.dtype.kind not in "biuf":
        raise InvalidInput(
            f"a sparse X must be a matrix of real numbers, not {matrix.shape} of {matrix.dtype}"
        )
    return Grid((matrix if matrix.ndim == 2 else matrix.reshape(1, -1)).tocsr())


def _not_a_table(X: Any) -> InvalidInput:
    remedy = "read the file first" if isinstance(X, str | PathLike) else "give one of those"
    return InvalidInput(
        f"X is {reprlib.repr(X)}, not an array, a data frame, a sparse matrix, "
        f"a list of rows or a dict; {remedy}"
    )
