from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.svm import SVC

from margrave.errors import InvalidInput
from margrave_server.learn.contract import Output
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.kernel_solver import solve_pairs
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from tests.kernel_oracles import blobs, examples_of, kernel_matrix

RBF = Kernel("rbf", 0.2)


def fitted(kernel, examples, tol=None):
    solutions = solve_pairs(examples, np.ones(len(examples)), kernel, tol)
    return KernelExpansion.of(kernel, examples, solutions)


def test_pairs_share_their_support_vectors_and_match_scikit_learn():
    X, y = blobs(500, 5, classes=5)
    expansion = fitted(RBF, examples_of(X[:400], y[:400]), 1e-8)
    peer = SVC(gamma=0.2, tol=1e-8, decision_function_shape="ovo").fit(X[:400], y[:400])
    assert len(expansion.centres) == len(peer.support_)
    decisions = expansion.pair_decisions(X[400:], exact=True)
    np.testing.assert_allclose(decisions, -peer.decision_function(X[400:]), atol=1e-5)


@pytest.mark.parametrize("density", [1.0, 0.15])
@pytest.mark.parametrize("name", ["rbf", "exponential", "laplacian"])
def test_signs_on_the_boundary_are_those_of_float64(name, density):
    X, y = blobs(400, 36, density=density)
    expansion = fitted(Kernel(name, 0.05), examples_of(X, y))
    sides = expansion.pair_decisions(X, exact=True)[:, 0] > 0
    above, below = X[sides][:100], X[~sides][:100]
    for _ in range(35):
        middle = (above + below) / 2
        positive = expansion.pair_decisions(middle, exact=True) > 0
        above, below = np.where(positive, middle, above), np.where(positive, below, middle)
    rows = np.vstack([above, below, X, np.full((1, 36), 1e30)])
    exact, quick = expansion.pair_decisions(rows, exact=True), expansion.pair_decisions(rows)
    assert np.abs(exact[:200]).max() < 1e-9
    assert (quick != exact).any(), "float32 was not used"
    np.testing.assert_array_equal(quick > 0, exact > 0)
    np.testing.assert_array_equal(expansion.pair_decisions(rows[7:8]), exact[7:8])


@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_a_precomputed_kernel_reads_the_columns_of_its_own_rows(container):
    X, y = blobs(700, 4, classes=2)
    K, some = kernel_matrix(RBF, X, X), np.arange(50, 650)
    given = fitted(Kernel("precomputed"), examples_of(container(K[some]), y[some], some), 1e-9)
    computed = fitted(RBF, examples_of(X[some], y[some]), 1e-9)
    assert given.width == 700
    np.testing.assert_allclose(
        given.pair_decisions(container(K)), computed.pair_decisions(X, exact=True), atol=1e-7
    )


def test_an_overflow_names_its_row():
    X, y = blobs(40, 2)
    expansion = fitted(Kernel("poly", 1.0, 3), examples_of(X, y))
    with pytest.raises(InvalidInput, match=r"row 1: .*overflows") as caught:
        expansion.pair_decisions(np.array([[0, 0], [1e200, 1]]))
    assert caught.value.rows == (1,)


def test_parts_that_do_not_fit_together_are_refused():
    expansion = fitted(RBF, examples_of(*blobs(40, 2)))
    for change in (
        {"centres": expansion.centres[1:]},
        {"biases": np.zeros(2)},
        {"biases": np.array([np.nan])},
        {"coefficients": expansion.coefficients.toarray()},
    ):
        with pytest.raises(ValueError, match=r"coefficients|biases"):
            replace(expansion, **change)
    with pytest.raises(ValueError, match="not a kernel"):
        Kernel("poly", degree=-1)


@pytest.mark.parametrize("density", [1.0, 0.15])
@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_estimates_are_within_their_bounds(name, density):
    X, y = blobs(400, 36, classes=3, density=density)
    expansion = fitted(Kernel(name, 0.05), examples_of(X, y))
    estimates, bounds = expansion.estimates(X)
    errors = np.abs(estimates - expansion.pair_decisions(X, exact=True)).max(axis=1)
    assert errors.max() > 0, "float32 was not used"
    assert (errors <= bounds).all()
    assert bounds.max() < 0.01


def test_the_largest_of_nearly_tied_scores_is_that_of_float64():
    X, random = blobs(600, 20)[0], np.random.default_rng(0)
    coefficients = random.normal(size=(400, 1)) + 1e-7 * random.normal(size=(400, 3))
    surface = KernelExpansion(Kernel("rbf", 0.05), X[:400], csr_array(coefficients), np.zeros(3))
    model = MaxMarginClassifier(surface, np.empty(0, np.int64), np.empty(0), one_vs_rest=True)
    expected = (kernel_matrix(surface.kernel, X, X[:400]) @ coefficients).argmax(axis=1)
    assert (surface.estimates(X)[0].argmax(axis=1) != expected).any(), "float32 was enough"
    np.testing.assert_array_equal(model.predict(X, Output.NONE).labels, expected)
