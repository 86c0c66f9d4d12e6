from functools import partial
from typing import get_args

import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from margrave.specs import Scoring
from margrave_server.learn.contract import Predictions, counts_of
from margrave_server.learn.evaluation import evaluate
from margrave_server.learn.intervals import half_width, influences
from margrave_server.learn.scoring import best_threshold, loss


def predicted(truth, classes, random, skill=1.0):
    scores = (random.normal(size=(len(truth), classes)) + skill * np.eye(classes)[truth]).round(1)
    decisions = scores if classes > 2 else scores[:, 1] - scores[:, 0]
    return Predictions(scores.argmax(axis=1), decisions, softmax(scores, axis=1))


def figures(truth, predictions, weights):
    classes = tuple(range(predictions.probabilities.shape[1]))
    return evaluate(classes, truth, predictions, weights, counts_of(weights))


@pytest.mark.parametrize("classes", [2, 4])
def test_losses_match_scikit_learn(classes):
    random = np.random.default_rng(classes)
    truth, weights = random.integers(classes, size=300), random.integers(4, size=300) * 0.7
    given = predicted(truth, classes, random)
    one_hot = np.eye(classes)[truth] if classes > 2 else truth
    f1 = partial(metrics.f1_score, average="macro" if classes > 2 else "binary")
    for scoring, metric, arguments in [
        ("accuracy", metrics.accuracy_score, (truth, given.labels)),
        ("balanced_accuracy", metrics.balanced_accuracy_score, (truth, given.labels)),
        ("f1", f1, (truth, given.labels)),
        ("roc_auc", metrics.roc_auc_score, (one_hot, given.decisions)),
        ("average_precision", metrics.average_precision_score, (one_hot, given.decisions)),
    ]:
        expected = metric(*arguments, sample_weight=weights)
        assert 1 - loss(scoring, truth, given, weights) == pytest.approx(expected), scoring
    assert figures(truth, given, weights).average_precision == pytest.approx(expected)
    expected = metrics.log_loss(truth, given.probabilities, sample_weight=weights)
    assert loss("log_loss", truth, given, weights) == pytest.approx(expected)


@pytest.mark.parametrize("rare", [0, 1])
@pytest.mark.parametrize("scoring", ["accuracy", "balanced_accuracy", "f1"])
def test_no_threshold_beats_the_best_one(scoring, rare):
    random = np.random.default_rng(0)
    truth, weights = np.where(random.random(80) < 0.2, rare, 1 - rare), random.uniform(1, 3, 80)
    chances = predicted(truth, 2, random).probabilities[:, 1].round(1).clip(0.01, 0.99)
    metric = getattr(metrics, f"{scoring}_score")
    metric = partial(metric, pos_label=rare) if scoring == "f1" else metric

    def score(threshold):
        return metric(truth, chances > threshold, sample_weight=weights)

    best = score(best_threshold(scoring, truth, chances, weights))
    assert best == pytest.approx(max(map(score, [0, *np.unique(chances)])))


def test_a_half_is_kept_where_no_threshold_is_better():
    assert best_threshold("f1", np.array([0, 1]), np.array([0.4, 0.99]), np.ones(2)) == 0.5
    assert best_threshold("f1", np.array([0, 1]), np.array([0.1, 0.3]), np.ones(2)) == 0.2


def test_curves_are_few_points_of_the_true_ones():
    random = np.random.default_rng(0)
    chances = random.beta(1, 4, 20_000)
    truth = (random.random(20_000) < chances).astype(int)
    given = Predictions(0 * truth, chances, np.column_stack([1 - chances, chances]))
    (curves,) = figures(truth, given, np.ones(20_000)).curves
    exact = metrics.roc_curve(truth, chances, drop_intermediate=False)[:2]
    points = np.column_stack([curves.false_positive_rate, curves.recall])
    assert curves.position == 1
    assert 100 < len(points) <= 128
    assert set(map(tuple, points)) <= set(zip(*exact, strict=True))
    assert curves.precision[-1] == pytest.approx(truth.mean())
    np.testing.assert_allclose(curves.observed, curves.predicted, atol=0.03)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scoring", get_args(Scoring))
def test_an_influence_is_the_derivative_by_a_rows_weight(scoring, classes):
    random = np.random.default_rng(0)
    truth, weights = random.integers(classes, size=40), random.uniform(0.5, 2, 40)
    given = predicted(truth, classes, random)
    before = loss(scoring, truth, given, weights)
    nudged = np.array([loss(scoring, truth, given, weights + 1e-6 * row) for row in np.eye(40)])
    slopes = (nudged - before) / (1e-6 if scoring == "log_loss" else -1e-6)
    np.testing.assert_allclose(influences(scoring, truth, given, weights), slopes, atol=1e-6)


@pytest.mark.parametrize("scoring", get_args(Scoring))
def test_intervals_cover_the_difference_between_equally_good_models(scoring):
    random, weights, covered = np.random.default_rng(0), np.ones(200), []
    for _ in range(200):
        truth = (random.random(200) < 0.3).astype(int)
        pair = [predicted(truth, 2, random) for _ in range(2)]
        first, second = (loss(scoring, truth, one, weights) for one in pair)
        sides = (influences(scoring, truth, one, weights) for one in pair)
        covered.append(abs(second - first) <= half_width(*sides, weights, counts_of(weights)))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.04)
