"""Which rows are repeated, and whether new data would repeat them too."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows

_BLOCK_CELLS = 2**15
_SAMPLE_ROWS = 256
# From this chance that a new row is in the table already, repeats are taken as natural.
_CROWDED = 0.2


def find_copies(rows: Rows) -> tuple[Indices, Indices]:
    """The position of each distinct row, and for every row, which of those it equals."""
    _, firsts, originals = np.unique(_fingerprints(rows), return_index=True, return_inverse=True)
    return firsts, originals


def repeats_naturally(rows: Rows, shuffled: Indices, originals: Indices) -> NDArray[np.bool_]:
    """(n,) whether a row's copies are separate observations. `shuffled` has the distinct rows.

    They are if the columns allow so few rows that repeats come by chance, or if this row has more
    copies than the table has distinct rows. Otherwise they are taken to come from a join, a
    resampling or a doubled file.
    """
    distinct = len(shuffled)
    if 1 < distinct < len(originals):
        sample = csr_array(rows[shuffled[:_SAMPLE_ROWS]])
        if distinct * _chance_of_a_match(sample) >= _CROWDED:
            return np.ones(len(originals), np.bool_)
    return (np.bincount(originals) > distinct)[originals]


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
        cells = csr_array((_scrambled(rows.data), rows.indices, rows.indptr), shape=rows.shape)
        return np.asarray(cells @ keys)
    step = _BLOCK_CELLS // max(width, 1) + 1
    return np.concatenate([_scrambled(rows[at : at + step]) @ keys for at in range(0, count, step)])


def _scrambled(values: Floats) -> NDArray[np.uint64]:
    """Spread each number's bits over the word, one to one. Both zeros give zero."""
    bits = (values + 0.0).view(np.uint64)
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> np.uint64(32))
