"""How unusual a row is: its distance to its nearest reference rows, ranked among theirs."""

import numpy as np

from margrave_server.learn.arrays import Floats, Rows
from margrave_server.learn.explanation.reference import Reference, cells_per_row, once

# One neighbour is noisy, and many would make a small cluster look new.
_NEIGHBOURS = 5
# Their distances stay in the cache. With a power of two, transposing takes twice as long.
_BLOCK_ROWS = 240
# Distances this close are a tie, which is common among categories.
_TIE = 1e-6


def cost(reference: Reference) -> int:
    """About how many multiply-adds a row takes. Selecting from the distances costs 100 for each."""
    return len(reference) * (cells_per_row(reference.rows) + 100)


def novelty(reference: Reference, rows: Rows) -> Floats:
    """(n,) the share of the reference rows that are closer to their neighbours than each row is."""
    usual = _usual_distances(reference)
    return usual.searchsorted(_neighbour_distances(reference, rows) * (1 - _TIE)) / len(usual)


@once
def _usual_distances(reference: Reference) -> Floats:
    return np.sort(_neighbour_distances(reference, reference.rows))


def _neighbour_distances(reference: Reference, rows: Rows) -> Floats:
    """The mean distance to the nearest rows of the sample, leaving out the row itself."""
    neighbours, means = min(_NEIGHBOURS, max(len(reference) - 1, 1)), np.empty(rows.shape[0])

    def fill(block: slice) -> None:
        squares = np.empty((len(means[block]), len(reference)))
        for first, tile in reference.tiling.tiles(rows[block]):
            squares[:, first : first + len(tile)] = tile.T[: len(squares)]
        squares.partition(min(neighbours, len(reference) - 1), axis=1)
        nearest = np.sqrt(np.sort(squares[:, : neighbours + 1], axis=1))
        others = np.where(nearest[:, :1] == 0, nearest[:, -neighbours:], nearest[:, :neighbours])
        means[block] = others.mean(axis=1)

    reference.tiling.in_blocks(len(means), fill, _BLOCK_ROWS)
    return means
