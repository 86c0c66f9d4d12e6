"""Rows with their labels and weights, as the chunks of an upload."""

import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.errors import InvalidInput
from margrave.inputs.columns import Coded, Column, Numbers, is_missing, narrow, text_of
from margrave.inputs.containers import check_aligned, read_column, read_grid
from margrave.inputs.grid import Grid
from margrave.inputs.options import RawTable, roles_of
from margrave.inputs.tables import Table, table_of
from margrave.results.model import ModelInfo
from margrave.v1 import table_pb2 as pb
from margrave.wire.arrays import pack
from margrave.wire.framing import Parts, field
from margrave.wire.labels import write_labels

# With their labels and weights, this many of the narrowest rows make under a megabyte.
_MOST_CHUNK_ROWS = 2**16
# Up to this many labels all go with every chunk; past it, only those that the chunk uses.
_FEW_LABELS = 256


@dataclass(frozen=True)
class Labelled:
    table: Table
    labels: Coded
    weights: NDArray[np.float64] | Coded | None
    roles: pb.ColumnRoles
    width: int
    options: Mapping[str, Any]

    def pieces(self) -> Iterator[slice]:
        return self.table.pieces(_MOST_CHUNK_ROWS)

    def encode(self, piece: slice) -> Parts:
        """A serialised Chunk message."""
        chunk = pb.Chunk()
        codes, values = self.labels.codes[piece], self.labels.values
        if len(values) > _FEW_LABELS:
            codes, values = narrow(codes, values)
        write_labels(chunk.labels, values)
        chunk.labels.drop_missing = bool(self.options.get("drop_unlabelled"))
        chunk.labels.untyped = bool(self.options.get("untyped_labels"))
        chunk.labels.codes = codes.astype("<i4", copy=False).tobytes()
        if isinstance(self.weights, Coded):
            codes, values = narrow(self.weights.codes[piece], self.weights.values)
            chunk.text_weights.kind, chunk.text_weights.data = pb.COLUMN_KIND_TEXT, codes.tobytes()
            chunk.text_weights.texts.extend(values)
        parts: Parts = [chunk.SerializeToString()]
        if isinstance(self.weights, np.ndarray) and self.table.rows:
            weights = pack(self.weights[piece], pb.DATA_TYPE_FLOAT64)
            parts += field(pb.Chunk.WEIGHTS_FIELD_NUMBER, [weights])
        return parts + field(pb.Chunk.TABLE_FIELD_NUMBER, self.table.encode(piece))


def read_labelled(
    X: Any,
    y: Any,
    sample_weight: Any,
    options: Mapping[str, Any],
    model: ModelInfo | None = None,
) -> Labelled:
    """`y` and `sample_weight` may name columns of X. With many labels, a flat X is a column."""
    check_aligned(
        {"X": X.X if isinstance(X, RawTable) else X, "y": y, "sample_weight": sample_weight}
    )
    labels = None if _is_key(y) else read_column(y, "y")
    grid = read_grid(X, width=1 if labels is not None and len(labels) != 1 else 0)
    answers = []
    if labels is None:
        labels = grid.pop(y, "y")
    elif model is None and (name := _column_of(grid, labels, getattr(y, "name", None))):
        # As in `fit(frame, frame["label"])`, where a model would learn to copy the answer.
        answers = [name]
    weights = None if sample_weight is None else _read_weights(sample_weight, grid)
    roles = roles_of(options, grid)
    roles.ignore.extend(answers)
    table, (rows, width) = table_of(grid, roles.ignore, model), grid.shape
    for role, values in (("y", labels), ("sample_weight", weights)):
        if values is not None and width and len(values) != rows:
            raise InvalidInput(f"X has {rows:,} rows, but {role} has {len(values):,} values")
    return Labelled(table, _code_labels(labels), weights, roles, width, options)


def _is_key(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def _column_of(grid: Grid, labels: Column, name: Any) -> str | None:
    """The labels' name, if X has other columns and one of that name with the same cells."""
    if not isinstance(name, str) or (grid.keys or []).count(name) != 1 or grid.shape[1] == 1:
        return None
    column = grid.get(name, "y")
    if isinstance(column, Numbers) and isinstance(labels, Numbers):
        return name if np.array_equal(column.values, labels.values, equal_nan=True) else None
    if isinstance(column, Coded) and isinstance(labels, Coded):
        same = column.values == labels.values and np.array_equal(column.codes, labels.codes)
        return name if same else None
    return None


def _read_weights(values: Any, grid: Grid) -> NDArray[np.float64] | Coded:
    role = "sample_weight"
    column = grid.pop(values, role) if isinstance(values, str) else read_column(values, role)
    if isinstance(column, Coded):
        # Half a character is no number either, and the server's error names its row.
        texts = (text_of(value).encode(errors="replace").decode() for value in column.values)
        return Coded(column.codes, list(texts))
    if not isinstance(column, Numbers) or column.is_time:
        raise InvalidInput("sample_weight must be numbers")
    weights = column.values.astype(np.float64)
    return weights if column.missing is None else np.where(column.missing, np.nan, weights)


def _code_labels(column: Column) -> Coded:
    """Only labels that can come back as they were given."""
    if isinstance(column, Numbers) and not column.is_time:
        distinct = np.unique(column.values)
        distinct = distinct[distinct == distinct]
        codes = distinct.searchsorted(column.values).astype(np.int32)
        codes[codes == len(distinct)] = -1
        if column.missing is not None:
            codes[column.missing] = -1
        labels = Coded(
            codes, distinct.astype(float if distinct.dtype.kind == "f" else object).tolist()
        )
    elif isinstance(column, Coded):
        # A categorical may list values that no row has.
        codes, values = column.codes, column.values
        labels = Coded(*narrow(codes, values)) if column.is_category else Coded(codes, values)
        labels.values = _of_one_type(labels.values)
    else:
        what = "dates" if isinstance(column, Numbers) else column.what
        raise InvalidInput(f"y holds {what}; labels are numbers, truth values or text")
    # Refuse now what could not be sent later.
    write_labels(pb.Labels(), labels.values)
    return labels


def _of_one_type(values: list[Any]) -> list[Any]:
    if all(isinstance(value, str) for value in values):
        return [text_of(value) for value in values]
    plain = [value.item() if isinstance(value, np.generic) else value for value in values]
    types = {type(value) for value in plain if not is_missing(value)}
    if types in ({bool}, {int}):
        return plain
    if types <= {int, float}:
        return [float(value) for value in plain]
    examples = list({type(value): value for value in plain}.values())
    raise InvalidInput(
        "labels must be all numbers, all truth values or all text, "
        f"but y holds {reprlib.repr(examples)}; convert them to one of those"
    )
