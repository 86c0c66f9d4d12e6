"""The loops that fill one tile of kernel values, which is small enough for the first-level cache.

A vector's worth of queries is transposed into a panel, a query to a lane. A strip of centres then
passes over the panel, and leaves one vector for each centre. Each value is computed in a fixed
order within its own lane, so it is the same to the bit in any batch and on any number of threads.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import boolean, float64, int64

from margrave_server.learn.arrays import Indices
from margrave_server.learn.compiled import inlined, specialised, subroutine
from margrave_server.learn.kernels.exponential import LOG2_E, exp2
from margrave_server.learn.kernels.lanes import (
    CACHE_LINE,
    VECTOR_BYTES,
    absolute,
    at,
    filled,
    first_at_least,
    larger,
    load,
    multiply_add,
    smaller,
    square_root,
    store,
    width_of,
)
from margrave_server.learn.kernels.points import Points

# The kinds up to LAPLACIAN are functions of a distance, and the others of a product.
DISTANCE, GAUSSIAN, EXPONENTIAL, LAPLACIAN, POWER, TANH = range(6)
# Centres in a tile: 64 vectors are 4 to 16 KiB, which leaves first-level cache for a panel.
STRIP = 64
# Columns summed at a time in an expanded distance. Short sums keep its rounding error small.
BAND = 64
# A panel has a vector of the queries' norms, and from here a vector for each column.
_COLUMNS = 1
# A difference of norms below this share of their sum has cancelled, and is taken again directly.
_NEAR = 2.0**-12
# A square root magnifies the error of a small difference, so it must be taken again sooner.
NEAR_UNDER_ROOT = 2.0**-6


class Formula(NamedTuple):
    """A kernel as the loops see it. The kind DISTANCE gives plain squared distances.

    Attributes:
        expanded: In float32, dense L2 distances come from products and norms, as sparse ones always
            do. That halves the arithmetic, and has more rounding error far from the origin.
        bare: Give the sum over the columns, a distance or a product, and not the kernel of it.
    """

    kind: int
    gamma: float
    coef0: float
    degree: int
    expanded: bool = False
    bare: bool = False


FORMULA_TYPE = numba.types.NamedTuple([int64, float64, float64, int64, boolean, boolean], Formula)


@inlined
def scratch_for(queries: Points, tile_rows: int) -> tuple[Any, Any, Any]:
    """One thread's panel, slots and tile. The vectors are aligned to cache lines.

    Where a vector's worth of queries leaves most columns empty, the panel has only those that it
    uses. The slots then give each column's place among those, where the first is all zeros.
    """
    lanes, columns = width_of(queries.values), queries.width
    slotted = queries.sparse and lanes * len(queries.values) < columns * len(queries.squared_norms)
    if slotted:
        columns = 1 + min(columns, lanes * queries.most_entries)
    vectors = np.empty((tile_rows + _COLUMNS + columns + 1) * lanes, queries.values.dtype)
    spare = -np.int64(vectors.ctypes.data) % CACHE_LINE * lanes // VECTOR_BYTES
    slots = np.zeros(queries.width if slotted else 0, np.int32)
    return vectors[spare + tile_rows * lanes :], slots, vectors[spare:]


@specialised
def _place(slotted: bool, slots: Any, column: Any) -> Any:
    """Which of a panel's vectors holds a sparse column."""
    return _COLUMNS + np.int64(at(slots, column) if slotted else column)


@subroutine
def pack(queries: Points, chosen: Indices, panel: Any, slots: Any) -> None:
    """Transpose the chosen queries into the panel. Spare lanes are zero."""
    lanes, zero = width_of(panel), filled(panel, 0)
    store(panel, 0, zero)
    used = 1 if len(slots) else queries.width if queries.sparse or len(chosen) < lanes else 0
    for row in range(used):
        store(panel, (_COLUMNS + row) * lanes, zero)
    for lane in range(len(chosen)):
        query = chosen[lane]
        start, stop = queries.starts[query], queries.starts[query + 1]
        if queries.sparse:
            for entry in range(start, stop):
                column = np.uint64(at(queries.columns, entry))
                if len(slots) and slots[column] == 0:
                    store(panel, (_COLUMNS + used) * lanes, zero)
                    slots[column] = used
                    used += 1
                place = np.uint64(_place(len(slots) > 0, slots, np.int64(column)) * lanes + lane)
                panel[place] = at(queries.values, entry)
        else:
            for row in range(stop - start):
                panel[np.uint64((_COLUMNS + row) * lanes + lane)] = at(queries.values, start + row)
        panel[lane] = queries.squared_norms[query]


