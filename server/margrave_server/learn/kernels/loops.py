"""The compiled walk over tiles of kernel values.

One vector's worth of queries is transposed into a panel, a query to a lane. A strip of centres
then passes over the panel, and leaves a tile with one vector for each centre, small enough for the
first-level cache. Each value is computed in a fixed order within its own lane, so it is the same
to the bit in any batch and on any number of threads.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float32, float64, int32, int64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, subroutine, writes
from margrave_server.learn.kernels.exponential import LOG2_E, exp2
from margrave_server.learn.kernels.lanes import (
    add_to,
    aligned_empty,
    at,
    filled,
    first_at_least,
    lane_count,
    larger,
    load,
    smaller,
    store,
    width_of,
)
from margrave_server.learn.kernels.points import Points, points_type

DISTANCE, GAUSSIAN, POWER, TANH = range(4)
STRIP = 64
# The rows of a scratch array, in vectors: the tile, the queries' squared norms, then the panel.
_NORMS = STRIP
_PANEL = STRIP + 1


class Formula(NamedTuple):
    """What is made of a squared distance (DISTANCE, GAUSSIAN) or a product (POWER, TANH).

    A sparse squared distance is a difference of norms. It is taken again, entry by entry, where it
    comes out below `near` times their sum.
    """

    kind: int
    gamma: float
    coef0: float
    degree: int
    near: float


class Scratch(NamedTuple):
    """One thread's working memory. A sparse panel has a row only for the columns that it uses.

    Attributes:
        slots: Each column's row in a sparse panel. Row 0 is all zeros.
    """

    vectors: NDArray[Any]
    slots: NDArray[np.int32]

    @classmethod
    def sized_for(cls, queries: Points) -> "Scratch":
        lanes, rows = lane_count(queries.values.dtype), queries.width
        if queries.sparse:
            rows = 1 + min(rows, lanes * queries.most_entries)
        return cls(
            aligned_empty((_PANEL + rows) * lanes, queries.values.dtype),
            np.zeros(queries.width if queries.sparse else 0, np.int32),
        )


@subroutine
def _pack(queries: Points, chosen: Indices, vectors: Any, slots: Any) -> None:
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
def _unpack(queries: Points, chosen: Indices, slots: Any) -> None:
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
def _sparse_tile(
    formula: Formula,
    queries: Points,
    chosen: Indices,
    centres: Points,
    strip: Indices,
    vectors: Any,
    slots: Any,
) -> None:
    """Products, or squared distances as ‖x‖² + ‖z‖² − 2 x·z."""
    lanes = width_of(vectors)
    for row in range(len(strip)):
        centre = at(strip, row)
        product = filled(vectors, 0)
        for entry in range(at(centres.starts, centre), at(centres.starts, centre + 1)):
            x = load(vectors, (_PANEL + at(slots, at(centres.columns, entry))) * lanes)
            product = product + x * at(centres.values, entry)
        if formula.kind > GAUSSIAN:
            store(vectors, row * lanes, product)
            continue
        norms = load(vectors, _NORMS * lanes) + at(centres.squared_norms, centre)
        distances = norms - product * 2
        store(vectors, row * lanes, distances)
        # `smaller` turns the NaN of an overflow into a reason to look again.
        if first_at_least(smaller(norms * formula.near - distances, 0), 0) < len(chosen):
            for lane in range(len(chosen)):
                both = vectors[_NORMS * lanes + lane] + centres.squared_norms[centre]
                if not vectors[row * lanes + lane] > both * formula.near:
                    direct = _direct_distance(queries, chosen[lane], centres, centre)
                    vectors[row * lanes + lane] = direct


@subroutine
def _fill_tile(
    formula: Formula,
    queries: Points,
    chosen: Indices,
    centres: Points,
    strip: Indices,
    vectors: Any,
    slots: Any,
) -> None:
    if centres.sparse:
        _sparse_tile(formula, queries, chosen, centres, strip, vectors, slots)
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


def _signatures(*last: Any) -> list[list[Any]]:
    """For both precisions: the arguments that the walks share, then `last(real)`."""
    formula = numba.types.NamedTuple([int64, float64, float64, int64, float64], Formula)
    return [
        [
            formula,
            *[points_type(real), reads(int64)] * 2,
            numba.types.NamedTuple([writes(real), writes(int32)], Scratch),
            *(kind(real) for kind in last),
        ]
        for real in (float32, float64)
    ]


@compiled(
    *_signatures(lambda real: writes(real, 2), lambda _: reads(int64), lambda _: int64),
    serving=True,
)
def write_values(
    formula: Formula,
    queries: Points,
    asked: Indices,
    centres: Points,
    used: Indices,
    scratch: Scratch,
    out: NDArray[Any],
    out_rows: Indices,
    offset: int,
) -> None:
    """out[out_rows[j], offset + i] = k(query asked[i], centre used[j]), in whole vectors."""
    vectors = scratch.vectors
    lanes = width_of(vectors)
    for first in range(0, len(asked), lanes):
        chosen = asked[first : first + lanes]
        _pack(queries, chosen, vectors, scratch.slots)
        for top in range(0, len(used), STRIP):
            strip = used[top : top + STRIP]
            _fill_tile(formula, queries, chosen, centres, strip, vectors, scratch.slots)
            for row in range(len(strip)):
                place = at(out_rows, top + row) * out.shape[1] + offset + first
                store(out, place, load(vectors, row * lanes))
        _unpack(queries, chosen, scratch.slots)


@compiled(
    *_signatures(
        reads,
        lambda _: reads(int64),
        lambda _: reads(int64),
        lambda _: writes(int64),
        lambda _: writes(float64, 2),
        lambda _: int64,
    ),
    serving=True,
)
def add_sums(
    formula: Formula,
    queries: Points,
    asked: Indices,
    centres: Points,
    used: Indices,
    scratch: Scratch,
    weights: NDArray[Any],
    terms: Indices,
    starts: Indices,
    cursors: Indices,
    out: Floats,
    offset: int,
) -> None:
    """out[s, offset + i] += Σ weights[e] k(query asked[i], centre used[terms[e]]).

    Sum s has the entries e from `starts[s]` to `starts[s + 1]`, with rising terms. Each strip's
    part is added in float64, in whole vectors.
    """
    vectors = scratch.vectors
    lanes = width_of(vectors)
    for first in range(0, len(asked), lanes):
        chosen = asked[first : first + lanes]
        _pack(queries, chosen, vectors, scratch.slots)
        for top in range(0, len(used), STRIP):
            strip = used[top : top + STRIP]
            _fill_tile(formula, queries, chosen, centres, strip, vectors, scratch.slots)
            for sum_ in range(len(cursors)):
                entry = begin = cursors[sum_] if top else starts[sum_]
                stop, total = at(starts, sum_ + 1), filled(vectors, 0)
                while entry < stop and at(terms, entry) < top + STRIP:
                    value = load(vectors, (at(terms, entry) - top) * lanes)
                    total = total + value * at(weights, entry)
                    entry += 1
                cursors[sum_] = entry
                if entry > begin:
                    add_to(out, sum_ * out.shape[1] + offset + first, total)
        _unpack(queries, chosen, scratch.slots)
