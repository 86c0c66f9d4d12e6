"""Probabilities for one-vs-rest machines: a softmax of slope × decision + offset for each class.

This is known as vector scaling. Priors hold it near one common slope and no offsets, so that a few
held-out rows cannot spoil the labels. With m the mean of a class's decisions f, its score is

    slope × (own factor × (f − m) + (1 + stretch) × m) + own offset.

The common stretch matters under a small C, where the decisions hardly vary and the slope is large.
"""

import numpy as np
from scipy.optimize import minimize

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples, Predictions
from margrave_server.learn.folds import Part
from margrave_server.learn.max_margin.coupling import from_class_scores
from margrave_server.learn.max_margin.trained import Scaling

# At a margin of zero, the squared hinge's own estimate (1 + f) / 2 has log-odds of about 2 f.
_USUAL_SLOPE = 2.5
# The priors' standard deviations, of the logs of the common slope and of a class's own factor.
_SLOPE_SPREAD, _FACTOR_SPREAD = 1.0, 0.25
# Folds bias the mean decision of a class of a few rows. So these two spreads are multiplied by the
# root of the class's size, up to where the prior no longer matters.
_STRETCH_SPREAD, _OFFSET_SPREAD, _LARGE_CLASS = 0.1, 0.2, 100


def calibrate(
    examples: Examples, held_out: Part, decisions: Floats, observation_weight: float
) -> tuple[Scaling, Predictions]:
    """From the held-out rows' (n, machines) decisions, and the weight of one independent row."""
    counts = held_out.weights(examples) / observation_weight
    slopes, offsets = _fit(decisions, examples.labels[held_out.positions], counts)
    predictions = from_class_scores(decisions * slopes + offsets)
    assert predictions.probabilities is not None
    return Scaling(slopes, offsets, held_out, predictions.probabilities[:, 1]), predictions


def _fit(decisions: Floats, labels: Indices, counts: Floats) -> tuple[Floats, Floats]:
    means = np.average(decisions, axis=0, weights=counts)
    values, machines = np.ascontiguousarray((decisions - means).T), len(means)
    binary = machines == 1
    hits = labels == np.arange(int(binary), machines + binary)[:, None]
    roots = np.sqrt(np.minimum(hits @ counts, ~hits @ counts).clip(1, _LARGE_CLASS))
    spreads = np.r_[
        _SLOPE_SPREAD,
        _STRETCH_SPREAD * roots.max(),
        [_FACTOR_SPREAD] * machines,
        _OFFSET_SPREAD * roots,
    ]

    def terms(point: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The common slope; each class's slope, its score at its mean, and its offset."""
        common, stretch, factors, offsets = np.split(point * spreads, [1, 2, 2 + machines])
        slope = _USUAL_SLOPE * np.exp(common[0])
        return slope, slope * np.exp(factors), slope * (1 + stretch) * means, offsets

    def loss(point: Floats) -> tuple[float, Floats]:
        slope, slopes, levels, offsets = terms(point)
        scores = values * slopes[:, None] + (levels + offsets)[:, None]
        # With two classes, the first has a score of zero.
        top = scores.max(axis=0, initial=0.0 if binary else -np.inf)
        shares = np.exp(scores - top)
        totals = shares.sum(axis=0) + (np.exp(-top) if binary else 0.0)
        errors = (shares / totals - hits) * counts
        by_factor, by_offset = np.einsum("ij,ij->i", errors, values) * slopes, errors.sum(axis=1)
        by_common = by_factor.sum() + by_offset @ levels, slope * (by_offset @ means)
        value = counts @ (top + np.log(totals) - np.einsum("ij,ij->j", scores, hits))
        return value + point @ point / 2, np.r_[by_common, by_factor, by_offset] * spreads + point

    # The bounds only keep a trial step from overflowing.
    bounds = [(-10 / spread, 10 / spread) for spread in spreads]
    found = minimize(loss, 0 * spreads, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6)
    _, slopes, levels, offsets = terms(found.x)
    return slopes, levels + offsets - slopes * means
