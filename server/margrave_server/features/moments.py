"""Weighted figures of each numeric column, in one pass.

Only cells that are not zero are summed, in row order, so dense and sparse tables agree to the bit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import float64, int32, int64
from numpy.typing import NDArray

from margrave_server.features.reading import Reading
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, inlined, reads, writes
from margrave_server.learn.work import checkpoint

# The rows of a tally. The sums are of differences from FIRST, the first cell that is not zero.
_UNIT, _WEIGHT, _GAP_WEIGHT, _FIRST, _SUM, _SQUARES, _LOW, _HIGH = range(8)
# Squares of numbers beyond 2 to this power, or below its inverse, are not safe to sum.
_SAFE_EXPONENT = 150
_ROUNDING = 4 * np.finfo(np.float64).eps


@dataclass(frozen=True, eq=False)
class Moments:
    """Over the cells that are not gaps. A column with none has zero for every figure.

    Attributes:
        deviation: Exactly zero for a column that is constant but for rounding.
        occupied: The share of the weight that is on cells other than zero.
        typical: The root mean square of the cells that are not zero.
    """

    mean: Floats
    deviation: Floats
    low: Floats
    high: Floats
    two_valued: NDArray[np.bool_]
    occupied: Floats
    typical: Floats
    has_gaps: NDArray[np.bool_]

    @classmethod
    def of(cls, reading: Reading, weights: Floats) -> "Moments":
        tally = _tally(reading, weights, np.ones(reading.schema.number_count))
        exponents = np.frexp(np.maximum(np.maximum(tally[_HIGH], -tally[_LOW]), 0))[1]
        if (extreme := np.abs(exponents) > _SAFE_EXPONENT).any():
            units = np.ldexp(1.0, np.clip(-exponents * extreme, -1000, 1000))
            tally = _tally(reading, weights, units)
        return cls._from_tally(tally, float(weights.sum()))

    @classmethod
    def _from_tally(cls, tally: Floats, total: float) -> "Moments":
        unit, weight, gap_weight, first, sums, squares, low, high = tally
        zeros = total - weight - gap_weight
        # What is left of a total that was summed in another order is not a zero cell.
        zeros[zeros < 1e-9 * total] = 0
        has_zero = (zeros > 0) | (weight == 0)
        np.minimum(low, 0, where=has_zero, out=low)
        np.maximum(high, 0, where=has_zero, out=high)
        tiny = np.finfo(np.float64).tiny
        share = weight / np.maximum(weight + zeros, tiny)
        shift = sums / np.maximum(weight, tiny)
        centre = first + shift
        scatter = np.maximum(squares / np.maximum(weight, tiny) - shift**2, 0)
        variance = share * (scatter + (1 - share) * centre**2)
        variance[high - low <= _ROUNDING * np.maximum(high, -low)] = 0
        # Only two values reach the Bhatia–Davis bound, (mean − low)(high − mean).
        above_low = (first - low) + shift - (1 - share) * centre
        two_valued = variance >= (1 - 1e-9) * above_low * (high - low - above_low)
        return cls(
            share * centre / unit,
            np.sqrt(variance) / unit,
            low / unit,
            high / unit,
            two_valued,
            share,
            np.sqrt(scatter + centre**2) / unit,
            gap_weight > 0,
        )


def _tally(reading: Reading, weights: Floats, units: Floats) -> Floats:
    tally = np.zeros((8, len(units)))
    tally[_UNIT], tally[_LOW], tally[_HIGH] = units, np.inf, -np.inf
    weights = np.ascontiguousarray(weights)
    if (sparse := reading.sparse_numbers()) is not None:
        columns, starts = sparse.indices.astype(np.int32, copy=False), sparse.indptr
        _add_sparse(sparse.data, columns, starts.astype(np.int64), weights, tally)
        return tally
    for rows, block in reading.blocks():
        checkpoint()
        _add_dense(block, weights[rows], tally)
    return tally


@inlined
def _add(tally: Floats, column: int, given: float, row_weight: float) -> None:
    """Infinity counts as a gap here; it is refused when the table is prepared."""
    cell = given * tally[_UNIT, column]
    finite = abs(cell) < np.inf
    counts = finite & (cell != 0)
    first, low, high = tally[_FIRST, column], tally[_LOW, column], tally[_HIGH, column]
    first = cell if counts & (first == 0) else first
    step = cell - first if counts else 0.0
    tally[_FIRST, column] = first
    tally[_WEIGHT, column] += row_weight if counts else 0.0
    tally[_GAP_WEIGHT, column] += 0.0 if finite else row_weight
    tally[_SUM, column] += row_weight * step
    tally[_SQUARES, column] += row_weight * step * step
    tally[_LOW, column] = cell if counts & (cell < low) else low
    tally[_HIGH, column] = cell if counts & (cell > high) else high


@compiled([reads(float64, 2), reads(float64), writes(float64, 2)], exact=True)
def _add_dense(block: Floats, weights: Floats, tally: Floats) -> None:
    for row in range(len(block)):
        if weights[row] > 0:
            for column in range(block.shape[1]):
                _add(tally, column, block[row, column], weights[row])


@compiled(
    [reads(float64), reads(int32), reads(int64), reads(float64), writes(float64, 2)], exact=True
)
def _add_sparse(
    cells: Floats, columns: NDArray[Any], starts: Indices, weights: Floats, tally: Floats
) -> None:
    for row in range(len(weights)):
        if weights[row] > 0:
            for entry in range(starts[row], starts[row + 1]):
                _add(tally, columns[entry], cells[entry], weights[row])
