"""Importance, contributions and novelty, on tables with planted signals."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

import margrave as mg

LINEAR = mg.MaxMargin(kernel="linear")
SPECS = [mg.Auto(), mg.MaxMargin(), LINEAR, mg.Parzen(sigma=0.7), mg.ParzenHyperplane(sigma=0.5)]


def planted(rows, seed=0):
    """`size` and `colour` decide the label. `noise` and `shape` do not."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "noise": random.normal(size=rows) * 1000,
            "colour": random.choice(["red", "green", "blue"], rows),
            "size": random.normal(50, 10, rows),
            "shape": random.choice(["round", "flat"], rows),
            "unused": random.normal(size=rows),
        }
    )
    return frame, (frame["size"] - 50) / 10 + 1.5 * (frame["colour"] == "red")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: getattr(spec, "kernel", spec.kind))
def test_every_kind_finds_the_planted_columns_and_adds_up(client, name, spec, classes):
    frame, score = planted(300)
    model = client.fit(name, frame, pd.qcut(score, classes, labels=False), spec, ignore="unused")
    shares = model.importance()
    assert list(shares) == list(frame)
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares["size"], shares["colour"]) > 2 * max(shares["noise"], shares["shape"])
    assert shares["unused"] == 0

    rows = planted(30, seed=1)[0]
    explanation, answers = model.explain(rows), model.classify(rows, decisions=True)
    decisions = answers.decisions if classes == 2 else answers.decisions.max(axis=1)
    assert_allclose(explanation.contributions.sum(1) + explanation.baseline, decisions, atol=1e-9)
    assert_array_equal(explanation.labels, answers.labels)
    sizes = dict(zip(explanation.columns, abs(explanation.contributions).mean(0), strict=True))
    assert min(sizes["size"], sizes["colour"]) > 2 * max(sizes["noise"], sizes["shape"])
    assert_allclose(model.explain(rows[7:8]).contributions[0], explanation.contributions[7])


def test_a_linear_model_gives_weight_times_deviation(sdk, name):
    X = np.random.default_rng(0).normal([0, 100, -5], [1, 20, 0.1], (400, 3))
    model = sdk.fit(name, X, 2 * X[:, 0] + X[:, 1] / 20 > 5, LINEAR)
    spreads = abs(model.coef) * X.std(axis=0)
    expected = model.coef * (X[:9] - X.mean(axis=0))
    assert (abs(model.explain(X[:9]).contributions - expected) <= 0.02 * spreads).all()
    shares = model.importance()
    assert list(shares) == ["0", "1", "2"]
    assert_allclose(list(shares.values()), spreads**2 / (spreads**2).sum(), atol=0.03)
    assert model.explain(X[:0]).contributions.shape == (0, 3)


def test_contributions_are_the_shapley_values(client, name):
    """With two columns and few rows, the sampled paths are all the paths there are."""
    X = np.random.default_rng(0).normal(size=(24, 2))
    model, row = client.fit(name, X, X[:, 0] * X[:, 1] > 0, mg.MaxMargin(C=10)), [1.0, -0.5]
    expected = np.zeros(2)
    for order in permutations(range(2)):
        mixed = X.copy()
        for column in order:
            before = model.decision_function(mixed).mean()
            mixed[:, column] = row[column]
            expected[column] += (model.decision_function(mixed).mean() - before) / 2
    assert_allclose(model.explain(row).contributions[0], expected, atol=1e-9)


def test_an_interaction_counts_and_sparse_rows_work(client, name):
    random = np.random.default_rng(0)
    X = (random.random((600, 200)) < 0.01) * 1.0
    X[:, :2] = random.integers(0, 2, (600, 2))
    rows = sparse.csr_array(X)
    model = client.fit(name, rows, X[:, 0] != X[:, 1], mg.MaxMargin(gamma=0.5, scale=False))
    shares = model.importance()
    assert min(shares["0"], shares["1"]) > 0.35
    explanation = model.explain(rows[:40])
    total = explanation.contributions.sum(axis=1) + explanation.baseline
    assert_allclose(total, model.decision_function(rows[:40]), atol=1e-9)
    assert model.novelty(rows[:200]).mean() < 0.6 < 0.99 < model.novelty(np.ones(200))[0]


