"""Numeric columns, read a block of rows at a time from whatever holds them."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, as_dense

# A block stays in the processor's cache between being converted and being used.
_BLOCK_CELLS = 1 << 16
# Fewer rows would not repay the Python that each separate column costs.
_LEAST_COLUMN_ROWS = 500
# A sample's rows: fewer in a wide table, so that it costs less than a pass over the cells.
_SAMPLE_CELLS, _LEAST_SAMPLE_ROWS, _MOST_SAMPLE_ROWS = 1 << 16, 256, 1024
# Rarer columns are words or pixels, about which a sample says nothing.
_LEAST_SAMPLED = 1 / 40


class NumberBlocks:
    """Cells come out as float64, with NaN for a missing value.

    Args:
        source: A matrix, or at least one column.
        picked: The matrix's columns to read, if not all of them.
        missing: Further values that are missing.
        knee: Unless it is zero, a cell x comes out as sign(x) log(1 + |x| / knee).
    """

    def __init__(
        self,
        source: NDArray[Any] | csr_array | list[NDArray[Any]],
        picked: Indices | None = None,
        missing: Collection[float] = (),
        knee: float = 0.0,
    ) -> None:
        if isinstance(source, csr_array) and picked is not None:
            source, picked = source[:, picked], None
        self._source: Any = source
        self._picked = picked
        self._missing, self.knee = list(missing), knee
        if isinstance(source, list):
            self.rows, self.width = len(source[0]), len(source)
        else:
            self.rows, self.width = (
                source.shape[0],
                source.shape[1] if picked is None else len(picked),
            )

    @cached_property
    def sparse(self) -> csr_array | None:
        """The cells as a canonical matrix, if they came sparse and zero is a value."""
        if not isinstance(self._source, csr_array) or 0 in self._missing:
            return None
        numbers: csr_array = self._source
        is_changed = numbers.dtype != np.float64 or self._missing or self.knee
        if is_changed or not numbers.has_canonical_format:
            numbers = numbers.astype(np.float64)
            numbers.sum_duplicates()
            numbers.data = self._floats(numbers.data)
        return numbers

    def blocks(self) -> Iterator[tuple[slice, Floats]]:
        step = _BLOCK_CELLS // (self.width + 1) + 1
        if isinstance(self._source, list):
            step = max(step, _LEAST_COLUMN_ROWS)
        for start in range(0, self.rows, step):
            rows = slice(start, min(start + step, self.rows))
            yield rows, self.take(rows)

    def take(self, rows: slice | Indices, columns: Indices | None = None) -> Floats:
        source = self._source
        if isinstance(source, list):
            chosen = source if columns is None else [source[at] for at in columns.tolist()]
            return self._floats(np.array([column[rows] for column in chosen], np.float64).T)
        if self._picked is not None:
            columns = self._picked if columns is None else self._picked[columns]
        block = source[rows] if columns is None else source[rows][:, columns]
        return self._floats(as_dense(block))

    def column(self, position: int) -> Floats:
        if isinstance(self._source, csr_array):
            return self._floats(self._by_column[:, [position]].toarray()[:, 0])
        return self.take(slice(None), np.array([position]))[:, 0]

    @cached_property
    def sample(self) -> "Sample":
        wanted = min(max(_SAMPLE_CELLS // self.width, _LEAST_SAMPLE_ROWS), _MOST_SAMPLE_ROWS)
        rows = evenly_spaced(self.rows, wanted)
        if self.sparse is None:
            cells = self.take(rows).T.copy()
            columns = np.flatnonzero(_count(cells != 0) > _LEAST_SAMPLED * len(rows))
            return Sample(columns, cells[columns])
        some = self.sparse[rows]
        entries = np.bincount(some.indices, some.data != 0, self.width)
        columns = np.flatnonzero(entries > _LEAST_SAMPLED * len(rows))
        return Sample(columns, some[:, columns].T.toarray(order="C"))

    @cached_property
    def _by_column(self) -> Any:
        return self._source.tocsc()

    def _floats(self, cells: NDArray[Any]) -> Floats:
        cells = np.ascontiguousarray(cells, np.float64)
        if self._missing:
            cells = np.where(np.isin(cells, self._missing), np.nan, cells)
        if self.knee:
            # A quotient could overflow.
            cells = np.sign(cells) * (np.log(np.abs(cells) + self.knee) - np.log(self.knee))
        return cells


class Sample:
    """Evenly spaced rows of some columns. Loose tests on it spare most columns an exact one.

    Attributes:
        cells: (columns, rows) in the table's order, with NaN for whatever is not finite.
        ordered: Each column's cells, sorted, with NaN last.
        present, distinct: How many cells and how many different values each column has.
        occupied: The share of each column's cells that are not zero.
        moves: How often each column rises from one row to the next, and how often it falls.
    """

    def __init__(self, columns: Indices, cells: Floats) -> None:
        finite = np.isfinite(cells)
        cells[~finite] = np.nan
        self.columns, self.cells, self.ordered = columns, cells, np.sort(cells)
        self.present = _count(finite)
        self.distinct = _count(self.ordered[:, 1:] > self.ordered[:, :-1]) + (self.present > 0)
        self.occupied = _count(cells != 0) / cells.shape[1]
        self.is_whole = _count(cells == np.floor(cells)) == self.present
        self.moves = _count(cells[:, 1:] > cells[:, :-1]), _count(cells[:, 1:] < cells[:, :-1])

    def where(self, chosen: NDArray[np.bool_]) -> Indices:
        """The chosen columns' places among all those that were read."""
        return self.columns[chosen]

    def quantile(self, share: float) -> Floats:
        places = (share * (self.present - 1) + 0.5).astype(np.int64)
        return self.ordered[np.arange(len(places)), places]


def _count(marks: NDArray[np.bool_]) -> NDArray[np.int16]:
    """For each row. NumPy sums short integers several times faster."""
    counts: NDArray[np.int16] = np.add.reduce(marks, axis=1, dtype=np.int16)
    return counts


def evenly_spaced(count: int, most: int) -> Indices:
    """Up to `most` positions below `count`, for a look at a long column."""
    taken = min(count, most)
    return np.arange(taken) * (count - 1) // max(taken - 1, 1)
