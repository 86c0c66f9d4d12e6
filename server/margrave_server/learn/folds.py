"""What is held out together, for cross-validation, searches, calibration and leave-one-out.

| the examples have | the folds are |
| --- | --- |
| `groups` | whole groups, stratified by each group's rarest class |
| `order` | forward in time: each block is predicted from the blocks before it |
| both | forward in time, and from other groups |
| only `timestamps` | blocks of time, each predicted from all the others |
| none | stratified, with copies together unless new data would repeat them |

Folds follow the rows' values, and not their order or the classes' names. A row with a count of
m is treated as m copies, so its count may be divided between the two sides of a fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.repeats import dense_ranks, repeats_naturally, shuffled_places

# The usual compromise: each fit sees four fifths of the rows, and there are only five fits.
FOLDS = 5


@dataclass(frozen=True, eq=False)
class Part:
    """Some of the examples: their positions, and how much of each row's count is taken."""

    positions: Indices
    counts: Indices

    @classmethod
    def counting(cls, counts: Indices) -> "Part":
        """From a count for every example, of which many are zero."""
        positions = np.flatnonzero(counts)
        return cls(positions, counts[positions])

    @classmethod
    def joined(cls, parts: Sequence["Part"]) -> "Part":
        """One after another, so a position can come more than once."""
        positions = np.concatenate([part.positions for part in parts])
        return cls(positions, np.concatenate([part.counts for part in parts]))

    def take(self, chosen: Indices) -> "Part":
        return Part(self.positions[chosen], self.counts[chosen])

    def weights(self, examples: Examples) -> Floats:
        return examples.weights[self.positions] / examples.counts[self.positions] * self.counts

    def all_weights(self, examples: Examples) -> Floats:
        """(n,) a weight for every example, which is zero outside this part."""
        weights = np.zeros(len(examples))
        weights[self.positions] = self.weights(examples)
        return weights

    def of(self, examples: Examples) -> Examples:
        taken = examples.take(self.positions)
        return replace(taken, weights=self.weights(examples), counts=self.counts)


class Fold(NamedTuple):
    training: Part
    held_out: Part


class LeavingGroups(NamedTuple):
    """What "one" means in leave-one-out.

    Attributes:
        ids: (n,) from zero, with none skipped. Rows with the same id leave together. Ids are
            stratified and shuffled (or in time order), so every m-th id makes a fair sample.
        sizes: (ids,) the separate observations under each id. It is 1, except for m copies that
            new data would repeat too: only 1/m of their weight leaves at once.
    """

    ids: Indices
    sizes: Indices


def leaving_groups(examples: Examples) -> LeavingGroups:
    """Declared groups, blocks of time, or else each row with its copies."""
    if examples.groups is not None:
        ids = _shuffled_groups(examples, examples.groups)
    elif (times := examples.timestamps if examples.order is None else examples.order) is not None:
        ids = quantile_bins(times, examples.counts, FOLDS)
    else:
        return copy_groups(examples)
    return LeavingGroups(ids, np.ones(ids.max() + 1, np.int64))


def copy_groups(examples: Examples) -> LeavingGroups:
    """Each row with its copies, whatever its group or time. Ids rise class by class."""
    places = shuffled_places(examples.rows)
    ids = dense_ranks(_class_ranks(examples, places)[examples.labels] * len(examples) + places)
    separate = np.bincount(ids, examples.counts * repeats_naturally(examples, places))
    return LeavingGroups(ids, np.maximum(separate, 1).astype(np.int64))


def split(examples: Examples, count: int = FOLDS) -> list[Fold]:
    """Up to `count` folds. Every training part has every class, and no row is held out twice.

    Rows that a training part cannot spare are not held out. Forward folds come latest first.
    """
    counts, sides = examples.counts, []
    if examples.order is not None:
        blocks = quantile_bins(examples.order, counts, count + 1)
        for block in range(blocks.max(), 0, -1):
            training, held_out = blocks < block, blocks == block
            if examples.groups is not None:
                tested = _shuffled_groups(examples, examples.groups) % count == block - 1
                training, held_out = training & ~tested, held_out & tested
            sides.append((counts * training, counts * held_out))
    else:
        if examples.groups is None and examples.timestamps is not None:
            blocks = quantile_bins(examples.timestamps, counts, count)
            dealt = [counts * (blocks == block) for block in range(blocks.max() + 1)]
        else:
            blocks, dealt = np.zeros_like(counts), _deal(examples, count)
        sides = [(counts - held_out, held_out) for held_out in dealt]
    folds = [_with_every_class(examples, blocks, *side) for side in sides]
    return [fold for fold in folds if len(fold.held_out.positions)]


