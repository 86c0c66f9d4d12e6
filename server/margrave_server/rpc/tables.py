"""Tables and labelled chunks from the wire. Sizes are checked against the bytes that came."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from margrave.errors import InvalidInput, Malformed
from margrave.v1 import table_pb2 as pb
from margrave.wire.arrays import read_matrix, unpack
from margrave.wire.labels import read_labels
from margrave_server.features.table import (
    Column,
    ColumnRoles,
    LabelColumn,
    LabelledTable,
    NumberColumn,
    Table,
    TextColumn,
)
from margrave_server.learn.arrays import Floats
from margrave_server.learn.work import checkpoint
from margrave_server.rpc.typed_rows import read_typed_rows
from margrave_server.service.limits import Limits

_FORMS = "'dense', 'sparse', 'columns' or 'rows'"


def read_table(message: pb.Table, limits: Limits, first_row: int = 0) -> Table:
    """Packed cells are not copied again: the table's arrays are views of them."""
    is_dense, is_sparse = message.HasField("dense"), message.HasField("sparse")
    columns, rows, listed = message.columns, message.rows, message.names
    forms = is_dense + is_sparse + bool(columns) + bool(rows)
    if forms != 1:
        raise Malformed(f"the table has {'several' if forms else 'no'} forms; set one of {_FORMS}")
    if not 0 <= first_row < 2**62:
        raise Malformed(f"first_row cannot be {first_row}")
    names = None
    if listed:
        limits.check("columns", len(listed))
        names = tuple(listed)
    if is_dense:
        matrix = message.dense
        limits.check_shape(matrix.rows, matrix.columns)
        table = Table(read_matrix(matrix), names, first_row)
    elif is_sparse:
        table = Table(_read_sparse(message.sparse, limits), names, first_row)
    elif columns:
        table = Table(_read_columns(message, limits), names, first_row)
    else:
        table = read_typed_rows(rows, names, limits, first_row)
    width = table.shape[1]
    if not width:
        raise InvalidInput("the table has no columns")
    if names and len(names) != width:
        raise Malformed(f"the table has {width} columns but {len(names)} names")
    return table.written_with(tuple(message.missing_values), message.decimal)


def read_chunk(message: pb.Chunk, limits: Limits, first_row: int) -> LabelledTable:
    table = read_table(message.table, limits, first_row)
    rows = table.shape[0]
    return LabelledTable(
        table, _read_label_column(message.labels, rows), _read_weights(message, rows)
    )


def read_roles(message: pb.ColumnRoles) -> ColumnRoles:
    given: dict[str, Any] = {
        field.name: value if isinstance(value, str | bool) else tuple(value)
        for field, value in message.ListFields()
    }
    return ColumnRoles(**given)


def _read_weights(message: pb.Chunk, rows: int) -> Floats | TextColumn | None:
    if message.HasField("text_weights"):
        column = _read_column(message.text_weights)
        if message.weights or not isinstance(column, TextColumn) or len(column.codes) != rows:
            raise Malformed(
                "'text_weights' must have a text for each row, and go without 'weights'"
            )
        return column
    if (weights := message.weights) and len(weights) != rows:
        raise Malformed(f"there are {rows:,} rows but {len(weights):,} weights")
    return np.array(weights) if weights else None


def _read_sparse(message: pb.SparseMatrix, limits: Limits) -> csr_array:
    rows, columns = message.rows, message.columns
    limits.check_shape(rows, columns)
    data = unpack("the sparse matrix", message.data, message.type)
    indices = unpack("'indices'", message.indices, pb.DATA_TYPE_INT32)
    starts = unpack("'row_starts'", message.row_starts, pb.DATA_TYPE_INT64)
    if min(rows, columns) < 0 or len(starts) != rows + 1:
        raise Malformed(
            f"the sparse matrix is declared as {rows} × {columns} but has {len(starts)} row starts"
        )
    if len(indices) != len(data):
        raise Malformed(f"the sparse matrix has {len(data)} cells but {len(indices)} indices")
    if starts[0] != 0 or starts[-1] != len(data) or (starts[1:] < starts[:-1]).any():
        raise Malformed(f"the sparse matrix's row starts must rise from 0 to {len(data)}")
    if len(indices) and not 0 <= indices.min() <= indices.max() < columns:
        raise Malformed(f"the sparse matrix has an index outside its {columns} columns")
    matrix = csr_array((data, indices, starts.astype(np.int32)), shape=(rows, columns))
    if not matrix.has_canonical_format:
        # Repeats are added as float64, so that small integers cannot wrap around.
        matrix = csr_array((data.astype(np.float64), indices.copy(), matrix.indptr), matrix.shape)
        matrix.sum_duplicates()
    return matrix


def _read_columns(message: pb.Table, limits: Limits) -> tuple[Column, ...]:
    limits.check("columns", len(message.columns))
    columns: list[Column] = []
    names, rows = message.names, 0
    for position, each in enumerate(message.columns):
        checkpoint()
        try:
            column = _read_column(each)
            length = len(column.codes if isinstance(column, TextColumn) else column.values)
            if columns and length != rows:
                raise Malformed(f"it has {length:,} cells but the first has {rows:,}")
        except Malformed as error:
            name = names[position] if position < len(names) else str(position)
            raise Malformed(error.message, column=name) from None
        rows = length
        limits.check("rows", rows)
        columns.append(column)
    return tuple(columns)


def _read_column(message: pb.Column) -> Column:
    kind, data_type = message.kind, message.type
    is_text = kind in (pb.COLUMN_KIND_TEXT, pb.COLUMN_KIND_CATEGORY)
    if is_text and data_type not in (pb.DATA_TYPE_UNSPECIFIED, pb.DATA_TYPE_INT32):
        raise Malformed("its positions in 'texts' must be int32")
    if not is_text and kind not in (pb.COLUMN_KIND_UNSPECIFIED, pb.COLUMN_KIND_TIME):
        raise Malformed(f"it has the unknown kind {kind}")
    values = unpack("it", message.data, pb.DATA_TYPE_INT32 if is_text else data_type)
    gaps = unpack("it", marks, pb.DATA_TYPE_BOOL) if (marks := message.gaps) else None
    if gaps is not None and len(gaps) != len(values):
        raise Malformed(f"it has {len(values):,} cells but {len(gaps):,} gap marks")
    if not is_text:
        if message.texts:
            raise Malformed("it has texts, but its kind is neither text nor category")
        return NumberColumn(values, gaps, kind == pb.COLUMN_KIND_TIME)
    codes = np.maximum(values, -1) if gaps is None else np.where(gaps | (values < 0), -1, values)
    texts = tuple(message.texts)
    if (codes.max(initial=-1) if len(codes) != 1 else codes[0]) >= len(texts):
        raise Malformed(f"it points past its {len(texts):,} texts")
    return TextColumn(codes, texts, kind == pb.COLUMN_KIND_CATEGORY)


def _read_label_column(message: pb.Labels, rows: int) -> LabelColumn:
    values = read_labels(message)
    if message.HasField("codes"):
        codes = unpack("the labels' 'codes'", message.codes, pb.DATA_TYPE_INT32)
        if codes.max(initial=-1) >= len(values):
            raise Malformed(f"a label's code points past the {len(values):,} labels listed")
    else:
        positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(positions.__getitem__, values), np.int32, len(values))
        values = tuple(positions)
    if len(codes) != rows:
        raise Malformed(f"there are {rows:,} rows but {len(codes):,} labels")
    return LabelColumn(codes, values, message.drop_missing, message.untyped)
