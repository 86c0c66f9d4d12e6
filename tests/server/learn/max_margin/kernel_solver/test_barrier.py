import math

import numpy as np
import pytest
from sklearn.svm import SVC

from margrave.errors import NotConverged
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.kernel_solver import descent, solve_pairs
from margrave_server.learn.max_margin.kernel_solver.barrier import approach_optimum
from tests.kernel_oracles import all_coefficients, examples_of, kernel_matrix, violation


def random_labels(count, width):
    random = np.random.default_rng(0)
    return random.standard_normal((count, width)), random.integers(0, 2, count)


def approached(K, y, C):
    """From a start with every multiplier at 0.1 or less."""
    signs = 2.0 * y - 1
    coefficients = 0.1 * signs / np.bincount(y)[y]
    ends = C * signs
    approach_optimum(
        K, signs - K @ coefficients, coefficients, np.minimum(ends, 0), np.maximum(ends, 0)
    )
    return coefficients


@pytest.mark.parametrize("C", [1, 1e14])
def test_the_interior_point_finds_scikit_learns_support(C):
    X, y = random_labels(150, 6)
    K = kernel_matrix(Kernel("rbf", 0.3), X, X)
    peer, expected = SVC(kernel="precomputed", C=C, tol=1e-9).fit(K, y), np.zeros(len(y))
    expected[peer.support_] = peer.dual_coef_[0]
    found = approached(K, y, C)
    np.testing.assert_array_equal(found != 0, expected != 0)
    np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())
    assert abs(found.sum()) < 1e-10


def test_an_indefinite_matrix_leaves_the_coefficients_feasible():
    values, y = random_labels(50, 50)
    found = approached(values + values.T, y, 10)
    assert abs(found.sum()) < 1e-10
    assert (found * (2 * y - 1) >= 0).all()
    assert abs(found).max() <= 10


@pytest.fixture
def approaches(monkeypatch):
    """Sends small working sets the way of large ones, and lists their sizes."""
    sizes = []

    def approach(gram, *state):
        sizes.append(len(gram))
        approach_optimum(gram, *state)

    monkeypatch.setattr(descent, "_QUICK_WORK", 0)
    monkeypatch.setattr(descent, "approach_optimum", approach)
    return sizes


def test_a_thin_hard_margin_is_solved_in_a_few_exact_rounds(approaches):
    (X, y), kernel = random_labels(900, 4), Kernel("rbf", 0.25)
    [solution] = solve_pairs(examples_of(X, y), np.full(900, math.inf), kernel, None)
    coefficients = all_coefficients(solution, 900)
    assert violation(kernel_matrix(kernel, X, X), 2.0 * y - 1, math.inf, coefficients) <= 1e-4
    assert 0 < len(approaches) < 15


def test_a_hopeless_hard_margin_ends_in_a_few_exact_rounds(approaches):
    X, y = random_labels(1500, 3)
    with pytest.raises(NotConverged, match=r"float64 cannot resolve.*finite C"):
        solve_pairs(examples_of(X, y), np.full(1500, math.inf), Kernel("rbf", 1 / 3), None)
    assert 0 < len(approaches) < 10
