"""Learn a weight for each input column, by stochastic gradient descent on leave-one-out log loss.

On a batch of rows, kernel least squares has its leave-one-out decisions in closed form: with
A = (K + ridge)⁻¹ and α = A Y, they are Y − α / diag(A). The gradient of their log loss with respect
to every weight then costs about as much as the batch's kernel matrix. The derivation follows
Rasmussen and Williams, "Gaussian processes for machine learning", section 5.4.2.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numba import boolean, float32, float64
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from scipy.special import softmax

from margrave.specs import KernelName
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.contract import Examples
from margrave_server.learn.folds import FOLDS, leaving_groups, quantile_bins
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.tiling import kernel_matrix
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.max_margin.inverse import invert
from margrave_server.learn.max_margin.samples import at_most, some_cells
from margrave_server.learn.max_margin.width import default_gamma
from margrave_server.learn.repeats import dense_ranks, shuffled_places
from margrave_server.learn.work import report

Singles = NDArray[np.float32]

# Together they set the cost, which does not grow with the table: a third of a second.
_BATCH, _STEPS = 384, 48
# A small table gets fewer steps, which stops its weights from moving far enough to overfit.
_ROWS_PER_STEP = 8
# The rows of a cell from which one batch of neighbours is drawn.
_NEIGHBOURS = 1024
# The largest step in a log weight, and the gradient, in nats for a batch, that halves a step.
_RATE, _DAMPING = 0.35, 1.0
# A Laplace prior, in nats for each unit of log weight: a column that gains less than this over the
# whole table keeps a weight of 1. Without it, the weights fit the noise of a small table.
_PENALTY = 1.5
# A log weight that ends this near zero is noise from the steps, and is set to zero.
_NEGLIGIBLE = 0.1
# Past so many columns, a spec lists only the weights that are not 1, to stay small and readable.
_MOST_LISTED = 1000
# The least first weight of a drifting column. The steps can raise it again if it proves useful.
_LEAST_START = 0.1
# Below the least ridge, float32 cannot factor the matrix.
_FIRST_RIDGE, _LEAST_RIDGE = 0.2, 1e-3


class Metric(NamedTuple):
    """A kernel, on rows whose prepared columns are multiplied by `scales` (d,)."""

    kernel: Kernel
    scales: Floats


def learn_metric(name: KernelName, examples: Examples) -> Metric:
    """For the laplacian or the exponential kernel."""
    # The batches would see no more rows than these in any case.
    examples = at_most(examples, 2 * _BATCH * _STEPS)
    scales = _stationary_shares(examples)
    gamma = default_gamma(name, replace(examples, rows=scale_columns(examples.rows, scales)))
    start = Metric(Kernel(name, gamma), scales)
    return _descend(start, examples, np.zeros(len(examples), np.int64))


def refine_metric(metric: Metric, examples: Examples) -> Metric:
    """Go on with batches of neighbours, in which a large table shows finer effects than a sample.

    A day's weather delays its flights, but a random batch has hardly two flights of one day.
    """
    cells = some_cells(examples, metric.scales, _STEPS, _NEIGHBOURS)
    numbers = np.repeat(np.arange(len(cells)), [len(cell) for cell in cells])
    return _descend(metric, examples.take(np.concatenate(cells)), numbers)


def _sources(examples: Examples) -> Indices:
    return np.arange(examples.rows.shape[1]) if examples.sources is None else examples.sources


def _stationary_shares(examples: Examples) -> Floats:
    """(d,) first weights: the share of each input column's variance that is within blocks of time.

    A column that drifts will have new values in later rows, so it starts with a low weight.
    """
    rows, sources = examples.rows, _sources(examples)
    if (times := examples.timestamps if examples.order is None else examples.order) is None:
        return np.ones(len(sources))
    blocks = quantile_bins(times, examples.counts, FOLDS)
    shares = (blocks == np.arange(blocks.max() + 1)[:, None]) * examples.weights
    shares /= shares.sum()
    rows = rows if isinstance(rows, csr_array) else rows - rows[0]
    sums, squares = shares @ rows, shares.sum(axis=0) @ rows**2
    within = np.bincount(sources, squares - (1 / shares.sum(axis=1)) @ sums**2)
    total = np.bincount(sources, squares - sums.sum(axis=0) ** 2)
    return np.asarray(np.clip(within / np.where(total > 0, total, 1), _LEAST_START, 1)[sources])


def _descend(start: Metric, examples: Examples, cells: Indices) -> Metric:
    """Each batch comes from one of the `cells` (n,)."""
    name, first = start.kernel.name, start.kernel.gamma * start.scales
    sources = dense_ranks(_sources(examples))
    observations = _Observations(examples, cells)
    loss = _LogLoss(examples.class_totals())
    # The logs of the columns' weights, of a factor on them all, and of the ridge.
    logs = np.zeros(sources.max(initial=0) + 3)
    momentum, energy = np.zeros((2, len(logs)))
    random = np.random.default_rng(0)
    steps, design_effects = min(_STEPS, observations.count // _ROWS_PER_STEP), 0.0
    for done in range(steps):
        report("learning feature weights", done / steps)
        scales = first * np.exp(logs[sources] + logs[-2] / 2)
        batch, ids = observations.draw(random, done)
        batch = replace(batch, rows=scale_columns(batch.rows, scales))
        ridge = _LEAST_RIDGE + _FIRST_RIDGE * np.exp(logs[-1])
        by_column, by_ridge = _gradients(name, batch, ids, ridge, loss)
        gradient = np.bincount(sources, by_column, len(logs))
        gradient[-2:] = by_column.sum() / 2, by_ridge
        # Where the rows of a group err together, the table is worth fewer independent ones.
        share = len(batch) / observations.count
        design_effects += 1 + loss.correlation(ids) / share
        penalty = _PENALTY * share * max(design_effects / (done + 1), 1)
        gradient[:-2] += penalty * np.tanh(5 * logs[:-2])
        # Adam (Kingma and Ba, 2015), with a rate that falls to zero over the second half.
        momentum += 0.2 * (gradient - momentum)
        energy += 0.05 * (gradient**2 - energy)
        size = np.sqrt(energy / (1 - 0.95 ** (done + 1))) + _DAMPING
        logs -= _RATE * min(1, 2 - 2 * done / steps) * momentum / (1 - 0.8 ** (done + 1)) / size
    logs[:-2] *= np.abs(logs[:-2]) > _NEGLIGIBLE
    weights, places = np.unique(start.scales * np.exp(logs[sources]), return_inverse=True)
    gamma = start.kernel.gamma * np.exp(logs[-2] / 2)
    return Metric(Kernel(name, rounded(gamma)), np.array([*map(rounded, weights)])[places])


def rounded(setting: float) -> float:
    """To three digits, which is all that a user wants to read and more than the data can tell."""
    return float(f"{setting:.3g}")


def by_input_column(scales: Floats, examples: Examples) -> dict[str, float]:
    """As a spec holds them. Of a very wide table, only those that are not 1."""
    weights = dict(zip(_sources(examples).tolist(), scales.tolist(), strict=True))
    return {
        examples.names[at] if examples.names else str(at): weight
        for at, weight in weights.items()
        if weight != 1 or len(weights) <= _MOST_LISTED
    }


class _Observations:
    """Batches that do not depend on the rows' order, and in which a count is that many rows."""

    def __init__(self, examples: Examples, cells: Indices) -> None:
        ids, sizes = leaving_groups(examples)
        order = np.lexsort((ids, shuffled_places(examples.rows), cells))
        self._examples, self._ids = examples.take(order), ids[order]
        self._separate = (sizes[ids] > 1)[order]
        self._draws = np.where(self._separate, self._examples.counts, 1)
        self._ends = self._draws.cumsum()
        by_cell = np.bincount(cells[order], self._draws).astype(np.int64)
        self._cell_starts = np.append(0, by_cell.cumsum())
        self.count = int(self._ends[-1])

    def draw(self, random: np.random.Generator, turn: int) -> tuple[Examples, Indices]:
        """A batch with a mean weight of 1, and ids that are equal where rows leave together."""
        low, high = self._cell_starts[turn % (len(self._cell_starts) - 1) :][:2]
        chosen = low + random.choice(high - low, min(_BATCH, high - low), replace=False)
        at = np.searchsorted(self._ends, chosen, side="right")
        batch = self._examples.take(at)
        weights = batch.weights / self._draws[at]
        ids = np.where(self._separate[at], -1 - chosen, self._ids[at])
        return replace(batch, weights=weights / weights.mean()), ids


