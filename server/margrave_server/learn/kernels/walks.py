"""The compiled walks over tiles: one keeps the values, and one adds them up."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float32, float64, int64
from numpy.typing import NDArray
from scipy.sparse import csc_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.lanes import (
    add_to,
    at,
    filled,
    largest,
    load,
    multiply_add,
    store,
    width_of,
)
from margrave_server.learn.kernels.loops import (
    FORMULA_TYPE,
    STRIP,
    Formula,
    fill_row,
    fill_tile,
    pack,
    scratch_for,
    unpack,
)
from margrave_server.learn.kernels.points import Points, points_type


class Terms(NamedTuple):
    """Coefficients that are not zero. Sum s has those from `starts[s]` to `starts[s + 1]`.

    Attributes:
        places: Each one's place among the centres in use, rising within a sum.
    """

    weights: NDArray[Any]
    places: Indices
    starts: Indices

    @classmethod
    def of(cls, coefficients: Rows) -> "Terms":
        """From (centres, sums)."""
        by_sum = csc_array(coefficients, copy=True)
        return cls(by_sum.data, by_sum.indices.astype(np.int64), by_sum.indptr.astype(np.int64))


def _terms_type(real: Any) -> Any:
    return numba.types.NamedTuple([writes(real), writes(int64), writes(int64)], Terms)


def _walk_types(real: Any) -> list[Any]:
    return [FORMULA_TYPE, *[points_type(real), reads(int64)] * 2]


@compiled(
    *([*_walk_types(real), writes(real, 2), reads(int64), int64] for real in (float32, float64)),
    serving=True,
    allocates=True,
)
def write_values(
    formula: Formula,
    queries: Points,
    asked: Indices,
    centres: Points,
    used: Indices,
    out: NDArray[Any],
    out_rows: Indices,
    offset: int,
) -> None:
    """out[out_rows[j], offset + i] = k(query asked[i], centre used[j]).

    Whole vectors are written, as far as `out` has room for them.
    """
    panel, slots, tile = scratch_for(queries, STRIP)
    lanes = width_of(tile)
    for first in range(0, len(asked), lanes):
        chosen, room = asked[first : first + lanes], out.shape[1] - offset - first
        pack(queries, chosen, panel, slots)
        for top in range(0, len(used), STRIP):
            strip = used[top : top + STRIP]
            fill_tile(formula, queries, chosen, centres, strip, panel, slots, tile)
            for row in range(len(strip)):
                place = at(out_rows, top + row) * out.shape[1] + offset + first
                if room >= lanes:
                    store(out, place, load(tile, row * lanes))
                else:
                    for lane in range(room):
                        out.flat[place + lane] = tile[row * lanes + lane]
        unpack(queries, chosen, slots)


@compiled(
    *([*_walk_types(real), _terms_type(real), reads(float64)] for real in (float32, float64)),
    serving=True,
    allocates=True,
)
def sum_values(
    formula: Formula,
    queries: Points,
    asked: Indices,
    centres: Points,
    used: Indices,
    terms: Terms,
    biases: Floats,
) -> Floats:
    """(sums, asked) each sum's bias + Σ weight × k(query, centre). Strips add up in float64."""
    count = len(biases)
    # Every sum is visited once for each tile, so a tile has at least as many centres as sums.
    height = (min(count, len(used)) // STRIP + 1) * STRIP
    panel, slots, tile = scratch_for(queries, height)
    lanes = width_of(tile)
    width = (len(asked) + lanes - 1) // lanes * lanes
    out, cursors = np.empty((count, width)), np.empty(count, np.int64)
    weights, places, starts = terms
    for first in range(0, len(asked), lanes):
        chosen = asked[first : first + lanes]
        pack(queries, chosen, panel, slots)
        for sum_ in range(count):
            cursors[sum_] = starts[sum_]
            for lane in range(lanes):
                out[sum_, first + lane] = biases[sum_]
        for top in range(0, len(used), height):
            for row in range(top, min(top + height, len(used)), STRIP):
                strip, part = used[row : row + STRIP], tile[(row - top) * lanes :]
                fill_tile(formula, queries, chosen, centres, strip, panel, slots, part)
            for sum_ in range(count):
                entry, stop = at(cursors, sum_), at(starts, sum_ + 1)
                while entry < stop and at(places, entry) < top + height:
                    strip_end, total = (at(places, entry) // STRIP + 1) * STRIP, filled(tile, 0)
                    while entry < stop and at(places, entry) < strip_end:
                        value = load(tile, (at(places, entry) - top) * lanes)
                        total = multiply_add(value, at(weights, entry), total)
                        entry += 1
                    add_to(out, sum_ * width + first, total)
                cursors[sum_] = entry
        unpack(queries, chosen, slots)
    return out[:, : len(asked)]


@compiled(
    [FORMULA_TYPE, reads(float64, 2), reads(float64, 3), _terms_type(float64), reads(float64)],
    serving=True,
    allocates=True,
)
def sum_row_by_row(
    formula: Formula, queries: Floats, panels: Floats, terms: Terms, biases: Floats
) -> Floats:
    """(queries, sums) as `sum_values` gives them, to the bit, for too few to fill a vector."""
    values = np.empty(panels.shape[0] * panels.shape[2])
    out = np.empty((len(queries), len(biases)))
    weights, places, starts = terms
    for query in range(len(queries)):
        fill_row(formula, queries[query], panels, values)
        for sum_ in range(len(biases)):
            entry, stop, whole = (
                at(starts, sum_),
                at(starts, sum_ + 1),
                filled(values, biases[sum_]),
            )
            while entry < stop:
                strip_end, total = (at(places, entry) // STRIP + 1) * STRIP, filled(values, 0)
                while entry < stop and at(places, entry) < strip_end:
                    value = filled(values, at(values, at(places, entry)))
                    total = multiply_add(value, at(weights, entry), total)
                    entry += 1
                whole = whole + total
            out[query, sum_] = largest(whole)
    return out
