"""Blocks and products of kernel values that are already in memory."""

from typing import Any

import numpy as np
from numba import float32, float64, int64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.tiling import blocks
from margrave_server.learn.work import in_threads

# Fetching an entry takes about as long as this many multiply-adds.
FETCH_COST = 40


def gather(
    values: NDArray[Any], rows: Indices, columns: Indices, out: NDArray[Any], places: Indices
) -> None:
    """out[places[r], c] = values[rows[r], columns[c]], and zero in the spare columns."""
    # Read in rising order, a row that is not in the processor's cache is fetched ahead.
    order = np.argsort(columns)
    rising = columns[order]
    in_threads(
        lambda block: _gather(values, rows[block], rising, out, places[block], order),
        blocks(len(rows), FETCH_COST * len(columns)),
    )


def combine(values: NDArray[Any], rows: Indices, columns: Indices, weights: Floats) -> Floats:
    """weights @ values[rows, columns], summed in float64."""
    total = np.zeros(len(columns))
    in_threads(
        lambda block: _combine(values, rows, columns[block], weights, total[block]),
        blocks(len(columns), FETCH_COST * len(rows)),
    )
    return total


@compiled(
    *(
        [reads(real, 2), reads(int64), reads(int64), writes(real, 2), reads(int64), reads(int64)]
        for real in (float32, float64)
    )
)
def _gather(
    values: NDArray[Any],
    rows: Indices,
    columns: Indices,
    out: NDArray[Any],
    places: Indices,
    out_columns: Indices,
) -> None:
    for row in range(len(rows)):
        source, target = values[rows[row]], out[places[row]]
        for k in range(len(columns)):
            target[np.uint64(out_columns[k])] = source[np.uint64(columns[k])]
        for k in range(len(columns), len(target)):
            target[k] = 0


@compiled(
    *(
        [reads(real, 2), reads(int64), reads(int64), reads(float64), writes(float64)]
        for real in (float32, float64)
    ),
    exact=True,
)
def _combine(
    values: NDArray[Any], rows: Indices, columns: Indices, weights: Floats, total: Floats
) -> None:
    for row in range(len(rows)):
        source, weight = values[rows[row]], weights[row]
        for k in range(len(columns)):
            total[k] += weight * source[np.uint64(columns[k])]
