import math
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.svm import SVC

from margrave_server.learn import work
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.kernel_solver import cache, solve_pairs, solve_path
from tests.kernel_oracles import (
    all_coefficients,
    blobs,
    dense_dual,
    examples_of,
    kernel_matrix,
    violation,
)

RBF, POLY, LINEAR = Kernel("rbf", 0.3), Kernel("poly", 0.3, 3, 1.0), Kernel("linear")


def solved(X, y, C, kernel=RBF, tol=None):
    (solution,) = solve_pairs(examples_of(X, y), C * np.ones(len(y)), kernel, tol)
    return solution


def check_against_brute_force(solution, K, y, bounds, tol):
    signs, coefficients = 2.0 * y - 1, all_coefficients(solution, len(y))
    found = violation(K, signs, bounds, coefficients)
    assert found <= tol
    assert solution.kkt_violation == pytest.approx(max(found, 0), abs=1e-10)
    norm_squared = coefficients @ K @ coefficients
    hinges = np.maximum(1 - signs * (K @ coefficients + solution.bias), 0)
    primal = norm_squared / 2 + bounds @ hinges
    assert solution.objective == pytest.approx(primal, rel=1e-7)
    gap = primal - np.abs(coefficients).sum() + norm_squared / 2
    assert solution.duality_gap == pytest.approx(gap, abs=1e-7 * primal)
    assert gap <= 10 * tol * abs(primal)


@pytest.mark.parametrize(
    "kernel",
    [RBF, POLY, Kernel("exponential", 0.3), Kernel("laplacian", 0.3)],
    ids=lambda one: one.name,
)
@pytest.mark.parametrize("C", [0.01, 1, 1e3])
def test_the_optimum_is_that_of_the_dense_dual(kernel, C):
    X, y = blobs(150, 3)
    bounds, K = C * np.random.default_rng(1).uniform(0.2, 3, 150), kernel_matrix(kernel, X, X)
    optimum, coefficients = dense_dual(K, 2.0 * y - 1, bounds)
    solution = solved(X, y, bounds, kernel, 1e-9)
    assert solution.objective == pytest.approx(optimum, rel=1e-8)
    np.testing.assert_allclose(K @ all_coefficients(solution, 150), K @ coefficients, atol=1e-4)


@pytest.mark.parametrize(
    ("width", "density", "C", "tol"),
    [
        (4, 1.0, 1, 1e-3),
        (4, 1.0, 300, 1e-3),
        (4, 1.0, 3, 1e-10),
        (2, 1.0, 1e5, 1e-3),
        (120, 1.0, 3, 1e-3),
        (120, 1.0, 3, 1e-8),
        (300, 0.15, 3, 1e-3),
    ],
)
def test_a_large_fit_meets_the_conditions_that_it_reports(width, density, C, tol):
    X, y = blobs(2000, width, apart=2, density=density)
    kernel = Kernel("rbf", 1 / (width * density))
    solution = solved(X, y, C, kernel, tol)
    check_against_brute_force(solution, kernel_matrix(kernel, X, X), y, np.full(2000, C), tol)


@pytest.mark.parametrize("name", ["exponential", "laplacian"])
@pytest.mark.parametrize(("width", "density"), [(4, 1.0), (120, 1.0), (300, 0.15)])
def test_a_large_fit_of_a_kernel_with_a_cusp_meets_the_conditions(name, width, density):
    X, y = blobs(900, width, apart=2, density=density)
    kernel = Kernel(name, 1 / (width * density))
    solution = solved(X, y, 10, kernel)
    check_against_brute_force(solution, kernel_matrix(kernel, X, X), y, np.full(900, 10), 1e-3)


def test_a_cache_too_small_for_the_support_vectors_still_gives_the_optimum(monkeypatch):
    monkeypatch.setattr(cache, "cache_bytes", lambda: 1 << 20)
    X, y = blobs(1500, 120, apart=2)
    kernel = Kernel("rbf", 1 / 120)
    solution = solved(X, y, 3, kernel)
    check_against_brute_force(solution, kernel_matrix(kernel, X, X), y, np.full(1500, 3), 1e-3)


@given(
    seed=st.integers(0, 1000),
    count=st.sampled_from([2, 3, 30, 200, 700]),
    C=st.sampled_from([1e-3, 1, 100]),
    kernel=st.sampled_from([RBF, POLY, LINEAR, Kernel("sigmoid", 0.5, coef0=-1.0)]),
)
def test_any_fit_meets_the_conditions(seed, count, C, kernel):
    X, y = blobs(count, 3, seed=seed)
    X = X.round(seed % 3)
    bounds = C * np.random.default_rng(seed).uniform(0.1, 2, count)
    solution = solved(X, y, bounds, kernel)
    check_against_brute_force(solution, kernel_matrix(kernel, X, X), y, bounds, 1e-3)


