"""Decisions on rows that take some input columns from one row and the rest from another."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.contract import Classifier, Output
from margrave_server.learn.explanation.reference import cells_per_row
from margrave_server.learn.work import checkpoint

# From the positions of rows and of prepared columns, whether each cell comes from the first row.
Choice: TypeAlias = Callable[[Indices, Indices], NDArray[np.bool_]]

# A block of 2 MB stays in the processor's cache.
_BLOCK_CELLS = 2**18
# What it costs to build one cell of a hybrid, in a prediction's multiply-adds.
_CELL_COST = 100


def decide(classifier: Classifier, rows: Rows) -> Floats:
    """(n, 1) decision values, or with more than two classes (n, classes)."""
    checkpoint()
    decisions = classifier.predict(rows, Output.DECISIONS).decisions
    assert decisions is not None
    return decisions[:, None] if decisions.ndim == 1 else decisions


def walk_steps(rows: Rows, sources: Indices) -> int:
    """About how many input columns two such rows differ in."""
    return min(len(np.unique(sources)), 2 * cells_per_row(rows))


def cost(classifier: Classifier, rows: Rows) -> int:
    """The multiply-adds to build a hybrid of such rows and decide it."""
    return classifier.cost_per_row + _CELL_COST * cells_per_row(rows)


def blocks(count: int, cells_each: int) -> list[Indices]:
    """Runs of the positions below `count`, short enough that their cells stay in the cache."""
    step = _BLOCK_CELLS // cells_each + 1
    return [np.arange(start, min(start + step, count)) for start in range(0, count, step)]


def hybrids(first: Rows, second: Rows, from_first: Choice) -> Rows:
    if isinstance(first, np.ndarray):
        rows, columns = np.arange(len(first))[:, None], np.arange(first.shape[1])
        return np.where(from_first(rows, columns), first, second)
    return _only(first, from_first) + _only(second, lambda *cells: ~from_first(*cells))


def _only(matrix: csr_array, choice: Choice) -> csr_array:
    rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    kept = matrix.data * choice(rows, matrix.indices)
    return csr_array((kept, matrix.indices, matrix.indptr), matrix.shape)
