"""Tables that write themselves into messages, a few rows at a time."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.errors import InvalidInput, LimitExceeded
from margrave.inputs.columns import Coded, Numbers, Unsendable, narrow, text_of
from margrave.inputs.grid import Grid, Sparse
from margrave.results.model import ModelInfo
from margrave.v1 import table_pb2 as pb
from margrave.wire.arrays import pack, packed_size, write_matrix

# A piece of this size stays in the processor's cache while protobuf and gRPC copy it.
PIECE_BYTES = 2**20
# Names and the like are sent with every piece, so a wide table's pieces are larger, up to this.
_LARGEST_PIECE_BYTES = 3 * 2**20
_BYTES_TO_BE_WORTH_A_COLUMN = 256
# Up to this size a column's texts all go with every piece; past it, only those that the piece uses.
_FEW_TEXT_BYTES = 4096
_TEXT_FRAMING_BYTES = 4


class Table(ABC):
    """Everything that could stop a piece from being written is checked when the table is made."""

    def __init__(self, rows: int, names: list[str], row_bytes: int) -> None:
        self.rows = rows
        self._names = names
        self._row_bytes = row_bytes
        self._repeated_bytes = len(_encode("".join(names), "a column name")) if names else 0
        # Beyond `_row_bytes`, the total size of the rows before each row, where sizes vary.
        self._varying_bytes: NDArray[np.int64] | None = None

    def pieces(self, most_rows: int, piece_bytes: int = PIECE_BYTES) -> Iterator[slice]:
        """Runs of rows that each fit in a message. Even an empty table has one."""
        budget = max(piece_bytes, min(16 * self._repeated_bytes, _LARGEST_PIECE_BYTES))
        step = max(1, min(most_rows, budget // (self._row_bytes or 1)))
        start, before = 0, self._varying_bytes
        while True:
            stop = min(start + step, self.rows)
            if before is not None and before[stop] - before[start] > budget:
                last_to_fit = int(before.searchsorted(before[start] + budget, "right")) - 1
                stop = max(start + 1, last_to_fit)
            yield slice(start, stop)
            if (start := stop) == self.rows:
                return

    def size_of(self, piece: slice) -> int:
        """About how many bytes a piece takes."""
        size = self._repeated_bytes + (piece.stop - piece.start) * self._row_bytes
        if (before := self._varying_bytes) is not None:
            size += before[piece.stop] - before[piece.start]
        return int(size)

    def write(self, message: pb.Table, piece: slice) -> None:
        if self._names:
            message.names.extend(self._names)
        self._write_cells(message, piece)

    @abstractmethod
    def _write_cells(self, message: pb.Table, piece: slice) -> None: ...


class _DenseTable(Table):
    def __init__(self, matrix: NDArray[Any], names: list[str]) -> None:
        super().__init__(len(matrix), names, matrix.shape[1] * packed_size(matrix))
        self._matrix = matrix

    def _write_cells(self, message: pb.Table, piece: slice) -> None:
        write_matrix(message.dense, self._matrix[piece])


class _SparseTable(Table):
    def __init__(self, matrix: Sparse) -> None:
        if matrix.shape[1] >= 2**31:
            raise LimitExceeded(f"X has {matrix.shape[1]:,} columns; at most {2**31 - 1:,} can go")
        super().__init__(matrix.shape[0], [], 8)
        self._matrix = matrix
        self._varying_bytes = matrix.row_starts.astype(np.int64) * (4 + packed_size(matrix.data))

    def _write_cells(self, message: pb.Table, piece: slice) -> None:
        sparse, matrix = message.sparse, self._matrix
        starts = matrix.row_starts[piece.start : piece.stop + 1]
        cells = slice(starts[0], starts[-1])
        sparse.rows, sparse.columns = piece.stop - piece.start, matrix.shape[1]
        sparse.type, sparse.data = pack(matrix.data[cells])
        sparse.indices = matrix.indices[cells].astype("<i4", copy=False).tobytes()
        sparse.row_starts = (starts - starts[0]).astype("<i8", copy=False).tobytes()


class _ColumnTable(Table):
    def __init__(self, columns: list[Numbers | Coded], names: list[str]) -> None:
        super().__init__(len(columns[0]), names, 0)
        self._columns = columns
        self._repeated_bytes += _BYTES_TO_BE_WORTH_A_COLUMN * len(columns)
        self._with_many_texts: set[int] = set()
        for position, column in enumerate(columns):
            if isinstance(column, Numbers):
                self._row_bytes += packed_size(column.values) + (column.gaps is not None)
            else:
                columns[position] = self._add_texts(position, column)

    def _add_texts(self, position: int, column: Coded) -> Coded:
        texts = [text_of(value) for value in column.values]
        where = f"a cell of {_describe(self._names, position)}"
        self._row_bytes += 4
        if len(_encode("    ".join(texts), where)) > _FEW_TEXT_BYTES:
            self._with_many_texts.add(position)
            # The last size is that of a gap, whose code is -1.
            sizes = np.array([len(text.encode()) + _TEXT_FRAMING_BYTES for text in texts] + [0])
            if self._varying_bytes is None:
                self._varying_bytes = np.zeros(self.rows + 1, np.int64)
            self._varying_bytes[1:] += sizes[column.codes].cumsum()
        return Coded(column.codes, texts, column.is_category)

    def _write_cells(self, message: pb.Table, piece: slice) -> None:
        add = message.columns.add
        for position, column in enumerate(self._columns):
            part = add()
            if isinstance(column, Numbers):
                part.type, part.data = pack(column.values[piece])
                if column.is_time:
                    part.kind = pb.COLUMN_KIND_TIME
                if column.gaps is not None:
                    part.gaps = column.gaps[piece].tobytes()
            else:
                codes, texts = column.codes[piece], column.values
                if position in self._with_many_texts:
                    codes, texts = narrow(codes, texts)
                part.kind = pb.COLUMN_KIND_CATEGORY if column.is_category else pb.COLUMN_KIND_TEXT
                part.type, part.data = pack(codes)
                part.texts.extend(texts)


def table_of(grid: Grid, ignored: Collection[str] = (), model: ModelInfo | None = None) -> Table:
    """A column of lists or the like cannot travel, which matters only if it would be read."""
    cells, names = grid.cells, grid.names
    if isinstance(cells, np.ndarray):
        return _DenseTable(cells, names)
    if isinstance(cells, Sparse):
        return _SparseTable(cells)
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
                    f"{_describe(names, position)} holds {column.what}, but a cell must be one "
                    "real number, text or date; split it into columns, or name it in `ignore`",
                    column=name,
                )
            column = Numbers(np.zeros(column.rows, np.uint8))
        columns.append(column)
        kept_names += names[position : position + 1]
    if not columns:
        raise InvalidInput("X has no columns")
    return _ColumnTable(columns, kept_names)


def _describe(names: list[str], position: int) -> str:
    return f"column {reprlib.repr(names[position]) if names else position}"


def _encode(text: str, where: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        near = text[max(error.start - 10, 0) : error.end + 10]
        raise InvalidInput(f"{where} is not valid Unicode, near {near!a}") from None
