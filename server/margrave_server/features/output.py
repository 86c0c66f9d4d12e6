"""Prepared rows while the encoders write them, dense or sparse."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows


@dataclass(slots=True, eq=False)
class Prepared:
    """The rows, and how many of the table's cells were not taken as they stood.

    Attributes:
        rare_categories: Cells whose category was in training, but has no one-hot of its own.
    """

    rows: Rows
    filled_gaps: int = 0
    unseen_categories: int = 0
    out_of_range: int = 0
    rare_categories: int = 0


class Output(ABC):
    """Each encoder writes from the column `start` on, from left to right, and adds its counts.

    Attributes:
        step: The value of a one-hot and of an indicator.
    """

    def __init__(self, rows: int, width: int, step: float) -> None:
        self.shape, self.step = (rows, width), step
        self.start = self.missing = self.unseen = self.out_of_range = self.rare = 0

    @abstractmethod
    def put_block(self, rows: slice, block: Floats) -> None: ...

    @abstractmethod
    def put_entries(
        self, rows: slice, lengths: Indices, columns: NDArray[np.integer], values: Floats
    ) -> None:
        """Cells as CSR holds them, with the number in each row."""

    @abstractmethod
    def _rows(self) -> Rows: ...

    def put_one_hot(self, columns: Indices) -> None:
        """One column for each row, or a negative number for none."""
        marked = columns >= 0
        lengths, values = marked.astype(np.int64), np.full(np.count_nonzero(marked), self.step)
        self.put_entries(slice(0, len(marked)), lengths, columns[marked], values)

    def finish(self) -> Prepared:
        return Prepared(self._rows(), self.missing, self.unseen, self.out_of_range, self.rare)


class DenseOutput(Output):
    def __init__(self, rows: int, width: int, step: float) -> None:
        super().__init__(rows, width, step)
        self._cells = np.zeros(self.shape)

    def put_block(self, rows: slice, block: Floats) -> None:
        self._cells[rows, self.start : self.start + block.shape[1]] = block

    def put_entries(
        self, rows: slice, lengths: Indices, columns: NDArray[np.integer], values: Floats
    ) -> None:
        self._cells[np.arange(rows.start, rows.stop).repeat(lengths), self.start + columns] = values

    def put_one_hot(self, columns: Indices) -> None:
        # For one row, this takes a tenth of the time of the general way.
        if len(columns) != 1:
            super().put_one_hot(columns)
        elif columns[0] >= 0:
            self._cells[0, self.start + columns[0]] = self.step

    def _rows(self) -> Rows:
        return self._cells


class SparseOutput(Output):
    def __init__(self, rows: int, width: int, step: float) -> None:
        super().__init__(rows, width, step)
        self._lengths = np.zeros(rows, np.int64)
        self._pieces: list[tuple[slice, NDArray[np.int32], NDArray[np.int32], Floats]] = []

    def put_block(self, rows: slice, block: Floats) -> None:
        kept, width = np.flatnonzero(block != 0), block.shape[1]
        starts = np.arange(len(block) + 1) * width
        ends = kept.searchsorted(starts)
        lengths = ends[1:] - ends[:-1]
        self.put_entries(rows, lengths, kept - starts[:-1].repeat(lengths), block.take(kept))

    def put_entries(
        self, rows: slice, lengths: Indices, columns: NDArray[np.integer], values: Floats
    ) -> None:
        self._lengths[rows] += lengths
        places = np.add(columns, self.start, dtype=np.int32)
        self._pieces.append((rows, lengths.astype(np.int32), places, values))

    def _rows(self) -> Rows:
        starts = np.concatenate([[0], self._lengths.cumsum()])
        in_turn = all(one[0].stop <= other[0].start for one, other in pairwise(self._pieces))
        if self._pieces and (self.shape[0] == 1 or in_turn):
            columns, values = (np.concatenate([one[at] for one in self._pieces]) for at in (2, 3))
        else:
            columns, values = self._interleaved(starts)
        narrow = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        return csr_array((values, columns, narrow), shape=self.shape)

    def _interleaved(self, starts: Indices) -> tuple[NDArray[np.int32], Floats]:
        columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1])
        # Each row fills from its end, so that a piece is freed as soon as it is copied.
        ends = starts[1:].copy()
        while self._pieces:
            rows, lengths, own_columns, own_values = self._pieces.pop()
            places = (ends[rows] - lengths.cumsum()).repeat(lengths) + np.arange(len(own_values))
            columns[places], values[places] = own_columns, own_values
            ends[rows] -= lengths
        return columns, values