class _LogLoss:
    """Of softmax(slope × decisions + offsets), which are refitted a little on each batch."""

    def __init__(self, totals: Floats) -> None:
        self.priors = totals / totals.sum()
        self._slope, self._offsets = 3.0, np.log(self.priors.clip(1e-6))
        self._errors = np.empty(0)

    def gradient(self, decisions: NDArray[Any], truth: NDArray[Any], weights: Floats) -> Floats:
        """With respect to the (n, k) decisions. `truth` is one-hot."""
        for _ in range(3):
            chances = softmax(self._slope * decisions + self._offsets, axis=1)
            errors = weights[:, None] * (chances - truth)
            centred = decisions - (chances * decisions).sum(axis=1, keepdims=True)
            # Damped Newton steps, since the slope and the offsets move together.
            curvature = weights @ (chances * centred**2).sum(axis=1) + 0.3
            self._slope = max(self._slope - 0.3 * np.vdot(errors, decisions) / curvature, 0.5)
            self._offsets -= 0.2 * errors.sum(axis=0) / (weights @ (chances * (1 - chances)) + 2)
        self._errors = errors
        return np.asarray(self._slope * errors)

    def correlation(self, ids: Indices) -> float:
        """Of the last errors: their products within groups, over their squares."""
        if len(self._errors) != len(ids):
            return 0.0
        sums = np.zeros_like(self._errors)
        np.add.at(sums, dense_ranks(ids), self._errors)
        return float((sums**2).sum() / ((self._errors**2).sum() + 1e-300) - 1)


