"""From the calibrated log-odds of class pairs to each class's probability."""

import math

import numpy as np
from numba import float64

from margrave_server.learn.arrays import Floats
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.contract import Answers
from margrave_server.learn.voting import count_classes

# Scores closer than this could round to one probability, and so disagree with the label.
_TIE = 1e-12


def class_scores(pair_log_odds: Floats) -> Floats:
    """(n, k) log probabilities, up to a constant in each row.

    1 / p_i = Σ_j p_j / p_i, and each pair gives one of those ratios.
    """
    classes = count_classes(pair_log_odds.shape[1])
    scores = np.zeros((len(pair_log_odds), classes))
    _sum_odds(np.ascontiguousarray(pair_log_odds), scores, np.empty(classes))
    return scores


def couple(pair_log_odds: Floats, sharpness: float) -> Answers:
    """Probabilities in proportion to exp(sharpness × score), and decisions log(p / (1 − p))."""
    if pair_log_odds.shape[1] == 1:
        decisions = pair_log_odds[:, 0]
        decisions = np.where(decisions > 0, np.maximum(decisions, _TIE), decisions)
        probabilities = np.exp(-np.logaddexp(0.0, np.multiply.outer(decisions, (1.0, -1.0))))
        return Answers((decisions > 0).astype(np.int64), decisions, probabilities)

    scores = sharpness * class_scores(pair_log_odds)
    scores -= scores.max(axis=1, keepdims=True)
    scores[scores > -_TIE] = 0.0
    labels = scores.argmax(axis=1)
    shares = np.exp(scores)
    totals = shares.sum(axis=1, keepdims=True)

    # For the top class 1 − p cancels, so it is summed from the other classes.
    scores[np.arange(len(labels)), labels] = -np.inf
    second = scores.max(axis=1, keepdims=True)
    top = -second - np.log(np.exp(scores - second).sum(axis=1, keepdims=True))
    others = np.minimum(scores - np.log(np.maximum(totals - shares, 1.0)), top)
    return Answers(labels, np.where(scores == -np.inf, top, others), shares / totals)


@compiled([reads(float64, 2), writes(float64, 2), writes(float64)], serving=True, exact=True)
def _sum_odds(pair_log_odds: Floats, scores: Floats, sums: Floats) -> None:
    """scores_i = −log(1 + Σ_j odds of j against i), shifted by the largest term."""
    count, classes = scores.shape
    for row in range(count):
        pair = 0
        for earlier in range(classes):
            for later in range(earlier + 1, classes):
                scores[row, earlier] = min(scores[row, earlier], -pair_log_odds[row, pair])
                scores[row, later] = min(scores[row, later], pair_log_odds[row, pair])
                pair += 1
            sums[earlier] = math.exp(scores[row, earlier])
        pair = 0
        for earlier in range(classes):
            for later in range(earlier + 1, classes):
                sums[earlier] += math.exp(scores[row, earlier] + pair_log_odds[row, pair])
                sums[later] += math.exp(scores[row, later] - pair_log_odds[row, pair])
                pair += 1
            scores[row, earlier] -= math.log(sums[earlier])
