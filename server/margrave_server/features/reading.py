"""A table read by a schema: its numbers, not yet filled or scaled, and its categories."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave.errors import InvalidInput
from margrave.wording import SHOWN, listed
from margrave_server.features.faults import bad_cells, quoted
from margrave_server.features.reshape import as_text, column_at, with_nan
from margrave_server.features.schema import Schema
from margrave_server.features.table import NumberColumn, Table, TextColumn
from margrave_server.learn.arrays import Floats, Indices

# A block stays in the cache between being converted and being used.
_BLOCK_CELLS = 1 << 16
# Fewer rows would not repay the Python that each separate column costs.
_LEAST_COLUMN_ROWS = 500


class Reading:
    """`positions` has the table's own position for each of the schema's used columns."""

    __slots__ = ("_numbers", "_picked", "count", "positions", "schema", "table")

    def __init__(self, schema: Schema, table: Table) -> None:
        self.schema, self.table = schema, table
        self.positions = schema.locate(table)
        self.count, width = table.shape
        self._numbers: Any = table.cells
        self._picked = None
        if isinstance(table.cells, tuple) or schema.dates:
            self._numbers = [
                self._read_numbers(position, column in schema.dates)
                for column, position in zip(
                    schema.used[: schema.number_count].tolist(),
                    self.positions.tolist(),
                    strict=False,
                )
            ]
        elif self.positions is not schema.used or width != schema.number_count:
            self._picked = self.positions[: schema.number_count]

    def sparse_numbers(self) -> csr_array | None:
        """The numbers as a float64 matrix, if the table is sparse."""
        if not isinstance(self._numbers, csr_array):
            return None
        numbers = self._numbers if self._picked is None else self._numbers[:, self._picked]
        numbers = numbers.astype(np.float64, copy=not numbers.has_canonical_format)
        numbers.sum_duplicates()
        return numbers

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        """The numbers, some rows at a time, as C-ordered float64 with NaN for a gap."""
        numbers = self._numbers
        step = _BLOCK_CELLS // (self.schema.number_count + 1) + 1
        if isinstance(numbers, list):
            step = max(step, _LEAST_COLUMN_ROWS)
        for start in range(0, self.count, step):
            rows = slice(start, min(start + step, self.count))
            if isinstance(numbers, list):
                block = np.array([column[rows] for column in numbers], np.float64)
                block = block.reshape(len(numbers), rows.stop - start).T
            else:
                block = numbers if self.count <= step else numbers[rows]
                block = block if self._picked is None else block[:, self._picked]
                block = block if isinstance(block, np.ndarray) else block.toarray()
            yield rows, np.ascontiguousarray(block, np.float64)

    def category_places(self) -> Iterator[tuple[int, Indices]]:
        """For each category column, its position in the table and `Categories.places`."""
        positions = self.positions[self.schema.number_count :].tolist()
        for part, position in zip(self.schema.categories, positions, strict=True):
            yield position, part.places(as_text(column_at(self.table, position)), self.schema.rules)

    def find(self, test: Callable[[Floats, Any], Any]) -> tuple[int, Indices] | None:
        """The position and the rows of the first numeric column where `test(cells, columns)`."""
        if (sparse := self.sparse_numbers()) is not None:
            cells = sparse.tocoo()
            hits = test(cells.data, cells.col)
            rows, columns = cells.row[hits], cells.col[hits]
        else:
            rows, columns = np.hstack(
                [
                    np.add(np.nonzero(test(block, slice(None))), [[part.start], [0]])
                    for part, block in self.blocks()
                ]
            )
        return (int(self.positions[columns[0]]), rows[columns == columns[0]]) if len(rows) else None

    def _read_numbers(self, position: int, is_date: bool) -> NDArray[Any]:
        column = column_at(self.table, position)
        if isinstance(column, NumberColumn):
            values = with_nan(column)
            if column.is_time != is_date and len(rows := np.flatnonzero(~np.isnan(values))):
                fault = "has a plain number" if is_date else "has a time"
                raise bad_cells(self.table, position, rows, fault, _REMEDIES[is_date])
            return values
        column, rules = as_text(column), self.schema.rules
        parsed = list(map(rules.seconds if is_date else rules.number, column.texts))
        if None in parsed:
            bad = [value is None for value in parsed]
            raise bad_texts(self.table, position, column, bad, _REMEDIES[is_date])
        return np.array([*parsed, np.nan])[column.codes]


_REMEDIES = {
    False: "the model reads numbers there. Correct the cells, or fit with it as `categorical`",
    True: "the model reads dates there, such as 2024-01-31 or 2024-01-31T12:00:00Z",
}


def bad_texts(
    table: Table, position: int, column: TextColumn, bad: Any, remedy: str
) -> InvalidInput:
    """The error for the cells whose text is marked in `bad`."""
    rows = np.flatnonzero(np.append(bad, False)[column.codes])
    shown = dict.fromkeys(quoted(column.texts[code]) for code in column.codes[rows[:SHOWN]])
    return bad_cells(table, position, rows, f"has {listed(list(shown))}", remedy)