def _gradients(
    name: KernelName, batch: Examples, ids: Indices, ridge: float, loss: _LogLoss
) -> tuple[Floats, float]:
    """Of the batch's loss, with respect to the log of each column's scale, and of the ridge."""
    rows, used = batch.rows, np.arange(batch.rows.shape[1])
    if isinstance(rows, csr_array):
        used, columns = np.unique(rows.indices, return_inverse=True)
        rows = csr_array((rows.data, columns, rows.indptr), (len(ids), len(used))).toarray()
    values = kernel_matrix(Kernel(name), rows, dtype=np.float32)
    ridges = np.clip(ridge / batch.weights, _LEAST_RIDGE, 1e6)
    # Adding 1 to the kernel stands in for the bias.
    inverse = values + np.float32(1)
    inverse[np.diag_indices(len(ids))] += ridges
    if not invert(inverse):
        return np.zeros(batch.rows.shape[1]), -1.0
    truth = np.eye(len(loss.priors), dtype=np.float32)[batch.labels]
    targets = (truth - loss.priors).astype(np.float32)
    alpha = inverse @ targets

    # Rows that leave together have a block of the inverse, where a lone row has its diagonal.
    if grouped := len(np.unique(ids)) < len(ids):
        together = ids[:, None] == ids
        leave: Any = inverse * together
        invert(leave)
    else:
        leave = diags_array(1 / inverse.diagonal())
    residuals = leave @ alpha
    pulls = leave @ loss.gradient(targets - residuals, truth, batch.weights).astype(np.float32)
    if grouped:
        weighted = inverse @ (together * (pulls @ residuals.T))
    else:
        weighted = inverse * (pulls * residuals).sum(axis=1)
    by_value = (inverse @ pulls) @ alpha.T - weighted @ inverse

    by_distance = (by_value + by_value.T) * values * np.float32(-0.5)
    if squared := name == "exponential":
        by_distance /= -np.log(values.clip(1e-30, 0.99))
    by_column, sums = np.zeros(batch.rows.shape[1]), np.empty(len(used))
    # An offset would swallow the differences in float32.
    centred = np.ascontiguousarray((rows - rows[0]).T, np.float32)
    _sum_differences(centred, by_distance, squared, sums)
    by_column[used] = sums
    return by_column, float(by_value.diagonal() @ ridges)


@compiled([reads(float32, 2), reads(float32, 2), boolean, writes(float64)])
def _sum_differences(columns: Singles, factors: Singles, squared: bool, sums: Floats) -> None:
    """Σ_ij factors_ij |z_i − z_j|, or its square, for each column z. `factors` is symmetric."""
    zero, one, two = np.float32(0), np.float32(1), np.float32(2)
    for place in range(len(columns)):
        z, total = columns[place], 0.0
        for i in range(len(z)):
            # Most of a one-hot is zero, so a pair with one zero counts twice from its other end.
            if z[i] != 0:
                row, part = factors[i], zero
                for j in range(len(z)):
                    apart = abs(z[i] - z[j])
                    times = (two if z[j] == 0 else one) * (apart if squared else one)
                    part += row[j] * apart * times
                total += float(part)
        sums[place] = total
