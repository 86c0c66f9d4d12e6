from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack, random_array
from sklearn.datasets import load_wine
from sklearn.svm import SVC

from margrave.errors import NotConverged
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.max_margin.linear_solver import pairs, solve_pairs
from margrave_server.learn.planes import linear_surface
from tests.server.learn.max_margin.linear_solver.oracle import examples_of, solve

TOPICS = np.arange(120) % 8


@pytest.fixture(scope="module")
def texts():
    words = random_array((120, 300), density=0.1, format="csr", rng=np.random.default_rng(0))
    return csr_array(hstack([words, csr_array((120, 200_000))], format="csr"))


def test_pair_decisions_are_scikit_learns():
    X, y = load_wine(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    examples = examples_of(X, y)
    surface = linear_surface(examples, solve_pairs(examples, np.full(len(y), 0.1), None))
    peer = SVC(kernel="linear", C=0.1, tol=1e-9, decision_function_shape="ovo").fit(X, y)
    np.testing.assert_allclose(surface.pair_decisions(X), -peer.decision_function(X), atol=1e-5)


@pytest.mark.parametrize(("C", "small_class"), [(0.3, 500), (0.3, 0), (np.inf, 500)])
def test_many_wide_planes_are_kept_as_support_vectors(texts, C, small_class, monkeypatch):
    monkeypatch.setattr(pairs, "_SMALL_CLASS", small_class)
    examples, bounds = examples_of(texts, TOPICS), np.full(120, C)
    solutions = solve_pairs(examples, bounds, None)
    surface = linear_surface(examples, solutions)
    assert isinstance(surface, KernelExpansion)
    narrow = texts[:, :300].toarray()
    decisions = surface.pair_decisions(texts, exact=True)
    for place, pair in enumerate(combinations(range(8), 2)):
        alone = solve(narrow[np.isin(TOPICS, pair)], TOPICS[np.isin(TOPICS, pair)], C)
        expected = narrow @ alone.plane + alone.bias
        np.testing.assert_allclose(decisions[:, place], expected, atol=1e-6)
    if not small_class:
        assert not any(again.rounds for again in solve_pairs(examples, bounds, None, solutions))


def test_support_vectors_that_would_cancel_are_refused(texts):
    timestamps = csr_array(1.7e9 + np.arange(120.0)[:, None])
    examples = examples_of(csr_array(hstack([texts, timestamps], format="csr")), TOPICS)
    with pytest.raises(NotConverged, match="scale=True"):
        solve_pairs(examples, np.ones(120), None)
