import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack, random_array
from scipy.stats import norm
from sklearn.datasets import load_breast_cancer, load_iris, make_blobs

import margrave as mg
from margrave_server.learn.contract import Output
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.parzen_hyperplane.fit import fit
from margrave_server.learn.planes import Planes
from tests.server.learn.max_margin.linear_solver.oracle import examples_of, noisy, signs_of, solve


def fitted(X, y, sigma=None, weights=None):
    return fit(mg.ParzenHyperplane(sigma=sigma), examples_of(X, y, weights))


def plane(X, y, sigma=None, weights=None):
    numbers = fitted(X, y, sigma, weights).classifier.weights()
    return np.append(numbers.coef, numbers.intercept)


def parzen_error(X, y, w, b, sigma):
    return norm.cdf(-signs_of(y) * (X @ w + b) / (sigma * np.linalg.norm(w))).mean(axis=-1)


def labels(result, X):
    return result.classifier.predict(X, Output.NONE).labels


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer])
def test_it_tends_to_the_max_margin_plane(load):
    X, y = load(return_X_y=True)
    hard = solve(X, y == 0, np.inf)
    margin = hard.norm_squared**-0.5
    results = [fitted(X, y == 0, margin * share) for share in (1, 0.1, 0.01, 1e-4, 1e-200)]
    angles = [np.linalg.norm(r.classifier.weights().coef - hard.plane * margin) for r in results]
    assert angles[0] > 0.1
    assert angles[:4] == sorted(angles[:4], reverse=True)
    assert max(angles[3:]) < 1e-6
    assert results[-1].solver.margin == pytest.approx(margin, rel=1e-6)


def test_many_wide_rows_tend_to_it_too():
    X = random_array((450, 3000), density=0.01, format="csr", rng=np.random.default_rng(0))
    y = np.arange(450) % 2
    hard = solve(X, y, np.inf)
    margin = hard.norm_squared**-0.5
    assert np.linalg.norm(plane(X, y, margin / 1000)[:-1] - hard.plane * margin) < 1e-4


@pytest.mark.parametrize("sigma", [0.3, 1.0])
def test_no_plane_on_a_grid_has_less_error(sigma):
    X, y = noisy(0, 150, 2, noise=0.5)
    result = fitted(X, y, sigma)
    numbers = result.classifier.weights()
    error = parzen_error(X, y, numbers.coef, numbers.intercept, sigma)
    biases = np.linspace(-2, 2, 81)[:, None]
    grid = [
        parzen_error(X, y, np.array([np.cos(angle), np.sin(angle)]), biases, sigma).min()
        for angle in np.linspace(0, 2 * np.pi, 120)
    ]
    assert error <= min(grid) < error + 1e-3
    assert result.solver.objective == pytest.approx(error)
    assert np.linalg.norm(numbers.coef) == pytest.approx(1)
    assert result.solver.margin is None


@pytest.mark.parametrize("width", [10, 500])
def test_no_nearby_plane_has_less_error(width):
    X, y = noisy(1, 100, width)
    X[:, 0] *= 1e4
    best = plane(X, y, 0.7)
    nudges = 1e-3 * np.random.default_rng(0).standard_normal((20, width + 1))
    nudges[:, 0] /= 1e4
    errors = [parzen_error(X, y, z[:-1], z[-1], 0.7) for z in best + np.vstack([nudges, -nudges])]
    assert parzen_error(X, y, best[:-1], best[-1], 0.7) < min(errors)


def test_a_far_wrong_label_does_not_turn_it():
    X, y = noisy(2, 200, 2, noise=0.3)
    clean = plane(X, y, 0.3)
    far = 30 * clean[:2] + 30 * clean[1::-1] * [1, -1]
    np.testing.assert_allclose(
        plane(np.vstack([X, far]), np.append(y, False), 0.3), clean, atol=1e-4
    )


@pytest.mark.parametrize("far", [1e5, 1e9])
def test_a_far_row_does_not_set_the_widths_that_are_tried(far):
    X, y = noisy(2, 200, 3, noise=0.3)
    clean = np.mean(labels(fitted(X, y), X) == y)
    result = fitted(np.vstack([X, np.full(3, -far)]), np.append(y, False))
    assert np.mean(labels(result, X) == y) > clean - 0.03 > 0.8


