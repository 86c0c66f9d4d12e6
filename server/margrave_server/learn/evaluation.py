"""Predictions compared with known labels."""

import numpy as np
from numpy.typing import NDArray

from margrave.results.evaluation import ClassFigures, Curves, Evaluation
from margrave.specs import Label
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Predictions
from margrave_server.learn.folds import quantile_bins
from margrave_server.learn.scoring import Ranking, log_loss, scored_rankings

# As much as a plot can show. The curves then take at most 40 kB.
_MOST_CURVES, _CURVE_POINTS, _CALIBRATION_BINS = 12, 128, 10


def evaluate(
    classes: tuple[Label, ...],
    truth: Indices,
    predictions: Predictions,
    weights: Floats,
    counts: Indices,
    *,
    curves: bool = True,
) -> Evaluation:
    """Shares are by `weights`, and the numbers of rows by `counts`.

    `classes` may go on past the model's own, with labels that it has never seen.
    """
    size, probabilities = len(classes), predictions.probabilities
    cells = truth * size + predictions.labels
    confusion = np.bincount(cells, counts, size * size).astype(np.int64).reshape(size, size)
    weighed = np.bincount(cells, weights, size * size).astype(np.float64).reshape(size, size)
    right, actual, predicted = weighed.diagonal(), weighed.sum(axis=1), weighed.sum(axis=0)
    precision, recall = _share(right, predicted), _share(right, actual)
    f1 = _share(2 * right, actual + predicted)
    columns = (figure.tolist() for figure in (confusion.sum(axis=1), precision, recall, f1))

    assert predictions.decisions is not None
    ranked = scored_rankings(truth, predictions.decisions, weights)
    commonest = (
        sorted(sorted(ranked, key=lambda one: -actual[one])[:_MOST_CURVES]) if curves else []
    )
    return Evaluation(
        classes=classes,
        rows=int(confusion.sum()),
        accuracy=float(right.sum() / actual.sum()),
        balanced_accuracy=float(recall[actual > 0].mean()),
        baseline_accuracy=float(actual.max() / actual.sum()),
        confusion=confusion,
        per_class=tuple(map(ClassFigures, *columns)),
        auc=_mean([ranking.roc_auc() for ranking in ranked.values()]),
        average_precision=_mean([ranking.average_precision() for ranking in ranked.values()]),
        log_loss=None if probabilities is None else log_loss(truth, probabilities, weights),
        curves=tuple(
            Curves(one, *_points(ranked[one]), *_reliability(one, truth, probabilities, weights))
            for one in commonest
        ),
    )


def _share(parts: Floats, wholes: Floats) -> Floats:
    return parts / np.where(wholes > 0, wholes, 1.0)


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None


def _points(ranking: Ranking) -> tuple[Floats, Floats, Floats]:
    """Even steps along the ROC curve, so that a rare class's few hits keep their detail."""
    rates, recall = ranking.false_positive_rate, ranking.recall
    kept = np.unique(np.searchsorted(rates + recall, np.linspace(0, 2, _CURVE_POINTS)))
    return rates[kept], recall[kept], ranking.precision[kept]


def _reliability(
    one: int, truth: Indices, probabilities: Floats | None, weights: Floats
) -> tuple[Floats, Floats]:
    """The mean probability of the class, and its true share, in quantile bins."""
    if probabilities is None:
        return np.empty(0), np.empty(0)
    chances = probabilities[:, one]
    bins = quantile_bins(chances, weights, _CALIBRATION_BINS)
    totals = np.bincount(bins, weights)

    def means(values: NDArray[np.float64 | np.bool_]) -> Floats:
        return np.bincount(bins, weights * values)[totals > 0] / totals[totals > 0]

    return means(chances), means(truth == one)