@pytest.mark.parametrize("count", [100, 900])
def test_order_translation_and_repeats_change_no_decision(count):
    X, y = blobs(count, 3)
    X = (X * 1024).round() / 1024
    weights = 1.0 + np.arange(count) % 2

    def decisions(rows, labels, bounds, shift=0.0):
        solution = solved(rows + shift, labels, bounds, tol=1e-9)
        return kernel_matrix(RBF, X, rows[solution.support]) @ solution.dual_coef + solution.bias

    expected, twice = decisions(X, y, weights), np.repeat(np.arange(count), weights.astype(int))
    np.testing.assert_allclose(decisions(X[::-1], y[::-1], weights[::-1]), expected, atol=1e-7)
    np.testing.assert_allclose(decisions(X, y, weights, 1.7e9), expected, atol=1e-7)
    np.testing.assert_allclose(decisions(X[twice], y[twice], 1), expected, atol=1e-7)
    np.testing.assert_allclose(decisions(X, 1 - y, weights), -expected, atol=1e-7)


def test_a_tiny_table_is_solved_almost_exactly_by_default():
    assert solved(*blobs(100, 30), 1).kkt_violation < 1e-10


def test_without_free_support_vectors_the_bias_is_scikit_learns():
    X, y = blobs(40, 2)
    solution = solved(X, y, 1e-3)
    assert (np.abs(solution.dual_coef) == 1e-3).all()
    assert solution.bias == pytest.approx(SVC(C=1e-3, gamma=0.3).fit(X, y).intercept_[0], abs=1e-7)


def test_classes_of_any_size_are_solved_in_the_order_of_their_pairs():
    X, y = blobs(1200, 4, classes=40)
    y = np.digitize(y, [1, 3, 6, 7, 30])
    y[0] = 6
    solutions = solve_pairs(examples_of(X, y), np.full(1200, 2.0), RBF, None)
    for (first, second), solution in zip(combinations(range(7), 2), solutions, strict=True):
        own = np.flatnonzero((y == first) | (y == second))
        assert np.isin(solution.support, own).all()
        assert (np.diff(solution.support) > 0).all()
        K, signs = kernel_matrix(RBF, X[own], X[own]), np.where(y[own] == second, 1.0, -1.0)
        assert violation(K, signs, 2.0, all_coefficients(solution, 1200)[own]) <= 1e-3


@pytest.mark.parametrize(("count", "width"), [(200, 3), (900, 3), (900, 120)])
def test_a_path_gives_the_optimum_at_each_step(count, width):
    X, y = blobs(count, width)
    kernel = Kernel("rbf", 1 / width)
    path = [np.full(count, C) for C in (0.1, 1.0, 30.0, 0.5)]
    for bounds, (solution,) in zip(
        path, solve_path(examples_of(X, y), path, kernel, None), strict=True
    ):
        check_against_brute_force(solution, kernel_matrix(kernel, X, X), y, bounds, 1e-3)


def test_a_start_at_the_optimum_needs_no_work():
    examples, bounds = examples_of(*blobs(1500, 3)), np.full(1500, 10.0)
    (cold,), (warm,) = solve_path(examples, [bounds, bounds], RBF, 1e-6)
    assert warm.rounds == 0 < cold.rounds


@pytest.mark.parametrize(("width", "density"), [(20, 1.0), (200, 0.2)])
def test_threads_machines_and_containers_change_no_bit(monkeypatch, width, density):
    X, y = blobs(3000, width, classes=12, density=density)
    y, kernel = np.digitize(y, [1, 2, 7]), Kernel("rbf", 0.03)

    def numbers(rows):
        solutions = solve_pairs(examples_of(rows, y), np.ones(3000), kernel, None)
        return [(one.support.tolist(), one.dual_coef.tolist(), one.bias) for one in solutions]

    expected, cluster = numbers(X), work.Supervisor()
    assert numbers(csr_array(X)) == expected
    cluster.has_cluster = True
    monkeypatch.setattr("margrave_server.learn.kernels.tiling.thread_count", lambda: 7)
    with work.supervised(cluster):
        assert numbers(X) == expected


def test_the_reference_optima():
    def margin(X, y):
        return solved(X, y, math.inf, LINEAR).norm_squared ** -0.5

    X, y = load_iris(return_X_y=True)
    assert margin(X, y > 0) == pytest.approx(0.817555769, rel=1e-8)
    X, y = load_digits(return_X_y=True)
    assert margin(X[np.isin(y, [3, 8])], y[np.isin(y, [3, 8])] == 8) == pytest.approx(3.329492936)
    X, y = load_breast_cancer(return_X_y=True)
    assert margin((X - X.mean(0)) / X.std(0), y) == pytest.approx(0.00139984681, rel=1e-7)
    assert solved(X, y, 1, LINEAR, 1e-6).objective == pytest.approx(48.8757257, rel=1e-6)
    assert solved(X, y, 100, LINEAR, 1e-5).objective == pytest.approx(2892.08851, rel=1e-6)


@pytest.mark.parametrize("count", [120, 1200])
def test_the_hard_margin_is_exact(count):
    X, y = blobs(count, 6, apart=3)
    solution, K = solved(X, y, math.inf), kernel_matrix(RBF, X, X)
    coefficients = all_coefficients(solution, count)
    margins = (2 * y - 1) * (K @ coefficients + solution.bias)
    assert margins.min() == pytest.approx(1, abs=1e-9)
    np.testing.assert_allclose(margins[solution.support], 1, atol=1e-9)
    assert violation(K, 2.0 * y - 1, math.inf, coefficients) < 1e-9
    assert solved(X, y, 1e300).objective == pytest.approx(solution.objective, rel=1e-2)
