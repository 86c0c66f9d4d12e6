"""Samples of a large table, on which settings are chosen. They do not depend on the rows' order."""

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.folds import stratified_sample
from margrave_server.learn.max_margin.approximate.partition import Partition
from margrave_server.learn.repeats import find_copies, merge_copies, shuffled_order

# Its kernel matrix takes 64 MB, and a search on it about half a second.
SAMPLE_ROWS = 4096
# Enough places that some lie on the boundary between the classes.
_NEIGHBOURHOODS = 16
# Up to here, merging and sorting take no time to speak of.
_LARGE = 20_000


def distinct(examples: Examples) -> Examples:
    """Copies merged, in an order that follows the values, so that rough solves are repeatable."""
    # Merging copies the table. A large one with few repeats gains too little to be worth that.
    if len(examples) > _LARGE and len(find_copies(examples.rows)[0]) > 0.9 * len(examples):
        return examples
    merged = merge_copies(examples)
    return merged.take(shuffled_order(merged.rows))


def at_most(examples: Examples, rows: int = SAMPLE_ROWS) -> Examples:
    """About so many rows, stratified."""
    if len(examples) <= rows:
        return examples
    return examples.take(stratified_sample(examples, rows / len(examples)))


def some_cells(examples: Examples, scales: Floats, count: int, size: int) -> list[Indices]:
    """The positions in up to `count` random cells of about `size` nearby rows."""
    shuffled = shuffled_order(examples.rows)
    # Cutting only a sample of a very large table keeps the cost down, for slightly wider cells.
    cuts = min(max(len(examples) // size, 1), 512)
    partition = Partition.of(examples.rows, scales, shuffled, cuts, seed=len(examples))
    cells = list(partition.members(examples.rows, scales).values())
    ranks, chosen = np.argsort(shuffled), np.random.default_rng(0).permutation(len(cells))[:count]
    return [cells[one][np.argsort(ranks[cells[one]])[: 2 * size]] for one in chosen]


def neighbourhoods(examples: Examples, scales: Floats) -> Examples:
    """A sample whose rows lie as close together as the whole table's, with every class in it."""
    chosen = np.concatenate(
        some_cells(examples, scales, _NEIGHBOURHOODS, SAMPLE_ROWS // _NEIGHBOURHOODS)
    )
    if not np.bincount(examples.labels[chosen], minlength=len(examples.classes)).all():
        chosen = np.union1d(chosen, stratified_sample(examples, 1 / len(examples)))
    return examples.take(chosen)
