"""The default model, through a real server, on tables whose best answers are known."""

import numpy as np
import pytest
from scipy.sparse import csr_array, eye_array, hstack, random_array
from scipy.special import expit
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score, log_loss
from sklearn.neighbors import NearestCentroid

import margrave as mg
from margrave_server.learn import auto
from margrave_server.learn.contract import Examples, Output
from margrave_server.learn.max_margin import cellwise
from margrave_server.learn.max_margin.samples import at_most

pytestmark = pytest.mark.filterwarnings("ignore::margrave.MargraveWarning")


def test_it_finds_the_columns_that_matter_and_its_spec_gives_the_same_model(client):
    X = np.random.default_rng(0).normal(size=(1500, 20))
    y = X[:, 3] * X[:, 7] > 0
    model = client.fit("auto", X[:500], y[:500])
    spec, weights = model.info.spec, model.info.spec.feature_weights
    assert isinstance(spec, mg.MaxMargin)
    assert set(sorted(weights, key=weights.get)[-2:]) == {"3", "7"}
    assert [(t.kernel, t.C) for t in model.info.trials if t.chosen] == [(spec.kernel, spec.C)]
    assert model.score(X[500:], y[500:]) > 0.93
    assert client.fit("auto", X[:500], y[:500], mg.MaxMargin()).score(X[500:], y[500:]) < 0.8
    again = client.fit("auto", X[:500], y[:500], spec)
    assert again.predict_proba(X[500:]) == pytest.approx(model.predict_proba(X[500:]), abs=1e-9)


@pytest.mark.parametrize(("rows", "columns"), [(60, 100), (400, 10)])
def test_on_pure_noise_it_claims_little(client, rows, columns):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(rows + 1000, columns)), random.random(rows + 1000) < 0.3
    model = client.fit("auto", X[:rows], y[:rows])
    base_rate = log_loss(y[rows:], np.full(1000, y[:rows].mean()))
    assert log_loss(y[rows:], model.predict_proba(X[rows:])) < base_rate + 0.03


def noisy(rows=80):
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, 3))
    return X, X[:, 0] + random.normal(size=rows) > 0


def test_survey_weights_do_not_make_it_fit_the_noise(client):
    X, y = noisy()
    weights = np.random.default_rng(1).integers(500, 3000, len(y))
    assert client.fit("auto", X, y, sample_weight=weights).score(X, y) < 0.95


def test_with_nothing_to_hold_out_it_is_cautious_and_says_so(client):
    X, y = noisy()
    model = client.fit("auto", np.c_[X, y], y, groups=3)
    assert "no_search" in [notice.code for notice in model.info.warnings]
    assert model.score(np.c_[X, y], y) < 0.95


def test_constant_rows_give_the_base_rate():
    table = Examples(np.ones((80, 3)), 1 * (np.arange(80) < 20), (0, 1), np.ones(80), np.arange(80))
    got = auto.fit(mg.Auto(), table).classifier.predict(table.rows[:1], Output.PROBABILITIES)
    assert got.probabilities[0, 1] == pytest.approx(0.25, abs=0.01)


def test_unscaled_rows_may_have_an_offset(client):
    X, y = noisy()
    near, far = (client.fit("auto", X + at, y, mg.Auto(scale=False)) for at in (0, 1e9))
    assert far.predict_proba(X + 1e9) == pytest.approx(near.predict_proba(X), abs=0.01)


def test_four_rows(client):
    model = client.fit("auto", [[0, 0], [0, 1], [3, 3], [3, 4]], list("aabb"))
    assert model.predict([[0.2, 0.4], [2.9, 3.1]]).tolist() == ["a", "b"]
    corners = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert client.fit("auto", corners, [0, 1, 1, 0]).predict(corners).tolist() == [0, 1, 1, 0]


def test_two_rows_a_class_do_as_well_as_the_uncalibrated_svm(client):
    X, y = load_digits(return_X_y=True)
    few = np.concatenate([np.flatnonzero(y == digit)[:2] for digit in range(10)])
    plain = client.fit("auto", X[few], y[few], mg.MaxMargin()).score(X, y)
    assert client.fit("auto", X[few], y[few]).score(X, y) > plain - 0.02


def test_many_small_classes_do_nearly_as_well_as_their_means(client):
    random = np.random.default_rng(0)
    centres, y = 1.3 * random.normal(size=(60, 8)), np.tile(np.arange(60), 14)
    X = centres[y] + random.normal(size=(len(y), 8))
    best = NearestCentroid().fit(X[:240], y[:240]).score(X[240:], y[240:])
    assert client.fit("auto", X[:240], y[:240]).score(X[240:], y[240:]) > best - 0.06


