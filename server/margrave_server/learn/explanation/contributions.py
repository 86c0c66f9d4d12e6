"""Shapley values by permutation sampling (Štrumbelj and Kononenko).

A path is a reference row to start from and a random order of the input columns. A walk follows it
to the row to explain, a column at each step, and credits the column with the change in the
decision. A walk's changes add up to the difference between its ends, so the mean over any number of
paths adds up exactly too.
"""

from dataclasses import dataclass

import numpy as np

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.contract import Classifier, Output
from margrave_server.learn.explanation import hybrids
from margrave_server.learn.explanation.increments import Changes, Increments
from margrave_server.learn.explanation.reference import Reference, cells_per_row
from margrave_server.learn.kernels.tiling import kernel_matrix
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.planes import Planes
from margrave_server.learn.work import in_threads, thread_count

# Multiply-adds for one row: about 10 ms. Each start has two paths, in opposite orders, which
# together share any interaction of two columns equally.
BUDGET = 4 * 10**8
_LEAST_STARTS, _MOST_STARTS = 4, 32


@dataclass(frozen=True, eq=False)
class Paths:
    """The same paths serve every row, so that an explanation does not depend on its batch.

    Attributes:
        starts: (paths, d) prepared rows.
        at_starts: (paths, outputs) their decisions.
        codes: (input columns,) distinct random numbers. Times a path's odd multiplier, with
            overflow, they give the columns' order on that path, at no cost in memory.
        multipliers: (paths,). A negated one reverses the order.
        sources: (d,) the input column of each prepared column.
        scales: (d,) the classifier's feature weights.
    """

    classifier: Classifier
    starts: Rows
    at_starts: Floats
    codes: Indices
    multipliers: Indices
    sources: Indices
    scales: Floats
    increments: Increments | None

    @classmethod
    def of(
        cls, classifier: Classifier, reference: Reference, sources: Indices, columns: int
    ) -> "Paths":
        scales = getattr(classifier, "column_scales", None)
        scales = np.ones(classifier.width) if scales is None else scales
        scaled = scale_columns(reference.rows, scales)
        typical = _typical(scaled, linear=isinstance(getattr(classifier, "surface", None), Planes))
        steps = hybrids.walk_steps(scaled, sources)
        increments = Increments.of(classifier, scaled[typical], 2 * cells_per_row(scaled) // steps)
        cost = steps * (increments.cost_per_row if increments else hybrids.cost(classifier, scaled))
        typical = typical[: max(BUDGET // (2 * cost), _LEAST_STARTS)]
        starts, random = reference.rows[np.tile(typical, 2)], np.random.default_rng(0)
        codes = random.choice(2**62, columns, replace=False) + 1
        odd = 2 * random.integers(0, 2**62, len(typical)) + 1
        at_starts, multipliers = hybrids.decide(classifier, starts), np.append(odd, -odd)
        return cls(classifier, starts, at_starts, codes, multipliers, sources, scales, increments)

    def explain(self, rows: Rows) -> tuple[Indices, Floats, Floats]:
        """(n,) predicted classes, (n, input columns) contributions and (n,) baselines."""
        labels = self.classifier.predict(rows, Output.NONE).labels
        outputs = labels if self.at_starts.shape[1] > 1 else np.zeros_like(labels)
        contributions = np.empty((len(labels), len(self.codes)))

        def fill(block: Indices) -> None:
            contributions[block] = self._contributions(rows[block], outputs[block])

        most_steps = len(self.multipliers) * (cells_per_row(rows) + cells_per_row(self.starts))
        # A row is costly, so even a few are shared among the threads.
        blocks = hybrids.blocks(len(labels), most_steps * self.classifier.class_count)
        count = min(-(-len(blocks) // thread_count()) * thread_count(), len(labels))
        in_threads(fill, np.array_split(np.arange(len(labels)), count) if count else [])
        return labels, contributions, self.at_starts.mean(axis=0)[outputs]

    def _contributions(self, rows: Rows, outputs: Indices) -> Floats:
        changes, shape = self._changes(rows), (rows.shape[0], len(self.codes))
        steps = np.flatnonzero(changes.closes_step)
        if not len(steps):
            return np.zeros(shape)
        row, path = changes.rows[steps], changes.starts[steps]
        column = self.sources[changes.cells[steps]]
        if self.increments:
            starts, ends = scale_columns(self.starts, self.scales), scale_columns(rows, self.scales)
            decisions = self.increments.decisions(starts, ends, changes)
        else:
            blocks = hybrids.blocks(len(steps), cells_per_row(rows) + cells_per_row(self.starts))
            decisions = np.concatenate(
                [self._decide_after(rows[row[some]], path[some], column[some]) for some in blocks]
            )
        # Both ends of a walk are exact, so the increments' rounding cancels in the sum.
        is_last = np.roll(changes.opens_walk, -1)[steps]
        decisions[is_last] = hybrids.decide(self.classifier, rows)[row[is_last]]
        after = decisions[np.arange(len(steps)), outputs[row]]
        at_start = self.at_starts[path, outputs[row]]
        before = np.where(np.roll(is_last, 1), at_start, np.roll(after, 1))
        totals = np.bincount(row * shape[1] + column, after - before, shape[0] * shape[1])
        return totals.reshape(shape) / len(self.multipliers)

    def _changes(self, rows: Rows) -> Changes:
        """The cells that each walk changes, less those that the classifier gives no weight."""
        paths = len(self.multipliers)
        row, path = np.divmod(np.arange(rows.shape[0] * paths), paths)
        walk, cell = (rows[row] != self.starts[path]).nonzero()
        turn = self.multipliers[path[walk]] * self.codes[self.sources[cell]]
        order = np.lexsort((turn, walk))
        order = order[self.scales[cell[order]] != 0]
        walk, cell, turn = walk[order], cell[order], turn[order]
        opens_walk = np.diff(walk, prepend=-1) != 0
        opens_step = opens_walk | (turn != np.roll(turn, 1))
        return Changes(row[walk], path[walk], cell, opens_walk, np.roll(opens_step, -1))

    def _decide_after(self, ends: Rows, paths: Indices, columns: Indices) -> Floats:
        """The decisions on these paths once these columns have had their turn."""
        multipliers, codes = self.multipliers[paths], self.codes[self.sources]
        turn = multipliers * self.codes[columns]
        mixed = hybrids.hybrids(
            ends, self.starts[paths], lambda row, cell: multipliers[row] * codes[cell] <= turn[row]
        )
        return hybrids.decide(self.classifier, mixed)


def _typical(rows: Rows, *, linear: bool) -> Indices:
    """A few rows that stand for them all, in the greedy order of kernel herding.

    Most of the contributions' error comes from the starts. A linear model needs only their mean to
    be right. Any other needs their whole distribution, so they minimise the energy distance to it.
    """
    if linear and isinstance(rows, np.ndarray):
        rows = rows / np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1)
    gram = -(kernel_matrix(None, rows) ** (1 if linear else 0.5))
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    # What each row would add to the squared length of the chosen rows' summed deviations.
    growth, chosen = gram.diagonal().copy(), np.empty(min(_MOST_STARTS, len(gram)), np.int64)
    for place in range(len(chosen)):
        chosen[place] = best = growth.argmin()
        growth += 2 * gram[best]
        growth[best] = np.inf
    return chosen
