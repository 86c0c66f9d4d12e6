"""The sample of training rows that a model keeps, to compare other rows with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Rows, require_array
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.tiling import Tiling

T = TypeVar("T")
R = TypeVar("R")

# 512 rows place a quantile within about two points. Wide tables get fewer, to stay near 0.5 MB.
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 512, 64, 2**16
# To sort more rows than this would add to a fast fit's time, and not improve the sample.
_MOST_CANDIDATES = 2**14


@dataclass(frozen=True, eq=False)
class Reference:
    """Prepared rows of equal weight."""

    rows: Rows

    def __post_init__(self) -> None:
        require_array("the reference rows", self.rows, np.float64, None, None)
        if isinstance(self.rows, csr_array) and not self.rows.has_canonical_format:
            raise ValueError("the reference rows' entries are out of order")
        if not len(self):
            raise ValueError("there are no reference rows")

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @cached_property
    def tiling(self) -> Tiling:
        """For squared distances to the rows."""
        return Tiling(None, self.rows)

    @classmethod
    def of(cls, examples: Examples) -> "Reference":
        """A systematic sample by weight, stratified by class and by a random projection.

        Sorting makes it the same for any order of the rows, and for a weight of 2 as for a copy.
        """
        random, rows = np.random.default_rng(0), examples.rows
        projection = rows @ random.standard_normal(rows.shape[1])
        order = random.choice(len(examples), min(len(examples), _MOST_CANDIDATES), replace=False)
        # Four times as fast as lexsort, since a stable sort of small integers is a radix sort.
        order = order[projection[order].argsort()]
        labels = examples.labels[order].astype(np.min_scalar_type(len(examples.classes)))
        order = order[labels.argsort(kind="stable")]
        ends = examples.weights[order].cumsum()
        size = int(min(sample_size(rows), max(len(order), ends[-1])))
        return cls(rows[order[ends.searchsorted((np.arange(size) + 0.5) * (ends[-1] / size))]])


def once(function: Callable[[T], R]) -> Callable[[T], R]:
    """Keeps a small result for as long as its argument lives, so a one-row call stays quick."""
    return cached(WeakKeyDictionary(), key=lambda argument: argument)(function)


def sample_size(rows: Rows) -> int:
    return int(np.clip(_MOST_CELLS // cells_per_row(rows), _LEAST_ROWS, _MOST_ROWS))


def cells_per_row(rows: Rows) -> int:
    """The mean number of stored cells, and at least 1."""
    return max(int(rows.size // max(rows.shape[0], 1)), 1)
