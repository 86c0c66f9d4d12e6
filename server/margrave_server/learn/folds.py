"""Stratified folds that depend on the rows' values, not on their order or the classes' names."""

import numpy as np

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.contract import Examples
from margrave_server.learn.repeats import find_copies, repeats_naturally

_SEED = 0


def leaving_groups(examples: Examples) -> Indices:
    """(n,) ids from zero with no gaps. Rows with the same id must be left out together.

    A row's copies would give its answer away, so they share an id, unless new data would repeat
    the row as well. Ids rise class by class, in a seeded shuffle within each.
    """
    labels = examples.labels
    firsts, originals = find_copies(examples.rows)
    places = _shuffled_places(examples.rows, firsts)
    natural = repeats_naturally(examples.rows, firsts[np.argsort(places)], originals)

    # Classes take their turns by what they hold, since their names must not matter.
    row_places = places[originals]
    pairs = np.unique(labels * len(firsts) + row_places)
    holdings = np.bincount(pairs // len(firsts), np.sqrt(pairs % len(firsts))).astype(np.float64)
    keys = _ranks(holdings)[labels] * len(firsts) + row_places

    order = np.lexsort((examples.weights, keys))
    starts_group = (np.diff(keys[order], prepend=-1) != 0) | natural[order]
    groups = np.empty(len(examples), np.int64)
    groups[order] = starts_group.cumsum() - 1
    return groups


def split(examples: Examples, count: int) -> list[tuple[Indices, Indices]]:
    """Up to `count` pairs of positions: the rows to train on, and the rows held out.

    A class with one group of rows is never held out, so every training part has every class.
    """
    return split_groups(leaving_groups(examples), examples.labels, count)


def split_groups(groups: Indices, labels: Indices, count: int) -> list[tuple[Indices, Indices]]:
    """`split`, for a caller that has the `leaving_groups` already."""
    can_leave = groups_per_class(groups, labels)[labels] > 1
    folds = np.full(len(groups), -1)
    folds[can_leave] = np.unique(groups[can_leave], return_inverse=True)[1] % count
    return [
        (np.flatnonzero(folds != fold), np.flatnonzero(folds == fold))
        for fold in range(folds.max() + 1)
    ]


def groups_per_class(groups: Indices, labels: Indices) -> Indices:
    """(k,) how many independent rows each class has."""
    group_labels = np.empty(groups.max() + 1, np.int64)
    group_labels[groups] = labels
    return np.bincount(group_labels)


def _shuffled_places(rows: Rows, chosen: Indices) -> Indices:
    """A permutation that follows the rows' order along a random direction.

    Unlike a hash, that order survives a translation and the rounding of a different scaling.
    """
    random = np.random.default_rng(_SEED)
    heights = (rows @ random.standard_normal(rows.shape[1]))[chosen]
    return random.permutation(len(chosen))[_ranks(heights)]


def _ranks(values: Floats) -> Indices:
    ranks = np.empty(len(values), np.int64)
    ranks[np.argsort(values, kind="stable")] = np.arange(len(values))
    return ranks
