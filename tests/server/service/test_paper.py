"""The results of Tong and Koller (1998), through the SDK."""

import math

import numpy as np
import pytest

import margrave as mg
from tests.cases.boundary_scores import CASES

HARD = mg.MaxMargin(kernel="linear", C=math.inf, scale=False)


def separable(seed, count=30):
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, 2))
    y = X[:, 0] > 0
    X[:, 0] += np.where(y, 0.3, -0.3)
    return X, y


def nearby_planes(model, X, y, count=12):
    """Other planes that separate the rows."""
    random, planes = np.random.default_rng(0), []
    while len(planes) < count:
        *w, b = np.append(model.coef, model.intercept) / np.linalg.norm(model.coef) + (
            0.1 * random.normal(size=3)
        )
        if ((np.asarray(X) @ w + b > 0) == (np.asarray(y) > 0)).all():
            planes.append(mg.Hyperplane(w, b))
    return planes


def scores(client, X, y, planes, sigmas):
    """For each σ, each plane's score."""
    sweep = client.sigma_sweep(X, y, sigmas=sigmas, hyperplanes=planes, scale=False)
    return [step.scores for step in sweep.steps]


def test_lemma_2_6_a_small_sigma_classifies_every_training_row(client):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(80, 2)), random.integers(2, size=80)
    wide, *narrow = client.sigma_sweep(X, y, sigmas=[1, 1e-3, 1e-6, 1e-30]).steps
    assert wide.train_error > 0.2
    assert [step.train_error for step in narrow] == [0, 0, 0]


@pytest.mark.parametrize("sigma", [1.0, 0.6, 0.3])
def test_lemma_4_1_the_least_unbalanced_distance_bounds_a_point_score(client, sigma):
    # From the origin, the squared distance 1 is balanced; 4 has an excess of 2, and 9 comes next.
    X = [[1, 0], [0, 1], [2, 0], [0, 2], [-2, 0], [0, -2], [3, 0], [4, 4]]
    y = [0, 1, 1, 1, 1, 0, 0, 1]
    (log_score,) = client.point_score(X, y, [[0, 0]], sigma, scale=False)
    total = math.exp(log_score) * 8 * math.tau * sigma**2
    first, second = 2 * math.exp(-4 / (2 * sigma**2)), 8 * math.exp(-9 / (2 * sigma**2))
    assert first - second <= total * (1 + 1e-6)
    assert total * (1 - 1e-6) <= first + second


def test_lemma_4_3_the_point_nearer_an_unbalanced_row_comes_to_dominate(client):
    X, y = [[0, 0], [3, 0], [3, 0], [3, 0], [9, 9]], [0, 1, 1, 1, 0]
    nearer, further = [0, 1], [3, 1.1]
    ratios = [
        np.diff(client.point_score(X, y, [nearer, further], sigma, scale=False))[0]
        for sigma in (1, 0.1, 0.01)
    ]
    assert ratios[0] > 0 > ratios[1]
    assert ratios[2] == pytest.approx(math.log(3) - (1.1**2 - 1) / (2 * 0.01**2))


def test_lemma_6_6_the_score_is_always_zero_exactly_when_every_row_is_mirrored(client):
    half = np.random.default_rng(0).uniform(0.5, 3, size=(20, 3))
    X, y = np.vstack([half, half * [-1, 1, 1]]), np.repeat([1, 0], 20)
    bisector, sigmas = [mg.Hyperplane([1, 0, 0], 0)], [100, 1, 1e-4]
    for (score,) in scores(client, X, y, bisector, sigmas):
        assert (score.log_score, score.critical_distance) == (-math.inf, None)
    X[7, 2] += 1e-3
    for (score,) in scores(client, X, y, bisector, sigmas):
        assert score.log_score > -math.inf
        assert score.critical_distance == pytest.approx(X[7, 0])


def test_lemma_7_2_a_balanced_margin_is_the_largest_and_has_the_largest_critical_distance(client):
    case = CASES["balanced-margin-rotated"]
    X, y, bisector = case["X"], case["y"], mg.Hyperplane([0.6, 0.8], 0)
    model = client.fit("lemma-7-2", X, y, HARD)
    ((balanced, *others),) = scores(client, X, y, [bisector, *nearby_planes(model, X, y)], [1])
    assert balanced.balanced
    assert [*model.coef, model.intercept] == pytest.approx([0.6, 0.8, 0], abs=1e-9)
    assert balanced.margin > max(other.margin for other in others)
    assert balanced.critical_distance > max(other.critical_distance for other in others)


def test_lemma_7_3_an_unbalanced_margin_is_the_critical_distance(client):
    X, y = separable(0)
    planes = nearby_planes(client.fit("lemma-7-3", X, y, HARD), X, y)
    for score, plane in zip(scores(client, X, y, planes, [1e-5])[0], planes, strict=True):
        margin = abs(X @ plane.w + plane.b).min() / np.linalg.norm(plane.w)
        assert not score.balanced
        assert score.critical_distance == score.margin == pytest.approx(margin)
        assert -2 * score.sigma**2 * score.log_score == pytest.approx(margin**2, abs=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_theorem_7_5_the_max_margin_plane_has_the_least_score_as_sigma_falls(client, seed):
    X, y = separable(seed)
    model = client.fit("theorem-7-5", X, y, HARD)
    steps = scores(client, X, y, [model, *nearby_planes(model, X, y)], [1, 1e-2, 1e-3])
    wide, narrow, narrower = (
        np.array([own.log_score - other.log_score for other in others]) for own, *others in steps
    )
    assert wide.max() > 0
    assert narrow.max() < 0
    assert (narrower < 50 * narrow).all()
