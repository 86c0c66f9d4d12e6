"""A radial kernel model's decisions on rows that each differ from the last in a few cells.

The distance to a support vector is a sum over the columns, so a changed cell changes one term. A
decision then costs about one exponential for each support vector, however wide the rows are.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numba import boolean, float32, float64, int64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.contract import Classifier
from margrave_server.learn.explanation.hybrids import decide
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.exponential import LOG2_E, exp2
from margrave_server.learn.kernels.loops import EXPONENTIAL, LAPLACIAN
from margrave_server.learn.kernels.rounding import Rounding
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.planes import Planes
from margrave_server.learn.work import checkpoint

# In multiply-adds for each support vector: an exponential, and a changed cell.
_VALUE_COST, _CHANGE_COST = 8, 2
# Listing a step's changes takes longer than a prediction that is cheaper than this.
_LEAST_ROW_COST = 2**12
# The likely rounding error that is allowed in a decision, whose scale is 1. It is a tenth of the
# least error that the sampling of paths leaves.
_MOST_ERROR = 3e-3
# Centres at a time, whose distances, values and weights stay in the first-level cache.
_STRIP = 1024


class Changes(NamedTuple):
    """Cells that take the value of a row in place of that of a start, in order.

    Attributes:
        opens_walk: The change is made to the start itself, and not to the last hybrid.
        closes_step: The hybrid's decision is wanted after this change.
    """

    rows: Indices
    starts: Indices
    cells: Indices
    opens_walk: NDArray[np.bool_]
    closes_step: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Increments:
    """`head` is the rest of the classifier: it takes the surface's sums as its rows."""

    surface: KernelExpansion
    head: MaxMarginClassifier
    cost_per_row: int

    @classmethod
    def of(cls, classifier: Classifier, starts: Rows, changes_per_step: int) -> "Increments | None":
        """None where they would not be faster, or float32 is too coarse. `starts` are scaled."""
        if not isinstance(classifier, MaxMarginClassifier):
            return None
        surface = classifier.surface
        if not isinstance(surface, KernelExpansion) or Rounding.of(surface.tiling) is None:
            return None
        (count, functions), (kind, gamma, *_) = surface.coefficients.shape, surface.tiling.formula
        cost = count * (_VALUE_COST + _CHANGE_COST * changes_per_step + functions)
        # Taking a start's term out of a distance leaves that term's rounding behind.
        reach = surface.tiling.layout.place(starts).squared_norms.max() * gamma
        reach *= gamma if kind == EXPONENTIAL else 1
        error = 2.0**-24 * (1 + reach) * np.linalg.norm(surface.coefficients.data)
        if surface.cost_per_row < max(cost, _LEAST_ROW_COST) or not error < _MOST_ERROR:
            return None
        identity = Planes(np.eye(functions), surface.biases)
        return cls(surface, replace(classifier, surface=identity, column_scales=None), cost)

    def decisions(self, starts: Rows, rows: Rows, changes: Changes) -> Floats:
        """One for each step, as `decide` gives them. The rows are as the surface takes them."""
        surface, tiling = self.surface, self.surface.tiling
        origin, (kind, gamma, *_) = tiling.layout.origin, tiling.formula
        used, gain = np.flatnonzero(np.bincount(changes.cells)), -LOG2_E * gamma
        old = _single(starts[changes.starts, changes.cells] - origin[changes.cells])
        new = _single(rows[changes.rows, changes.cells] - origin[changes.cells])
        changes = changes._replace(cells=used.searchsorted(changes.cells))
        sums = np.zeros((np.count_nonzero(changes.closes_step), len(surface.biases)))
        distances = np.vstack([_single(tile) for _, tile in tiling.tiles(starts, bare=True)])
        centres = tiling.centred(np.float32)
        for first in range(0, len(distances), _STRIP):
            checkpoint()
            strip = slice(first, first + _STRIP)
            matrices = distances[strip], centres[strip][:, used], surface.coefficients[strip]
            at_starts, columns, weights = (_single(matrix.T) for matrix in matrices)
            _add_sums(kind, gain, at_starts, columns, weights, old, new, *changes[1:], sums)
        return decide(self.head, sums)


def _single(values: Rows) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        if isinstance(values, np.ndarray):
            return np.ascontiguousarray(values, np.float32)
        return np.asarray(values.astype(np.float32).toarray(order="C"))


@compiled(
    [
        *(int64, float32, *[reads(float32, 2)] * 3, *[reads(float32)] * 2),
        *(*[reads(int64)] * 2, *[reads(boolean)] * 2, writes(float64, 2)),
    ],
    allocates=True,
)
def _add_sums(
    kind: int,
    gain: float,
    start_distances: NDArray[np.float32],
    centres: NDArray[np.float32],
    weights: NDArray[np.float32],
    old: NDArray[np.float32],
    new: NDArray[np.float32],
    starts: Indices,
    cells: Indices,
    opens_walk: NDArray[np.bool_],
    closes_step: NDArray[np.bool_],
    sums: Floats,
) -> None:
    """Add one strip of centres, which is the last axis of the three matrices, to the sums."""
    count, step = centres.shape[1], 0
    distances, values = np.empty(count, np.float32), np.empty(count, np.float32)
    for change in range(len(cells)):
        if opens_walk[change]:
            for j in range(count):
                distances[j] = start_distances[starts[change], j]
        z, before, after = centres[cells[change]], old[change], new[change]
        if kind == LAPLACIAN:
            for j in range(count):
                distances[j] += abs(after - z[j]) - abs(before - z[j])
        else:
            for j in range(count):
                distances[j] += (after - before) * (after + before - z[j] - z[j])
        if not closes_step[change]:
            continue
        if kind == EXPONENTIAL:
            for j in range(count):
                values[j] = exp2(gain * np.sqrt(abs(distances[j])))
        else:
            for j in range(count):
                values[j] = exp2(gain * abs(distances[j]))
        for function in range(len(weights)):
            total = np.float32(0)
            for j in range(count):
                total += weights[function, j] * values[j]
            sums[step, function] += total
        step += 1