@subroutine
def unpack(queries: Points, chosen: Indices, slots: Any) -> None:
    if len(slots):
        for query in chosen:
            for entry in range(queries.starts[query], queries.starts[query + 1]):
                slots[np.uint64(at(queries.columns, entry))] = 0


@specialised
def _plus_term(kind: int, total: Any, x: Any, z: Any) -> Any:
    """Add one column's part of a product, a squared L2 distance or half an L1 distance.

    The half is exact, and moves the addition to the multipliers, which would otherwise be idle.
    """
    if kind > LAPLACIAN:
        return multiply_add(x, z, total)
    step = x - z
    if kind == LAPLACIAN:
        return multiply_add(absolute(step), 0.5, total)
    return multiply_add(step, step, total)


@specialised
def _dense_tile(
    kind: int, centres: Points, strip: Indices, panel: Any, band: int, tile: Any
) -> None:
    """Sums over the columns, `band` at a time, for four centres at a time."""
    lanes, values, last = width_of(tile), centres.values, len(strip) - 1
    for row in range(0, len(strip), 4):
        a = at(strip, row) * centres.width
        b = at(strip, min(row + 1, last)) * centres.width
        c = at(strip, min(row + 2, last)) * centres.width
        d = at(strip, min(row + 3, last)) * centres.width
        # A range with this step would divide, which costs as much as several columns.
        first = 0
        while first < centres.width:
            sum_a = sum_b = sum_c = sum_d = filled(tile, 0)
            for column in range(first, min(first + band, centres.width)):
                x = load(panel, (_COLUMNS + column) * lanes)
                sum_a = _plus_term(kind, sum_a, x, at(values, a + column))
                sum_b = _plus_term(kind, sum_b, x, at(values, b + column))
                sum_c = _plus_term(kind, sum_c, x, at(values, c + column))
                sum_d = _plus_term(kind, sum_d, x, at(values, d + column))
            _add_band(kind, tile, row, sum_a, first)
            _add_band(kind, tile, row + 1, sum_b, first)
            _add_band(kind, tile, row + 2, sum_c, first)
            _add_band(kind, tile, row + 3, sum_d, first)
            first += band


@specialised
def _add_band(kind: int, tile: Any, row: int, total: Any, first_column: int) -> None:
    place, total = row * width_of(tile), total * 2 if kind == LAPLACIAN else total
    store(tile, place, total + load(tile, place) if first_column else total)


@subroutine
def _direct_distance(kind: int, first: Points, i: int, second: Points, j: int) -> float:
    """The L1 or squared L2 distance between two rows. Sparse ones merge their entries."""
    p, q, total = first.starts[i], second.starts[j], 0.0
    if not first.sparse:
        for column in range(first.width):
            total += (at(first.values, p + column) - at(second.values, q + column)) ** 2
        return total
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
        total += abs(step) if kind == LAPLACIAN else step * step
    return total


@specialised
def _plus_entry(kind: int, total: Any, x: Any, z: Any) -> Any:
    """Add a centre's entry to x·z, which for the Laplacian kernel is as `Layout` defines it."""
    return total + smaller(x, z) if kind == LAPLACIAN else multiply_add(x, z, total)


@specialised
def _sparse_tile(
    kind: int, slotted: bool, centres: Points, strip: Indices, panel: Any, slots: Any, tile: Any
) -> None:
    """Sums over the centres' entries alone, in two chains to hide the additions' latency."""
    lanes, columns, values = width_of(tile), centres.columns, centres.values
    for row in range(len(strip)):
        entry, stop = at(centres.starts, at(strip, row)), at(centres.starts, at(strip, row) + 1)
        even = odd = filled(tile, 0)
        while entry + 1 < stop:
            x = load(panel, _place(slotted, slots, at(columns, entry)) * lanes)
            y = load(panel, _place(slotted, slots, at(columns, entry + 1)) * lanes)
            even = _plus_entry(kind, even, x, at(values, entry))
            odd = _plus_entry(kind, odd, y, at(values, entry + 1))
            entry += 2
        if entry < stop:
            x = load(panel, _place(slotted, slots, at(columns, entry)) * lanes)
            even = _plus_entry(kind, even, x, at(values, entry))
        store(tile, row * lanes, even + odd)


