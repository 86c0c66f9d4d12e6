"""The scorings that a search or a threshold can aim at, on weighted predictions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Predictions

# One confident mistake costs at most 36 nats, so the mean stays finite.
_LEAST_PROBABILITY = np.finfo(np.float64).eps
# A first class with less than this share of the weight is the one that the user is looking for.
_RARE = 1 / 3


class Ranking(NamedTuple):
    """One class against the rest, at each distinct score, falling.

    Attributes:
        hits: The weight of the class's rows that score this much or more.
        false_alarms: The same for the other rows.
    """

    scores: Floats
    hits: Floats
    false_alarms: Floats

    @classmethod
    def of(cls, positive: NDArray[np.bool_], scores: Floats, weights: Floats) -> "Ranking":
        counted = weights > 0
        levels, places = np.unique(-scores[counted], return_inverse=True)
        sides = (weights * positive, weights * ~positive)
        return cls(-levels, *(np.bincount(places, side[counted]).cumsum() for side in sides))

    @property
    def recall(self) -> Floats:
        return np.asarray(self.hits / self.hits[-1])

    @property
    def precision(self) -> Floats:
        return self.hits / (self.hits + self.false_alarms)

    @property
    def false_positive_rate(self) -> Floats:
        return np.asarray(self.false_alarms / self.false_alarms[-1])

    def roc_auc(self) -> float:
        """The chance that a positive row outscores a negative one, a tie counting half."""
        heights = self.recall - np.diff(self.recall, prepend=0) / 2
        return min(float(np.diff(self.false_positive_rate, prepend=0) @ heights), 1.0)

    def average_precision(self) -> float:
        return min(float(np.diff(self.recall, prepend=0) @ self.precision), 1.0)


def scored_classes(totals: Floats) -> Indices:
    """Whose F1 and average precision count: of two, the second or a rare first. Else all."""
    if len(totals) == 2 and totals.all():
        return np.array([int(totals[0] >= _RARE * totals.sum())])
    return np.flatnonzero(totals)


def scored_rankings(truth: Indices, decisions: Floats, weights: Floats) -> dict[int, Ranking]:
    """For each of the model's `scored_classes`, unless only one class has rows."""
    scores = decisions.T if decisions.ndim == 2 else (-decisions, decisions)
    totals = np.bincount(truth, weights, len(scores)).astype(np.float64)
    scored = scored_classes(totals).tolist() if np.count_nonzero(totals) > 1 else []
    return {at: Ranking.of(truth == at, scores[at], weights) for at in scored if at < len(scores)}


def class_figures(
    scoring: str, truth: Indices, labels: Indices, weights: Floats
) -> tuple[Floats, Floats]:
    """Each class's F1 or recall, and what a unit of its hits adds to their mean over the classes.

    Both are zero for a class that does not count.
    """
    totals = np.bincount(truth, weights, 2).astype(np.float64)
    scored = scored_classes(totals) if scoring == "f1" else np.flatnonzero(totals)
    size = max(len(totals), labels.max() + 1)
    wholes = totals[scored]
    if scoring == "f1":
        wholes = (wholes + np.bincount(labels, weights, size)[scored]) / 2
    shares = np.zeros(size)
    shares[scored] = 1 / wholes
    hits = np.bincount(truth, weights * (labels == truth), size).astype(np.float64)
    return hits * shares, shares / len(scored)


def row_log_losses(truth: Indices, probabilities: Floats) -> Floats:
    """A label past the model's classes has a probability of zero."""
    known = np.flatnonzero(truth < probabilities.shape[1])
    given = np.zeros(len(truth))
    given[known] = probabilities[known, truth[known]]
    return -np.log(np.maximum(given, _LEAST_PROBABILITY))


def log_loss(truth: Indices, probabilities: Floats, weights: Floats) -> float:
    return float(np.average(row_log_losses(truth, probabilities), weights=weights))


def loss(scoring: str, truth: Indices, predictions: Predictions, weights: Floats) -> float:
    """Lower is better: the log loss, or one minus any other scoring.

    `log_loss` reads the probabilities, `roc_auc` and `average_precision` the decisions, and the
    others the labels. More than two classes give the mean over the classes that have rows.
    """
    if scoring == "log_loss":
        assert predictions.probabilities is not None
        return log_loss(truth, predictions.probabilities, weights)
    if scoring == "accuracy":
        return float(weights @ (predictions.labels != truth) / weights.sum())
    if scoring in ("balanced_accuracy", "f1"):
        figures, slopes = class_figures(scoring, truth, predictions.labels, weights)
        return float(1 - figures[slopes > 0].mean())
    assert predictions.decisions is not None
    area = Ranking.roc_auc if scoring == "roc_auc" else Ranking.average_precision
    areas = [area(one) for one in scored_rankings(truth, predictions.decisions, weights).values()]
    # Rows of one class cannot be ranked wrongly.
    return 1 - float(np.mean(areas)) if areas else 0.0


def best_cut(scoring: str, truth: Indices, scores: Floats, weights: Floats, usual: float) -> float:
    """The score above which to answer with the second of two classes.

    It lies midway between two rows' scores, and of equally good cuts it is the nearest to `usual`.
    """
    totals = np.bincount(truth, weights, 2).astype(np.float64)
    if not totals.all() or scoring == "log_loss":
        return usual
    ranking = Ranking.of(truth == 1, scores, weights)
    hits, false_alarms = np.append(0.0, ranking.hits), np.append(0.0, ranking.false_alarms)
    gains = _cut_gains(scoring, np.stack([totals[0] - false_alarms, hits]), totals)
    # Each cut holds from the next lower score up to the last one that it accepts.
    best = np.flatnonzero(gains >= gains.max() * (1 - 1e-12))
    uppers, lowers = np.append(np.inf, ranking.scores), np.append(ranking.scores, -np.inf)
    if ((lowers[best] <= usual) & (usual < uppers[best])).any():
        return usual
    cuts = np.clip((uppers + lowers) / 2, np.nextafter(lowers[-2], -np.inf), uppers[1])[best]
    return float(cuts[np.abs(cuts - usual).argmin()])


def best_threshold(scoring: str, truth: Indices, chances: Floats, weights: Floats) -> float:
    """From held-out probabilities (n,) of the second class: answer with it above this one."""
    return float(np.clip(best_cut(scoring, truth, chances, weights, 0.5), 1e-12, 1 - 1e-12))


def _cut_gains(scoring: str, right: Floats, totals: Floats) -> Floats:
    """From the weight that each cut gets right in each class, (2, cuts).

    No cut changes the area under a curve, so an area takes that curve's usual best point: Youden's
    for ROC, and F1 for precision.
    """
    if scoring in ("f1", "average_precision"):
        (one,) = scored_classes(totals)
        false_alarms = totals[1 - one] - right[1 - one]
        return np.asarray(2 * right[one] / (totals[one] + right[one] + false_alarms))
    return np.asarray(right.sum(axis=0) if scoring == "accuracy" else 1 / totals @ right)
