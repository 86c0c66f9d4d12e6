"""Inputs that break other tools, given to the two Parzen models through the SDK."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import margrave as mg

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 2)) * [1, 5]
Y = X[:, 0] + X[:, 1] / 5 + 0.6 * RANDOM.normal(size=40) > 0
QUERIES = RANDOM.normal(size=(20, 2)) * [1, 5]


@pytest.fixture(params=[mg.Parzen, mg.ParzenHyperplane])
def kind(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["scaled", "unscaled"])
def fit(request, client, kind):
    def fit(rows, labels, sigma=1.0, **options):
        return client.fit("parzen-case", rows, labels, kind(sigma, scale=request.param), **options)

    return fit


def test_the_form_of_the_input_changes_no_decision(fit):
    expected = fit(X, Y).decision_function(QUERIES)
    found = [
        fit(X + 1.7e9, Y).decision_function(QUERIES + 1.7e9),
        fit(X[::-1], Y[::-1]).decision_function(QUERIES),
        -fit(X, ~Y).decision_function(QUERIES),
        fit(csr_array(X), Y).decision_function(csr_array(QUERIES)),
        fit(np.insert(X, 1, 0.1, axis=1), Y).decision_function(np.insert(QUERIES, 1, 0.1, axis=1)),
    ]
    assert_allclose(found, [expected] * len(found), atol=1e-4)


def test_a_weight_of_two_is_the_row_twice(fit):
    counts = np.arange(40) % 2 + 1
    weighted, repeated = fit(X, Y, sample_weight=counts), fit(X.repeat(counts, 0), Y.repeat(counts))
    assert_allclose(
        weighted.decision_function(QUERIES), repeated.decision_function(QUERIES), atol=1e-4
    )


def test_a_doubled_table_gets_the_same_sigma(fit):
    once, twice = fit(X, Y, None), fit(np.tile(X, (2, 1)), np.tile(Y, 2), None)
    assert twice.info.sigma == pytest.approx(once.info.sigma)


def test_a_class_of_one_row_among_more_columns_than_rows(fit):
    rows, labels = np.random.default_rng(1).normal(size=(9, 80)), [0, 1] * 4 + [2]
    model = fit(rows, labels, 0.1)
    assert model.predict(rows).tolist() == labels
    assert np.isfinite(fit(rows, labels, None).decision_function(rows)).all()


def test_copies_share_a_centre_and_still_cancel_exactly(client):
    rows = np.repeat([[1.0, 0], [0, 1], [-1, 0]], [3001, 6999, 10_000], axis=0)
    model = client.fit("parzen-case", rows, rows[:, 0] < 0, mg.Parzen(1e-6, scale=False))
    assert model.predict([[0, 0]]).tolist() == [False]
    assert_allclose(model.predict_proba([[0, 0]]), [[0.5, 0.5]])
    assert model.point_score([[0, 0]]).tolist() == [-np.inf]