def test_novelty_is_uniform_on_usual_rows_and_high_on_new_combinations(client, name):
    def draw(seed):
        first, second = np.random.default_rng(seed).normal(size=(2, 2000))
        return np.column_stack([first, first + 0.1 * second]) + 1e6

    X = draw(0)
    model = client.fit(name, X, X[:, 0] > 1e6, LINEAR)
    for usual in (X, draw(1)):
        quartiles = np.quantile(model.novelty(usual), [0.25, 0.5, 0.75])
        assert_allclose(quartiles, [0.25, 0.5, 0.75], atol=0.07)
    assert model.novelty(np.array([1.5, -1.5]) + 1e6)[0] == 1


def test_a_value_that_the_model_clips_is_novel(client, name):
    X = np.random.default_rng(0).normal(size=(200, 30))
    model = client.fit(name, X, X[:, 0] > 0, LINEAR)
    assert model.novelty(np.outer([1e5, 1e200], np.eye(30)[0])).tolist() == [1, 1]


def test_a_weight_is_that_many_rows_in_any_order(client, name):
    X = np.random.default_rng(0).normal(size=(40, 3))
    y, counts, spec = X[:, 0] > 0, np.arange(40) % 3 + 1, mg.Parzen(sigma=1.0)
    weighted = client.fit(name, X, y, spec, sample_weight=counts)
    repeated = client.fit(name, X.repeat(counts, 0)[::-1], y.repeat(counts)[::-1], spec)
    assert weighted.importance() == pytest.approx(repeated.importance())
    assert_allclose(weighted.novelty(X + 0.3), repeated.novelty(X + 0.3))


def test_errors_and_warnings_count_over_all_the_pieces(client, name):
    client.fit(name, [[0, 1], [1, 0], [4, 5], [5, 4]], [0, 0, 1, 1], LINEAR)
    X, heard = np.ones((20_000, 2)), []
    X[[1, -1], 0] = np.nan
    with pytest.warns(mg.MargraveWarning, match="2 missing values"):
        assert len(client.model(name).explain(X, progress=heard.append).baseline) == 20_000
    assert len(heard) > 1
    X[19_000] = np.inf
    with pytest.raises(mg.NotFinite) as refusal:
        client.model(name).novelty(X)
    assert refusal.value.rows == (19_000,)


def test_a_model_of_format_1_uses_the_rows_that_it_has(client, name):
    models = Path(__file__).parents[1] / "server/store/format_1/models"
    parzen, linear = (
        client.import_model(name, next((models / each).glob("files/*")))
        for each in ("parzen", "hard")
    )
    assert sum(parzen.importance().values()) == pytest.approx(1)
    with pytest.raises(mg.InvalidInput, match="fit it again"):
        linear.importance()


@pytest.mark.parametrize("spec", [LINEAR, mg.ParzenHyperplane(sigma=0.5)])
def test_the_named_coefficients_of_many_classes_give_their_votes(client, name, spec):
    frame, score = planted(200)
    frame = frame[["size", "colour"]]
    model = client.fit(name, frame, pd.qcut(score, 3, labels=False), spec)
    weights = model.weights()
    cells = pd.get_dummies(frame, prefix_sep="=")[list(weights.columns)].to_numpy(float)
    winners = np.where(cells @ weights.coef.T + weights.intercept > 0, *weights.pairs.T[::-1])
    votes = (winners[:, :, None] == np.arange(3)).sum(axis=1)
    assert_array_equal(votes, model.decision_function(frame).round())
    assert repr(weights).split()[:4] == ["class", "1", "vs", "0"]


def test_novelty_is_the_rank_of_the_distance_to_five_neighbours(client, name):
    X, later = np.random.default_rng(0).normal(size=(2, 300, 3))
    model = client.fit(name, X, X[:, 0] > 0, mg.Parzen(sigma=1, scale=False))
    usual = np.sort(cdist(X, X))[:, 1:6].mean(axis=1)
    distances = np.sort(cdist(later, X))[:, :5].mean(axis=1)
    assert_allclose(model.novelty(later), (usual < distances[:, None]).mean(axis=1))
