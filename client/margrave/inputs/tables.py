"""Tables that encode themselves, a few rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.errors import InvalidInput, LimitExceeded
from margrave.inputs.columns import Coded, Numbers, Unsendable, narrow, text_of
from margrave.inputs.grid import Grid
from margrave.results.model import ModelInfo
from margrave.v1 import table_pb2 as pb
from margrave.wire.arrays import DTYPES, data_type_of, pack
from margrave.wire.framing import Parts, field

# A piece of this size stays in the processor's cache while gRPC and the server copy it.
PIECE_BYTES = 2**20
# Below gRPC's default limit, for a proxy that has it.
LARGEST_PIECE_BYTES = 3 * 2**20
# A wide table gets larger pieces: its names go with each, and the server works on blocks of rows.
_BYTES_TO_BE_WORTH_A_COLUMN = 256
_BLOCK_ROWS = 128
_FEWEST_ROWS = 12 * _BLOCK_ROWS
# Up to this size a column's texts all go with every piece; past it, only those that the piece uses.
_FEW_TEXT_BYTES = 4096
_TEXT_FRAMING_BYTES = 4


class Table(ABC):
    """Everything that could stop a piece from being encoded is checked when the table is made.

    `head` is the serialised fields that go with every piece, such as the names.
    """

    def __init__(self, rows: int, head: bytes, row_bytes: int) -> None:
        self.rows = rows
        self._head = head
        self._row_bytes = row_bytes
        self._repeated_bytes = len(head)
        # Beyond `_row_bytes`, the total size of the rows before each row, where sizes vary.
        self._varying_bytes: NDArray[np.int64] | None = None

    def pieces(self, most_rows: int, piece_bytes: int = PIECE_BYTES) -> Iterator[slice]:
        """Runs of rows that each fit in a message. Even an empty table has one."""
        worthwhile = max(16 * self._repeated_bytes, _FEWEST_ROWS * self._row_bytes)
        budget = max(piece_bytes, min(worthwhile, LARGEST_PIECE_BYTES))
        step = max(1, min(most_rows, budget // (self._row_bytes or 1)))
        step = step // _BLOCK_ROWS * _BLOCK_ROWS or step
        start, before = 0, self._varying_bytes
        while True:
            stop = min(start + step, self.rows)
            if before is not None and self.size_of(slice(start, stop)) > budget:
                sizes = before[start:stop] - before[start]
                sizes += self._row_bytes * np.arange(stop - start)
                stop = start + max(1, int(sizes.searchsorted(budget, "right")) - 1)
            yield slice(start, stop)
            if (start := stop) == self.rows:
                return

    def size_of(self, piece: slice) -> int:
        """About how many bytes a piece takes."""
        size = self._repeated_bytes + (piece.stop - piece.start) * self._row_bytes
        if (before := self._varying_bytes) is not None:
            size += before[piece.stop] - before[piece.start]
        return int(size)

    @abstractmethod
    def encode(self, piece: slice) -> Parts:
        """A serialised Table message."""


class _DenseTable(Table):
    def __init__(self, matrix: NDArray[Any], head: bytes) -> None:
        self._matrix, self._type = matrix, data_type_of(matrix)
        super().__init__(len(matrix), head, matrix.shape[1] * DTYPES[self._type].itemsize)

    def encode(self, piece: slice) -> Parts:
        cells = self._matrix[piece]
        head = pb.Matrix(rows=len(cells), columns=cells.shape[1], type=self._type)
        data = field(pb.Matrix.DATA_FIELD_NUMBER, [pack(cells, self._type)])
        return [self._head, *field(pb.Table.DENSE_FIELD_NUMBER, [head.SerializeToString(), *data])]


class _SparseTable(Table):
    def __init__(self, matrix: Any, head: bytes) -> None:
        if matrix.shape[1] >= 2**31:
            raise LimitExceeded(f"X has {matrix.shape[1]:,} columns; at most {2**31 - 1:,} can go")
        super().__init__(matrix.shape[0], head, 8)
        self._matrix, self._type = matrix, data_type_of(matrix.data)
        cell_bytes = 4 + DTYPES[self._type].itemsize
        self._varying_bytes = matrix.indptr.astype(np.int64) * cell_bytes

    def encode(self, piece: slice) -> Parts:
        matrix, message = self._matrix, pb.SparseMatrix
        starts = matrix.indptr[piece.start : piece.stop + 1]
        cells = slice(starts[0], starts[-1])
        head = message(rows=len(starts) - 1, columns=matrix.shape[1], type=self._type)
        parts: Parts = [
            head.SerializeToString(),
            *field(message.DATA_FIELD_NUMBER, [pack(matrix.data[cells], self._type)]),
            *field(message.INDICES_FIELD_NUMBER, [pack(matrix.indices[cells], pb.DATA_TYPE_INT32)]),
            *field(message.ROW_STARTS_FIELD_NUMBER, [pack(starts - starts[0], pb.DATA_TYPE_INT64)]),
        ]
        return [self._head, *field(pb.Table.SPARSE_FIELD_NUMBER, parts)]


class _ColumnTable(Table):
    def __init__(self, columns: list[Numbers | Coded], names: list[str], head: bytes) -> None:
        super().__init__(len(columns[0]), head, 0)
        self._columns = columns
        self._repeated_bytes += _BYTES_TO_BE_WORTH_A_COLUMN * len(columns)
        self._with_many_texts: set[int] = set()
        for position, column in enumerate(columns):
            if isinstance(column, Numbers):
                cell_bytes = DTYPES[data_type_of(column.values)].itemsize
                self._row_bytes += cell_bytes + (column.missing is not None)
            else:
                columns[position] = self._add_texts(position, column, names)

    def _add_texts(self, position: int, column: Coded, names: list[str]) -> Coded:
        texts = [text_of(value, column.is_category) for value in column.values]
        try:
            sizes = [len(text.encode()) + _TEXT_FRAMING_BYTES for text in texts]
        except UnicodeEncodeError as error:
            raise _not_unicode(
                "a cell", error, names[position] if names else str(position)
            ) from None
        self._row_bytes += 4
        if sum(sizes) <= _FEW_TEXT_BYTES:
            self._repeated_bytes += sum(sizes)
        else:
            self._with_many_texts.add(position)
            if self._varying_bytes is None:
                self._varying_bytes = np.zeros(self.rows + 1, np.int64)
            # The last size is that of a missing value, whose code is -1.
            self._varying_bytes[1:] += np.array([*sizes, 0])[column.codes].cumsum()
        return Coded(column.codes, texts, column.is_category)

    def encode(self, piece: slice) -> Parts:
        parts: Parts = [self._head]
        for position, column in enumerate(self._columns):
            if isinstance(column, Numbers):
                kind = pb.COLUMN_KIND_TIME if column.is_time else pb.COLUMN_KIND_UNSPECIFIED
                cells = column.values[piece]
                head = pb.Column(kind=kind, type=data_type_of(cells))
                if column.missing is not None:
                    head.gaps = column.missing[piece].tobytes()
            else:
                kind = pb.COLUMN_KIND_CATEGORY if column.is_category else pb.COLUMN_KIND_TEXT
                cells, texts = column.codes[piece], column.values
                if position in self._with_many_texts:
                    cells, texts = narrow(cells, texts)
                head = pb.Column(kind=kind, type=pb.DATA_TYPE_INT32, texts=texts)
            data = field(pb.Column.DATA_FIELD_NUMBER, [pack(cells, head.type)])
            parts += field(pb.Table.COLUMNS_FIELD_NUMBER, [head.SerializeToString(), *data])
        return parts


def table_of(grid: Grid, ignored: Collection[str] = (), model: ModelInfo | None = None) -> Table:
    """A column of lists or the like cannot travel, which matters only if it would be read."""
    cells, names = grid.cells, grid.names
    if isinstance(cells, np.ndarray):
        return _DenseTable(cells, _encode_names(names) + grid.notation)
    if not isinstance(cells, list):
        return _SparseTable(cells, grid.notation)
    columns: list[Numbers | Coded] = []
    kept_names = []
    for position, column in enumerate(cells):
        if isinstance(column, Unsendable):
            name = names[position] if names else str(position)
            kind = {f.name: f.kind for f in model.features}.get(name) if model else None
            if kind is None and names and model and model.named_columns:
                continue
            if kind != "ignored" and name not in ignored:
                raise InvalidInput(
                    f"it holds {column.what}, but a cell must be one real number, text or date; "
                    "split it into columns, or leave it out",
                    code="nested_cells",
                    setting="ignore",
                    column=name,
                )
            column = Numbers(np.zeros(column.rows, np.uint8))
        columns.append(column)
        kept_names += names[position : position + 1]
    if not columns:
        raise InvalidInput("X has no columns")
    return _ColumnTable(columns, kept_names, _encode_names(kept_names) + grid.notation)


def _encode_names(names: list[str]) -> bytes:
    try:
        "".join(names).encode()
    except UnicodeEncodeError as error:
        raise _not_unicode("a column name", error) from None
    return pb.Table(names=names).SerializeToString() if names else b""


def _not_unicode(where: str, error: UnicodeEncodeError, column: str | None = None) -> InvalidInput:
    near = error.object[max(error.start - 10, 0) : error.start + 10]
    return InvalidInput(f"{where} is not valid Unicode, near {near!a}", column=column)