def test_wide_sparse_rows_are_tried_with_a_plane(client):
    X = (random_array((700, 1200), density=0.02, rng=0, format="csr") > 0) * 1.0
    y = X[:, :60].sum(axis=1) > X[:, 60:120].sum(axis=1)
    model = client.fit("auto", X, y)
    assert "linear" in {trial.kernel for trial in model.info.trials}
    assert model.score(X, y) > 0.9


def test_rare_categories_that_a_sample_would_miss_keep_their_signal(monkeypatch):
    monkeypatch.setattr(auto, "SAMPLE_ROWS", 200)
    monkeypatch.setattr(auto, "at_most", lambda table, rows=200: at_most(table, min(rows, 200)))
    monkeypatch.setattr(auto, "EXACT_ROWS", 500)
    monkeypatch.setattr(cellwise, "CELL_ROWS", 200)
    random = np.random.default_rng(0)
    codes = np.tile(np.arange(1000), 4)
    X = hstack(
        [csr_array(random.normal(size=(4000, 2))), 2 * eye_array(1000, format="csr")[codes]], "csr"
    )
    y = random.integers(2, size=1000)[codes]
    table = Examples(X[:3000], y[:3000], (0, 1), np.ones(3000), np.arange(3000))
    assert (
        auto.fit(mg.Auto(), table).classifier.predict(X[3000:], Output.NONE).labels == y[3000:]
    ).all()


def test_a_threshold_finds_a_rare_class_and_keeps_the_risks_true(client):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 3))
    risks = expit(1.2 * X[:, 0] - 3.2)
    y, train, test = random.random(6000) < risks, slice(1000), slice(1000, None)
    plain = client.fit("auto", X[train], y[train])
    spec = mg.MaxMargin(**{**vars(plain.info.spec), "threshold": "f1"})
    model = client.fit("auto", X[train], y[train], spec)
    threshold = model.info.spec.threshold
    got = model.classify(X[test], decisions=True, probabilities=True)
    assert got.probabilities == pytest.approx(plain.predict_proba(X[test]))
    assert np.abs(got.probabilities[:, 1] - risks[test]).mean() < 0.02
    assert (got.labels == (got.probabilities[:, 1] > threshold)).all()
    assert (got.labels == (got.decisions > 0)).all()
    assert f1_score(y[test], got.labels) > 0.9 * f1_score(y[test], risks[test] > 0.15)
    assert f1_score(y[test], plain.predict(X[test])) < 0.15


def test_a_threshold_needs_two_classes(client):
    with pytest.raises(mg.InvalidInput, match="two classes, but there are 3"):
        client.fit("auto", np.eye(3), [0, 1, 2], mg.Auto(threshold=0.2))


@pytest.mark.parametrize("dtype", ["datetime64[s]", np.int64])
def test_a_log_of_readings_is_judged_by_blocks_of_time(client, dtype):
    """Three drifting sensors tell a row's neighbours in time, and only the fourth its label."""
    random = np.random.default_rng(0)
    y = np.repeat(random.random(60) < 0.5, 20)
    drifts = random.normal(size=(1200, 3)).cumsum(axis=0)
    times = np.datetime64("2026-03-02T00:00:00") + np.arange(1200) * np.timedelta64(7, "m")
    table = {
        "time": times.astype(dtype),
        **{f"drift {at}": drifts[:, at] for at in range(3)},
        "light": y + random.normal(size=1200) * 0.4,
    }
    earlier, later = (
        {k: v[part] for k, v in table.items()} for part in (slice(700), slice(700, None))
    )
    model = client.fit("auto", earlier, y[:700], folds=1)
    assert model.info.cross_validation.split == "by blocks of time"
    assert model.score(later, y[700:]) > np.mean((later["light"] > 0.5) == y[700:]) - 0.04


def test_past_its_limit_it_is_approximate(monkeypatch):
    monkeypatch.setattr(auto, "EXACT_ROWS", 500)
    monkeypatch.setattr(cellwise, "CELL_ROWS", 200)
    X = np.random.default_rng(0).normal(size=(1600, 4))
    y = (X[:, 0] * X[:, 1] > 0).astype(np.int64)
    fitted = auto.fit(mg.Auto(), Examples(X[:800], y[:800], (0, 1), np.ones(800), np.arange(800)))
    assert fitted.spec.approximate
    assert "approximate" in fitted.solver.method
    assert np.mean(fitted.classifier.predict(X[800:], Output.NONE).labels == y[800:]) > 0.94
