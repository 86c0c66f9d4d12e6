"""Parzen models through the SDK, a worker, the store and the serving process."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import margrave as mg
from tests.server.learn.parzen import oracle

X, Y = np.array([[0.0], [1], [4], [5]]), np.array([0, 0, 1, 1])


def test_densities_are_in_prepared_units(client):
    model = client.fit("bayes-units", X, Y, mg.Parzen(0.7, priors={0: 3, 1: 1}))
    standard = (X - X.mean()) / X.std()
    assert_allclose(
        model.log_density(X), oracle.log_densities(standard, standard, Y, np.ones(4), 0.7)
    )
    assert_allclose(model.predict_proba([[2.5]]), [[0.75, 0.25]])
    assert model.info.spec.priors == (0.75, 0.25)


@pytest.mark.parametrize("scale", [True, False])
def test_an_offset_changes_no_decision(client, scale):
    queries = np.array([[-1], [2], [2.75], [7]])
    near, *far = (
        client.fit("bayes-offset", X + shift, Y, mg.Parzen(scale=scale)).decision_function(
            queries + shift
        )
        for shift in (0, 2020, 1.7e9)
    )
    assert_allclose(far, [near, near], rtol=1e-9)
    assert (near > 0).tolist() == [False, False, True, True]


def test_the_classes_cancel_half_way(client):
    model = client.fit("bayes-half", X, Y, mg.Parzen())
    assert np.isfinite(model.point_score([[2.4], [2.5]])).tolist() == [True, False]


def test_sparse_and_dense_rows_give_the_same_model(client):
    random = np.random.default_rng(0)
    rows = random.integers(1, 5, (120, 200)) * (random.random((120, 200)) < 0.03)
    dense, sparse = (
        client.fit("bayes-sparse", box(rows), np.arange(120) % 3, mg.Parzen())
        for box in (np.asarray, csr_array)
    )
    assert dense.info.sigma == sparse.info.sigma
    assert (dense.log_density(csr_array(rows)) == sparse.log_density(rows)).all()
