"""Standard errors for the difference between two models' figures on the same rows.

They come from the infinitesimal jackknife. A row's influence is the derivative of a figure with
respect to its weight, and the variance of a difference is the sum of the squared differences of
the influences. For AUC that is DeLong's method, and for accuracy it is McNemar's.
"""

import math

import numpy as np
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Predictions
from margrave_server.learn.scoring import Ranking, class_figures, row_log_losses, scored_rankings

_Z_95 = 1.959964


def influences(scoring: str, truth: Indices, predictions: Predictions, weights: Floats) -> Floats:
    """(n,) on one of the scorings."""
    if scoring == "log_loss":
        assert predictions.probabilities is not None
        return _of_mean(row_log_losses(truth, predictions.probabilities), weights)
    labels, decisions = predictions.labels, predictions.decisions
    if scoring == "accuracy":
        return _of_mean(1.0 * (labels == truth), weights)
    if scoring in ("balanced_accuracy", "f1"):
        figures, slopes = class_figures(scoring, truth, labels, weights)
        costs = figures * slopes
        # F1's denominator has half of a row under its true class, and half under its label.
        cost = (costs[truth] + costs[labels]) / 2 if scoring == "f1" else costs[truth]
        return np.asarray((labels == truth) * slopes[truth] - cost)
    assert decisions is not None
    scores = decisions.T if decisions.ndim == 2 else (-decisions, decisions)
    of_area = _of_auc if scoring == "roc_auc" else _of_average_precision
    ranked, found = scored_rankings(truth, decisions, weights), np.zeros(len(truth))
    for one, ranking in ranked.items():
        # A row of weight zero can score below every level.
        levels = np.searchsorted(-ranking.scores, -scores[one]).clip(max=len(ranking.scores) - 1)
        found += of_area(ranking, levels, truth == one) / len(ranked)
    return found


def half_width(first: Floats, second: Floats, weights: Floats, counts: Indices) -> float:
    """Of the 95% interval, from the two models' influences on one figure."""
    variance = np.sum((weights * (second - first)) ** 2 / np.maximum(counts, 1))
    # As if one more row told them apart, so that a few rows cannot give certainty.
    return _Z_95 * math.sqrt(variance + 1 / float(counts.sum()) ** 2)


def _of_mean(values: Floats, weights: Floats) -> Floats:
    total = weights.sum()
    return np.asarray((values - values @ weights / total) / total)


def _of_auc(ranking: Ranking, levels: Indices, positive: NDArray[np.bool_]) -> Floats:
    """From the share of the other side that each row is ranked rightly against."""
    above, alarms = (
        (rates - np.diff(rates, prepend=0) / 2)[levels]
        for rates in (ranking.recall, ranking.false_positive_rate)
    )
    area = ranking.roc_auc()
    sides = (1 - alarms - area) / ranking.hits[-1], (above - area) / ranking.false_alarms[-1]
    return np.asarray(np.where(positive, *sides))


def _of_average_precision(ranking: Ranking, levels: Indices, positive: NDArray[np.bool_]) -> Floats:
    """A positive row adds its own precision, and every row moves the precision at lower scores."""
    precision = ranking.precision
    steps = np.diff(ranking.recall, prepend=0) / (ranking.hits + ranking.false_alarms)
    raised, lowered = (values[::-1].cumsum()[::-1][levels] for values in (steps, steps * precision))
    own = (precision[levels] - ranking.average_precision()) / ranking.hits[-1]
    return np.asarray(positive * (own + raised) - lowered)