def test_a_weight_of_two_is_the_row_twice():
    X, y = noisy(3, 80, 3)
    weighted = plane(X, y, 0.4, np.where(np.arange(80) < 30, 2.0, 1.0))
    doubled = plane(np.vstack([X, X[:30]]), np.append(y, y[:30]), 0.4)
    np.testing.assert_allclose(weighted, doubled, atol=1e-4)
    assert abs(weighted - plane(X, y, 0.4)).max() > 0.01


def test_sparse_rows_give_the_plane_of_dense_ones():
    X, y = noisy(4, 300, 60)
    X = np.where(abs(X) > 1.7, X, 0)
    np.testing.assert_allclose(plane(csr_array(X), y, 0.3), plane(X, y, 0.3), atol=1e-9)


def test_many_wide_planes_are_kept_as_sums_of_rows():
    words = random_array((60, 200), density=0.1, format="csr", rng=np.random.default_rng(0))
    wide, y = csr_array(hstack([words, csr_array((60, 10**6))], format="csr")), np.arange(60) % 4
    as_sums, as_planes = (fitted(X, y, 0.3).classifier.surface for X in (wide, words))
    assert isinstance(as_sums, KernelExpansion)
    expected = as_planes.pair_decisions(words)
    np.testing.assert_allclose(as_sums.pair_decisions(wide, exact=True), expected, atol=1e-6)


def test_the_search_keeps_its_table_and_follows_the_unit():
    X, y = noisy(5, 200, 4, noise=0.3)
    result = fitted(X, y)
    [winner] = [trial for trial in result.trials if trial.chosen]
    assert winner.sigma == result.spec.sigma
    assert winner.loss == pytest.approx(min(trial.loss for trial in result.trials))
    assert winner.rows == 200
    assert 0.03 < winner.error < 0.2
    assert fitted(X[::-1] * 1e3 + 2020, y[::-1]).spec.sigma == pytest.approx(1e3 * winner.sigma)
    np.testing.assert_array_equal(plane(X, y, winner.sigma), plane(X, y))


def test_many_classes_are_searched_on_a_sample_and_all_kept(monkeypatch):
    monkeypatch.setattr("margrave_server.learn.parzen_hyperplane.search._MOST_CLASSES", 3)
    X, y = make_blobs(100, 6, centers=5, random_state=0)
    result = fitted(X, y)
    assert result.trials[0].rows == 60
    np.testing.assert_array_equal(labels(result, X), y)


def test_a_class_with_one_row_is_kept():
    X, y = np.array([[0.0], [1], [4], [5], [9]]), np.array([0, 0, 1, 1, 2])
    assert labels(fitted(X, y), X)[-1] == 2
    alone = fitted(X[::2], y[::2])
    assert list(labels(alone, X)) == list(y)
    assert "could not be cross-validated" in alone.warnings[0]


@pytest.mark.parametrize("sigma", [None, 1e-300, 1.0, 1e300])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.ones((5, 1)), [0, 1, 1, 1, 1]),
        (np.zeros((5, 50)), [0, 1, 1, 1, 1]),
        (np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), [0, 0, 1, 1]),
    ],
    ids=["constant", "empty", "equal means"],
)
def test_rows_that_suggest_no_direction_still_give_a_plane(X, y, sigma):
    result = fitted(X, np.array(y), sigma)
    assert result.solver.objective <= min(np.mean(y), 1 - np.mean(y)) + 1e-3


def test_it_is_served_in_the_inputs_units(client):
    X, y = load_breast_cancer(return_X_y=True)
    spec = mg.ParzenHyperplane()
    model = client.fit("parzen-hyperplane", X[::2], y[::2], spec)
    assert model.info.spec == replace(spec, sigma=model.info.sigma)
    assert len(model.info.trials) == 8
    assert model.score(X[1::2], y[1::2]) > 0.93
    np.testing.assert_allclose(
        model.decision_function(X), X @ model.coef + model.intercept, atol=1e-9
    )
    with pytest.raises(mg.InvalidInput, match="sigma"):
        client.fit("parzen-hyperplane", X, y, mg.ParzenHyperplane(sigma=0))


def test_many_classes_are_predicted_in_bounded_memory():
    random, pairs = np.random.default_rng(0), 100 * 99 // 2
    planes = Planes(random.normal(size=(2, pairs)), np.zeros(pairs))
    model = MaxMarginClassifier(planes, np.empty(0, np.int64), np.empty(0))
    rows = random.normal(size=(4096, 2))
    tracemalloc.start()
    model.predict(rows, Output.DECISIONS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(rows) * pairs / 5