def untested(examples: Examples, folds: Sequence[Fold]) -> Part:
    """The rows of the classes that are too small for any fold to hold out."""
    tested = np.zeros(len(examples.classes), np.bool_)
    for _, held_out in folds:
        tested[examples.labels[held_out.positions]] = True
    return Part.counting(examples.counts * ~tested[examples.labels])


def split_method(examples: Examples) -> str:
    """How `split` divides these examples, for reports."""
    if examples.order is not None:
        return "forward in time" if examples.groups is None else "forward in time, by groups"
    if examples.groups is not None:
        return "by groups"
    return "stratified" if examples.timestamps is None else "by blocks of time"


def class_sizes(examples: Examples) -> Indices:
    """(k,) how many separate observations each class has."""
    ids, sizes = copy_groups(examples)
    labels = np.empty(len(sizes), np.int64)
    labels[ids] = examples.labels
    return np.bincount(labels, sizes, len(examples.classes)).astype(np.int64)


def stratified_sample(examples: Examples, share: float) -> Indices:
    """Rising positions of about `share` of each class's distinct rows, and at least one."""
    keys = dense_ranks(examples.labels * len(examples) + shuffled_places(examples.rows))
    labels = np.empty(keys.max() + 1, np.int64)
    labels[keys] = examples.labels
    depths = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return np.flatnonzero((depths < share * np.bincount(labels)[labels])[keys])


def quantile_bins(values: Floats, weights: Floats | Indices, count: int) -> Indices:
    """(n,) up to `count` rising bins of about equal weight. Equal values share a bin."""
    levels = dense_ranks(values)
    sizes = np.bincount(levels, weights)
    middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
    return dense_ranks(np.minimum(np.floor(middles * count), count - 1))[levels]


def _deal(examples: Examples, count: int) -> list[Indices]:
    """Deal the separate observations to the folds in turn. Gives each fold's held-out counts."""
    ids, sizes = leaving_groups(examples)
    divisible = sizes[ids] > 1
    # A row's observations are numbered from `first`, which the rows of an undivided id share.
    first, order = np.zeros_like(ids), np.flatnonzero(divisible)
    order = order[np.lexsort(((examples.weights / examples.counts)[order], ids[order]))]
    first[order] = examples.counts[order].cumsum() - examples.counts[order]
    first[~divisible] = np.cumsum(sizes * (sizes > 1))[ids[~divisible]]
    first += (np.cumsum(sizes == 1) - (sizes == 1))[ids]
    dealt = []
    for fold in range(min(count, sizes.sum())):
        # Observation t goes to fold t mod count. `offset` is a row's first one in this fold.
        offset = (fold - first) % count
        share = (examples.counts - offset + count - 1) // count
        dealt.append(np.where(divisible, share, examples.counts * (offset == 0)))
    return dealt


def _with_every_class(
    examples: Examples, blocks: Indices, training: Indices, held_out: Indices
) -> Fold:
    """A class that the training part lacks gives it the rows of its earliest block."""
    labels, classes = examples.labels, len(examples.classes)
    if (lacking := np.bincount(labels, training, classes) == 0).any():
        earliest = np.full(classes, blocks.max())
        np.minimum.at(earliest, labels, blocks)
        moved = lacking[labels] & (blocks == earliest[labels])
        training, held_out = np.where(moved, examples.counts, training), held_out * ~moved
    return Fold(Part.counting(training), Part.counting(held_out))


def _shuffled_groups(examples: Examples, groups: Indices) -> Indices:
    """(n,) the groups renumbered by their rarest class, and then in a seeded shuffle."""
    groups, places = dense_ranks(groups), shuffled_places(examples.rows)
    rarest, first = np.full((2, groups.max() + 1), len(examples))
    np.minimum.at(rarest, groups, _class_ranks(examples, places)[examples.labels])
    np.minimum.at(first, groups, places)
    # The least place would put the large groups first, so it only seeds the shuffle.
    contents = np.bincount(groups, places * examples.counts)
    shuffle = np.empty(len(first), np.int64)
    shuffle[np.lexsort((contents, first))] = np.random.default_rng(0).permutation(len(first))
    return dense_ranks(rarest * len(first) + shuffle)[groups]


def _class_ranks(examples: Examples, places: Indices) -> Indices:
    """(k,) ranks, rare classes first. They go by the rows that a class holds, never by its name."""
    distinct, classes = places.max() + 1, len(examples.classes)
    pairs, cells = np.unique(examples.labels * distinct + places, return_inverse=True)
    holdings = np.bincount(pairs // distinct, np.sqrt(pairs % distinct), classes)
    # Where classes hold the same rows, as in a table of counts, the counts tell them apart.
    copies = np.bincount(
        pairs // distinct, np.bincount(cells, examples.counts) * (pairs % distinct), classes
    )
    return np.argsort(np.lexsort((copies, holdings)))
