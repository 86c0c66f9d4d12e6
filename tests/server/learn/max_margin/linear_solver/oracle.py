"""Independent answers and checks for linear machines."""

import numpy as np
from cvxopt import matrix, solvers
from scipy.sparse import issparse

from margrave_server.learn.max_margin.linear_solver import solve_pairs
from tests.server.learn.max_margin.samples import examples


def examples_of(X, y, weights=None):
    return examples(X if issparse(X) else np.ascontiguousarray(X, dtype=float), y, weights)


def solve(X, y, C, tol=None):
    [solution] = solve_pairs(examples_of(X, y), C * np.ones(len(y)), tol)
    return solution


def signs_of(y):
    return np.where(y == np.max(y), 1.0, -1.0)


def noisy(seed, count, width, noise=1.0):
    random = np.random.default_rng(seed)
    X = random.standard_normal((count, width))
    heights = X @ random.standard_normal(width) / np.sqrt(width)
    y = heights + noise * random.standard_normal(count) > 0.2
    y[:2] = False, True
    return X, y


def dense_dual(X, y, bounds):
    """w and the objective, from the dual with its full Gram matrix."""
    signs, count = signs_of(y), len(y)
    signed = X * signs[:, None]
    G, h = -np.eye(count), np.zeros(count)
    if np.isfinite(bounds).all():
        G, h = np.vstack([G, np.eye(count)]), np.append(h, bounds)
    options = {"show_progress": False, "abstol": 1e-11, "reltol": 1e-11, "feastol": 1e-11}
    parts = signed @ signed.T, -np.ones(count), G, h, signs[None], np.zeros(1)
    answer = solvers.qp(*map(matrix, parts), options=options)
    return np.ravel(answer["x"]) @ signed, -answer["primal objective"]


def assert_optimal(X, y, C, solution, slack_error=1e-7):
    """The KKT conditions, in the input's units. They are sufficient, as the problem is convex."""
    signs, bounds = signs_of(y), C * np.ones(len(y))
    multipliers = np.zeros(len(y))
    multipliers[solution.support] = solution.dual_coef * signs[solution.support]
    assert (multipliers[solution.support] > 0).all()
    assert (multipliers <= bounds).all()
    assert abs(multipliers @ signs) <= 1e-8 * multipliers.sum()

    slacks = 1 - signs * (X @ solution.plane + solution.bias)
    assert slacks[multipliers < bounds].max(initial=0) <= slack_error
    assert slacks[multipliers > 0].min() >= -slack_error
    residual = solution.plane - (multipliers * signs) @ X
    rounding = 1e-12 * (multipliers @ abs(X))
    assert (abs(residual) <= 2e-5 * np.sqrt(solution.objective) + rounding).all()

    hinge = np.where(np.isfinite(bounds), bounds, 0) @ np.where(slacks > 1e-11, slacks, 0)
    np.testing.assert_allclose(solution.norm_squared, solution.plane @ solution.plane)
    np.testing.assert_allclose(solution.objective, solution.norm_squared / 2 + hinge, rtol=1e-6)
    assert 0 <= solution.duality_gap <= 1e-10 * solution.objective
