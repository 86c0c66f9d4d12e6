"""Which rows are repeated, and whether new data would repeat them too."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.contract import Examples

# A block's hashes stay in the cache.
_BLOCK_CELLS = 2**15
# Enough to tell a column of a few levels from a measurement.
_SAMPLE_ROWS = 256
# From this chance that a new row is in the table already, repeats are taken as natural.
_CROWDED = 0.2
# So few distinct rows, each much repeated, are the levels of an experiment and not a sample.
_FEW_ROWS = 20


def find_copies(rows: Rows) -> tuple[Indices, Indices]:
    """The position of each distinct row, and for every row, which of those it equals."""
    originals = dense_ranks(_fingerprints(rows))
    return first_positions(originals), originals


def merge_copies(examples: Examples) -> Examples:
    """In class order, with one row for all the copies that share a label, a group and a time."""
    keys = examples.labels * len(examples) + find_copies(examples.rows)[1]
    for column in (examples.groups, examples.order, examples.timestamps):
        if column is not None:
            keys = dense_ranks(keys) * len(examples) + dense_ranks(column)
    places = dense_ranks(keys)
    return replace(
        examples.take(first_positions(places)),
        weights=np.bincount(places, examples.weights).astype(np.float64),
        counts=np.bincount(places, examples.counts).astype(np.int64),
    )


def shuffled_places(rows: Rows) -> Indices:
    """(n,) each row's place in a seeded shuffle of the distinct rows. Copies share a place.

    The shuffle starts from the rows' order along a random direction. Unlike a hash, that order
    survives a translation and the rounding of a different scaling.
    """
    firsts, originals = find_copies(rows)
    random = np.random.default_rng(0)
    heights = (rows @ random.standard_normal(rows.shape[1]))[firsts]
    places = np.empty(len(firsts), np.int64)
    places[np.argsort(heights)] = random.permutation(len(firsts))
    return places[originals]


def shuffled_order(rows: Rows) -> Indices:
    """The positions of the rows, in the order of their `shuffled_places`."""
    return np.argsort(shuffled_places(rows), kind="stable")


def dense_ranks(values: NDArray[Any]) -> Indices:
    """Ranks from zero, which equal values share."""
    return np.unique(values, return_inverse=True)[1]


def first_positions(ranks: Indices) -> Indices:
    """Where each of the `dense_ranks` first appears. `np.unique` would need a slower sort."""
    firsts = np.full(ranks.max(initial=-1) + 1, len(ranks))
    np.minimum.at(firsts, ranks, np.arange(len(ranks)))
    return firsts


def repeats_naturally(examples: Examples, places: Indices) -> NDArray[np.bool_]:
    """(n,) whether a row's copies are separate observations, given its `shuffled_places`.

    They are if the columns allow so few rows that repeats come by chance, if equal rows often
    differ in their labels, or if this row is far commoner than the others. Otherwise they are
    taken to come from a join, a resampling, a doubled file or a survey's weights.
    """
    copies = np.bincount(places, examples.counts)
    distinct = len(copies)
    if distinct > 1 and copies.max() > 1:
        sample = csr_array(examples.rows[first_positions(places)[:_SAMPLE_ROWS]])
        relabelled = len(np.unique(examples.labels * distinct + places)) / distinct - 1
        if max(distinct * _chance_of_a_match(sample), relabelled) >= _CROWDED:
            return np.ones(len(places), np.bool_)
    usual = np.median(copies) if distinct > _FEW_ROWS else 1
    return np.asarray(copies > distinct * usual)[places]


def _chance_of_a_match(sample: csr_array) -> float:
    """The chance that two rows are equal, if each column were drawn on its own."""
    count = sample.shape[0]
    sample.eliminate_zeros()
    # Sorting complex numbers sorts by column, then by value.
    cells, repeats = np.unique(sample.indices + 1j * sample.data, return_counts=True)
    columns = np.unique(cells.real, return_inverse=True)[1]
    zeros = count - np.bincount(columns, repeats)
    matches = np.bincount(columns, repeats * (repeats - 1)) + zeros * (zeros - 1)
    return float(np.prod(matches / (count * (count - 1))))


def _fingerprints(rows: Rows) -> NDArray[np.uint64]:
    """A 64-bit hash of each row, to which a zero adds nothing, so dense and CSR rows agree."""
    count, width = rows.shape
    keys = np.random.default_rng(0).integers(2**64, size=width, dtype=np.uint64) | np.uint64(1)
    if isinstance(rows, csr_array):
        cells = csr_array((scrambled(rows.data), rows.indices, rows.indptr), shape=rows.shape)
        return np.asarray(cells @ keys)
    step = _BLOCK_CELLS // max(width, 1) + 1
    return np.concatenate([scrambled(rows[at : at + step]) @ keys for at in range(0, count, step)])


def scrambled(values: Floats) -> NDArray[np.uint64]:
    """Spread each number's bits over the word, one to one. Both zeros give zero."""
    bits = (values + 0.0).view(np.uint64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))
