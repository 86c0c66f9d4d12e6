"""The loops that fill one tile of kernel values, which is small enough for the first-level cache.

A vector's worth of queries is transposed into a panel, a query to a lane. A strip of centres then
passes over the panel, and leaves one vector for each centre. Each value is computed in a fixed
order within its own lane, so it is the same to the bit in any batch and on any number of threads.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float64, int64

from margrave_server.learn.arrays import Indices
from margrave_server.learn.compiled import inlined, subroutine
from margrave_server.learn.kernels.exponential import LOG2_E, exp2
from margrave_server.learn.kernels.lanes import (
    CACHE_LINE,
    VECTOR_BYTES,
    at,
    filled,
    first_at_least,
    larger,
    load,
    smaller,
    store,
    width_of,
)
from margrave_server.learn.kernels.points import Points

DISTANCE, GAUSSIAN, POWER, TANH = range(4)
STRIP = 64
# The rows of the scratch vectors: the tile, the queries' squared norms, then the panel.
_NORMS = STRIP
_PANEL = STRIP + 1
# A difference of norms below this share of their sum has cancelled, and is taken again directly.
_NEAR = 2.0**-12


class Formula(NamedTuple):
    """What is made of a squared distance (DISTANCE, GAUSSIAN) or a product (POWER, TANH)."""

    kind: int
    gamma: float
    coef0: float
    degree: int


FORMULA_TYPE = numba.types.NamedTuple([int64, float64, float64, int64], Formula)


@inlined
def scratch_for(queries: Points) -> tuple[Any, Any]:
    """One thread's vectors, aligned to cache lines, and its slots.

    A sparse panel has a row only for the columns that it uses. The slots give each column's row,
    where row 0 is all zeros, and end with a cursor for each centre of a strip.
    """
    lanes, rows = width_of(queries.values), queries.width
    if queries.sparse:
        rows = 1 + min(rows, lanes * queries.most_entries)
    vectors = np.empty((_PANEL + rows + 1) * lanes, queries.values.dtype)
    spare = -np.int64(vectors.ctypes.data) % CACHE_LINE * lanes // VECTOR_BYTES
    return vectors[spare:], np.zeros(queries.width + STRIP if queries.sparse else 0, np.int32)


@subroutine
def pack(queries: Points, chosen: Indices, vectors: Any, slots: Any) -> None:
    """Transpose the chosen queries into the panel. Spare lanes are zero."""
    lanes, zero = width_of(vectors), filled(vectors, 0)
    store(vectors, _NORMS * lanes, zero)
    used = 1 if queries.sparse else queries.width if len(chosen) < lanes else 0
    for row in range(used):
        store(vectors, (_PANEL + row) * lanes, zero)
    for lane in range(len(chosen)):
        query = chosen[lane]
        start, stop = queries.starts[query], queries.starts[query + 1]
        vectors[_NORMS * lanes + lane] = queries.squared_norms[query]
        if queries.sparse:
            for entry in range(start, stop):
                column = np.uint64(at(queries.columns, entry))
                if slots[column] == 0:
                    store(vectors, (_PANEL + used) * lanes, zero)
                    slots[column] = used
                    used += 1
                place = np.uint64((_PANEL + slots[column]) * lanes + lane)
                vectors[place] = at(queries.values, entry)
        else:
            for row in range(stop - start):
                vectors[np.uint64((_PANEL + row) * lanes + lane)] = at(queries.values, start + row)


@subroutine
def unpack(queries: Points, chosen: Indices, slots: Any) -> None:
    if queries.sparse:
        for query in chosen:
            for entry in range(queries.starts[query], queries.starts[query + 1]):
                slots[np.uint64(at(queries.columns, entry))] = 0


@subroutine
def _dense_tile(centres: Points, strip: Indices, vectors: Any, distances: bool) -> None:
    """Products, or squared distances by direct differences, four centres at a time."""
    lanes, values, last = width_of(vectors), centres.values, len(strip) - 1
    for row in range(0, len(strip), 4):
        a = at(strip, row) * centres.width
        b = at(strip, min(row + 1, last)) * centres.width
        c = at(strip, min(row + 2, last)) * centres.width
        d = at(strip, min(row + 3, last)) * centres.width
        sum_a = sum_b = sum_c = sum_d = filled(vectors, 0)
        if distances:
            for column in range(centres.width):
                x = load(vectors, (_PANEL + column) * lanes)
                step = x - at(values, a + column)
                sum_a = sum_a + step * step
                step = x - at(values, b + column)
                sum_b = sum_b + step * step
                step = x - at(values, c + column)
                sum_c = sum_c + step * step
                step = x - at(values, d + column)
                sum_d = sum_d + step * step
        else:
            for column in range(centres.width):
                x = load(vectors, (_PANEL + column) * lanes)
                sum_a = sum_a + x * at(values, a + column)
                sum_b = sum_b + x * at(values, b + column)
                sum_c = sum_c + x * at(values, c + column)
                sum_d = sum_d + x * at(values, d + column)
        store(vectors, row * lanes, sum_a)
        store(vectors, (row + 1) * lanes, sum_b)
        store(vectors, (row + 2) * lanes, sum_c)
        store(vectors, (row + 3) * lanes, sum_d)


@subroutine
def _direct_distance(first: Points, i: int, second: Points, j: int) -> float:
    """The squared distance between two sparse rows, by merging their entries."""
    p, q, total = first.starts[i], second.starts[j], 0.0
    while p < first.starts[i + 1] or q < second.starts[j + 1]:
        left = at(first.columns, p) if p < first.starts[i + 1] else first.width
        right = at(second.columns, q) if q < second.starts[j + 1] else first.width
        step = 0.0
        if left <= right:
            step += at(first.values, p)
            p += 1
        if right <= left:
            step -= at(second.values, q)
            q += 1
        total += step * step
    return total


@subroutine
def _sparse_products(centres: Points, strip: Indices, vectors: Any, slots: Any) -> None:
    lanes, columns, values = width_of(vectors), centres.columns, centres.values
    width, cursors = centres.width, slots[centres.width :]
    for first in range(0, width, centres.band):
        limit = min(first + centres.band, width)
        for row in range(len(strip)):
            start, stop = at(centres.starts, at(strip, row)), at(centres.starts, at(strip, row) + 1)
            entry = start + at(cursors, row) if first else start
            even = odd = filled(vectors, 0)
            while entry + 1 < stop and at(columns, entry + 1) < limit:
                x = load(vectors, (_PANEL + np.int64(at(slots, at(columns, entry)))) * lanes)
                even = even + x * at(values, entry)
                x = load(vectors, (_PANEL + np.int64(at(slots, at(columns, entry + 1)))) * lanes)
                odd = odd + x * at(values, entry + 1)
                entry += 2
            if limit < width:
                cursors[row] = entry - start
            elif entry < stop:
                x = load(vectors, (_PANEL + at(slots, at(columns, entry))) * lanes)
                even = even + x * at(values, entry)
            total = even + odd
            store(vectors, row * lanes, total + load(vectors, row * lanes) if first else total)


@subroutine
def _sparse_distances(
    queries: Points, chosen: Indices, centres: Points, strip: Indices, vectors: Any
) -> None:
    """Turn a tile of products into ‖x‖² + ‖z‖² − 2 x·z."""
    lanes = width_of(vectors)
    for row in range(len(strip)):
        centre = at(strip, row)
        norms = load(vectors, _NORMS * lanes) + at(centres.squared_norms, centre)
        distances = norms - load(vectors, row * lanes) * 2
        store(vectors, row * lanes, distances)
        # `smaller` turns the NaN of an overflow into a reason to look again.
        if first_at_least(smaller(norms * _NEAR - distances, 0), 0) < len(chosen):
            for lane in range(len(chosen)):
                both = vectors[_NORMS * lanes + lane] + centres.squared_norms[centre]
                if not vectors[row * lanes + lane] > both * _NEAR:
                    direct = _direct_distance(queries, chosen[lane], centres, centre)
                    vectors[row * lanes + lane] = direct


@subroutine
def fill_tile(
    formula: Formula,
    queries: Points,
    chosen: Indices,
    centres: Points,
    strip: Indices,
    vectors: Any,
    slots: Any,
) -> None:
    if centres.sparse:
        _sparse_products(centres, strip, vectors, slots)
        if formula.kind <= GAUSSIAN:
            _sparse_distances(queries, chosen, centres, strip, vectors)
    else:
        _dense_tile(centres, strip, vectors, formula.kind <= GAUSSIAN)
    lanes = width_of(vectors)
    if formula.kind == GAUSSIAN:
        gain = filled(vectors, -LOG2_E * formula.gamma)
        for row in range(len(strip)):
            store(vectors, row * lanes, exp2(load(vectors, row * lanes) * gain))
    elif formula.kind != DISTANCE:
        for row in range(len(strip)):
            base = load(vectors, row * lanes) * formula.gamma + formula.coef0
            if formula.kind == TANH:
                growth = exp2(smaller(larger(base, -20), 20) * (2 * LOG2_E))
                value = (growth - 1) / (growth + 1)
            else:
                value, power = filled(vectors, 1), formula.degree
                while power:
                    if power & 1:
                        value = value * base
                    base, power = base * base, power >> 1
            store(vectors, row * lanes, value)
