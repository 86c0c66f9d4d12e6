"""Sampled Shapley values against brute force, and increments against whole predictions."""

from dataclasses import replace
from itertools import product
from math import comb

import numpy as np
import pytest
from scipy.sparse import csr_array

from margrave_server.learn.contract import Output
from margrave_server.learn.explanation.contributions import Paths
from margrave_server.learn.explanation.reference import Reference
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from tests.kernel_oracles import blobs


def classifier_of(kernel, centres, functions=1, size=1.0, **fields):
    random = np.random.default_rng(1)
    coefficients = csr_array(size * random.normal(size=(centres.shape[0], functions)))
    surface = KernelExpansion(kernel, centres, coefficients, random.normal(size=functions))
    return MaxMarginClassifier(surface, np.empty(0, np.int64), np.empty(0), **fields)


@pytest.mark.parametrize("name", ["rbf", "exponential", "laplacian"])
@pytest.mark.parametrize(("density", "container"), [(1.0, np.array), (0.1, csr_array)])
@pytest.mark.parametrize("functions", [1, 3])
def test_increments_give_what_whole_predictions_do(name, density, container, functions):
    X, scales = blobs(1110, 40, density=density)[0], np.linspace(0, 2, 40)
    X[:, 1] += 1e9
    X[-1, 5] = 1e200
    fields = {"column_scales": scales, "one_vs_rest": True, "inverse_temperature": 1.0}
    classifier = classifier_of(
        Kernel(name, 0.02), container(X[:1100] * scales), functions, **fields
    )
    sources = np.arange(40).clip(max=36) * 2 // 3
    paths = Paths.of(classifier, Reference(container(X[:8])), sources, 25)
    assert paths.increments
    # Among these are a start, support vectors, new rows and one that overflows.
    rows = container(X[[0, 50, 51, -3, -2, -1]])
    labels, found, baseline = paths.explain(rows)
    np.testing.assert_allclose(found, replace(paths, increments=None).explain(rows)[1], atol=1e-4)
    decisions = classifier.predict(rows, Output.DECISIONS).decisions.reshape(6, -1)
    expected = decisions[range(6), labels * (functions > 1)]
    np.testing.assert_allclose(found.sum(axis=1) + baseline, expected, atol=1e-12)
    np.testing.assert_array_equal(paths.explain(rows[3:4])[1], found[3:4])


def test_coefficients_that_float32_would_lose_get_whole_predictions():
    X = blobs(500, 20)[0]
    classifier = classifier_of(Kernel("rbf", 0.05), X, size=1e6)
    assert Paths.of(classifier, Reference(X), np.arange(20), 20).increments is None


def test_a_column_without_weight_contributes_nothing():
    X, scales = blobs(500, 6)[0], np.array([1.0, 0, 1, 1, 0, 1])
    classifier = classifier_of(Kernel("laplacian", 0.1), X * scales, column_scales=scales)
    found = Paths.of(classifier, Reference(X), np.arange(6), 6).explain(X[:5])[1]
    np.testing.assert_array_equal(found.any(axis=0), scales > 0)


def test_the_estimate_is_near_the_shapley_values_of_the_whole_sample():
    X, scales = np.random.default_rng(0).normal(size=(404, 5)), np.array([2, 1.5, 1, 0.2, 0.1])
    classifier = classifier_of(Kernel("exponential", 0.3), X[:400] * scales, column_scales=scales)
    sample, rows, exact = X[:256], X[400:], np.zeros((4, 5))
    for known in map(np.array, product([False, True], repeat=5)):
        mixed = np.where(known, rows[:, None], sample).reshape(-1, 5)
        worth = classifier.predict(mixed, Output.DECISIONS).decisions.reshape(4, -1).mean(axis=1)
        shares = [(1 if has else -1) / (5 * comb(4, known.sum() - has)) for has in known]
        exact += np.outer(worth, shares)
    found = Paths.of(classifier, Reference(sample), np.arange(5), 5).explain(rows)[1]
    assert np.linalg.norm(found - exact) < 0.1 * np.linalg.norm(exact)
