"""Permutation importance: how much the decision moves when a column takes another row's value.

The mean squared change is twice the column's total effect on the decision's variance, which counts
its interactions too (Jansen's estimator of the total Sobol index).
"""

import numpy as np

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.contract import Classifier
from margrave_server.learn.explanation import hybrids
from margrave_server.learn.explanation.reference import Reference, cells_per_row

# Multiply-adds for about a third of a second, so that a fit's report can wait for the result.
BUDGET = 10**10
_LEAST_PAIRS, _MOST_PAIRS = 16, 2048
# A way of its own for each row would take too much memory for a wide sparse table.
_WAYS_TO_HALVE = 16


def importance(
    classifier: Classifier, reference: Reference, sources: Indices, columns: int
) -> Floats:
    """(columns,) shares that sum to 1. If none moves the decision, those in use share alike."""
    random, count = np.random.default_rng(0), len(reference)
    rows = _recombined(reference.rows, sources, random)
    affordable = BUDGET // (hybrids.walk_steps(rows, sources) * hybrids.cost(classifier, rows))
    pairs = int(np.clip(affordable, _LEAST_PAIRS, _MOST_PAIRS))
    changed = np.resize(random.permutation(count), pairs)
    donors = (changed + random.integers(1, max(count, 2), pairs)) % count
    before = hybrids.decide(classifier, rows)
    # A hybrid can lie far from all the data, where a log density would outweigh every other pair.
    low, high = before.min(axis=0), before.max(axis=0)
    totals, size = np.zeros(columns), max(classifier.class_count, cells_per_row(rows))
    for some in hybrids.blocks(pairs, size):
        pair, cell = (rows[donors[some]] != rows[changed[some]]).nonzero()
        pair, column = np.divmod(np.unique(pair * np.int64(columns) + sources[cell]), columns)
        for steps in hybrids.blocks(len(pair), size):
            which = some[pair[steps]]
            swapped = _swap(rows[donors[which]], rows[changed[which]], column[steps], sources)
            change = hybrids.decide(classifier, swapped).clip(low, high) - before[changed[which]]
            totals += np.bincount(column[steps], np.square(change).sum(axis=1), columns)
    if not totals.any():
        totals[sources] = 1.0
    shares: Floats = totals / totals.sum()
    return shares


def _recombined(rows: Rows, sources: Indices, random: np.random.Generator) -> Rows:
    """Rows with half their columns from one training row and half from another.

    A narrow kernel has a peak on each training row, which a change in any column would fall off.
    """
    partners = rows[random.permutation(rows.shape[0])]
    halves = random.random((_WAYS_TO_HALVE, sources.max() + 1)) < 0.5
    return hybrids.hybrids(
        rows, partners, lambda row, cell: halves[row % _WAYS_TO_HALVE, sources[cell]]
    )


def _swap(donors: Rows, rows: Rows, columns: Indices, sources: Indices) -> Rows:
    return hybrids.hybrids(donors, rows, lambda row, cell: sources[cell] == columns[row])