@subroutine
def _add_norms(
    kind: int,
    queries: Points,
    chosen: Indices,
    centres: Points,
    strip: Indices,
    panel: Any,
    tile: Any,
) -> None:
    """Make the distances ‖x‖² + ‖z‖² − 2 x·z, and take those of near pairs again directly."""
    lanes, near = width_of(tile), NEAR_UNDER_ROOT if kind == EXPONENTIAL else _NEAR
    # `smaller` turns the NaN of an overflow into a reason to look again.
    worst = filled(tile, -1)
    for row in range(len(strip)):
        norms = load(panel, 0) + at(centres.squared_norms, at(strip, row))
        distances = multiply_add(load(tile, row * lanes), -2, norms)
        store(tile, row * lanes, distances)
        worst = larger(smaller(norms * near - distances, 0), worst)
    if first_at_least(worst, 0) >= len(chosen):
        return
    for row in range(len(strip)):
        centre = at(strip, row)
        own = at(centres.squared_norms, centre)
        excess = (load(panel, 0) + own) * near - load(tile, row * lanes)
        for lane in range(first_at_least(smaller(excess, 0), 0), len(chosen)):
            if not tile[row * lanes + lane] > (panel[lane] + own) * near:
                direct = _direct_distance(kind, queries, chosen[lane], centres, centre)
                tile[row * lanes + lane] = direct


@subroutine
def _apply_formula(formula: Formula, tile: Any, count: int) -> None:
    """Turn the first `count` vectors of distances or products into kernel values."""
    lanes, gain = width_of(tile), filled(tile, -LOG2_E * formula.gamma)
    if formula.kind == EXPONENTIAL:
        for row in range(count):
            store(tile, row * lanes, exp2(square_root(load(tile, row * lanes)) * gain))
    elif DISTANCE < formula.kind <= LAPLACIAN:
        for row in range(count):
            store(tile, row * lanes, exp2(load(tile, row * lanes) * gain))
    elif formula.kind != DISTANCE:
        for row in range(count):
            base = load(tile, row * lanes) * formula.gamma + formula.coef0
            if formula.kind == TANH:
                growth = exp2(smaller(larger(base, -20), 20) * (2 * LOG2_E))
                value = (growth - 1) / (growth + 1)
            else:
                value, power = filled(tile, 1), formula.degree
                while power:
                    if power & 1:
                        value = value * base
                    base, power = base * base, power >> 1
            store(tile, row * lanes, value)


@subroutine
def fill_tile(
    formula: Formula,
    queries: Points,
    chosen: Indices,
    centres: Points,
    strip: Indices,
    panel: Any,
    slots: Any,
    tile: Any,
) -> None:
    kind, width = formula.kind, centres.width
    expanded = centres.sparse or (formula.expanded and tile.itemsize == 4)
    # Each call has a constant kind, and so becomes a loop without branches.
    if centres.sparse and kind == LAPLACIAN:
        _sparse_tile(LAPLACIAN, len(slots) > 0, centres, strip, panel, slots, tile)
    elif len(slots):
        _sparse_tile(POWER, True, centres, strip, panel, slots, tile)
    elif centres.sparse:
        _sparse_tile(POWER, False, centres, strip, panel, slots, tile)
    elif expanded or kind > LAPLACIAN:
        _dense_tile(POWER, centres, strip, panel, BAND if expanded else width, tile)
    elif kind == LAPLACIAN:
        _dense_tile(LAPLACIAN, centres, strip, panel, width, tile)
    else:
        _dense_tile(DISTANCE, centres, strip, panel, width, tile)
    if expanded and kind <= LAPLACIAN:
        _add_norms(kind, queries, chosen, centres, strip, panel, tile)
    if not formula.bare:
        _apply_formula(formula, tile, len(strip))


@subroutine
def fill_row(formula: Formula, query: Any, panels: Any, values: Any) -> None:
    """One dense query's kernel values, with a centre to a lane. They equal a tile's to the bit.

    `panels` is (count, columns, lanes), and `values` has a vector for each.
    """
    count, width, lanes = panels.shape
    for panel in range(count):
        total = filled(values, 0)
        for column in range(width):
            centres = load(panels, (panel * width + column) * lanes)
            total = _plus_term(formula.kind, total, centres, at(query, column))
        _add_band(formula.kind, values, panel, total, 0)
    _apply_formula(formula, values, count)
