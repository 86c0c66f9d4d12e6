"""The compiled walks over tiles: one keeps the values, and one adds them up."""

from typing import Any, NamedTuple

import numba
import numpy as np
from numba import float32, float64, int64
from numpy.typing import NDArray
from scipy.sparse import csc_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.lanes import add_to, at, filled, load, store, width_of
from margrave_server.learn.kernels.loops import (
    FORMULA_TYPE,
    STRIP,
    Formula,
    fill_tile,
    pack,
    scratch_for,
    unpack,
)
from margrave_server.learn.kernels.points import Points, place_dense, points_type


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
    """out[out_rows[j], offset + i] = k(query asked[i], centre used[j]), in whole vectors."""
    vectors, slots = scratch_for(queries)
    lanes = width_of(vectors)
    for first in range(0, len(asked), lanes):
        chosen = asked[first : first + lanes]
        pack(queries, chosen, vectors, slots)
        for top in range(0, len(used), STRIP):
            strip = used[top : top + STRIP]
            fill_tile(formula, queries, chosen, centres, strip, vectors, slots)
            for row in range(len(strip)):
                place = at(out_rows, top + row) * out.shape[1] + offset + first
                store(out, place, load(vectors, row * lanes))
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
    vectors, slots = scratch_for(queries)
    lanes, count = width_of(vectors), len(biases)
    width = (len(asked) + lanes - 1) // lanes * lanes
    out, cursors = np.empty((count, width)), np.empty(count, np.int64)
    weights, places, starts = terms
    for first in range(0, len(asked), lanes):
        chosen = asked[first : first + lanes]
        pack(queries, chosen, vectors, slots)
        for sum_ in range(count):
            cursors[sum_] = starts[sum_]
            for lane in range(lanes):
                out[sum_, first + lane] = biases[sum_]
        for top in range(0, len(used), STRIP):
            fill_tile(formula, queries, chosen, centres, used[top : top + STRIP], vectors, slots)
            for sum_ in range(count):
                entry, stop, total = at(cursors, sum_), at(starts, sum_ + 1), filled(vectors, 0)
                while entry < stop and at(places, entry) < top + STRIP:
                    value = load(vectors, (at(places, entry) - top) * lanes)
                    total = total + value * at(weights, entry)
                    entry += 1
                if entry > at(cursors, sum_):
                    cursors[sum_] = entry
                    add_to(out, sum_ * width + first, total)
        unpack(queries, chosen, slots)
    return out[:, : len(asked)]


@compiled(
    [
        *[FORMULA_TYPE, reads(float64, 2), reads(float64), points_type(float64), reads(int64)],
        *[_terms_type(float64), reads(float64)],
    ],
    serving=True,
    allocates=True,
)
def sum_at_rows(
    formula: Formula,
    rows: Floats,
    origin: Floats,
    centres: Points,
    used: Indices,
    terms: Terms,
    biases: Floats,
) -> Floats:
    """(rows, sums) for dense rows in one call, since calls are most of what one row costs."""
    queries, asked = place_dense(rows, origin, centres.sparse), np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        asked[row] = row
    sums = sum_values(formula, queries, asked, centres, used, terms, biases)
    out = np.empty((len(rows), len(biases)))
    for sum_ in range(len(biases)):
        for row in range(len(rows)):
            out[row, sum_] = sums[sum_, row]
    return out
