"""Proof that no plane separates two classes: a point in both of their convex hulls."""

from contextlib import suppress

import numpy as np
from scipy.optimize import nnls

from margrave_server.learn.arrays import Floats, Indices, Rows, as_dense
from margrave_server.learn.max_margin.linear_solver.problem import PlaneProblem

# Hulls that are this close in every column, relative to the rows' sizes, meet up to rounding.
_TOUCHING = 1e-12
# Non-negative least squares on this many cells takes about a second.
_MOST_CELLS = 2**20
_LEAST_ROWS = 16


class HullsMeet(Exception):
    """The positions of the rows whose convex combinations coincide."""

    def __init__(self, rows: Indices) -> None:
        self.rows = rows


def check_hulls(problem: PlaneProblem, weights: Floats) -> None:
    """Raise `HullsMeet` if the rows of positive weight are found to overlap.

    Non-negative least squares on a sample of them finds a combination of at most d + 2. Failing
    that, the weights themselves may be a combination.
    """
    for combination in (_nearest_combination(problem, weights), weights):
        used = np.flatnonzero(combination > 0.1 * _TOUCHING * combination.max())
        if len(used):
            rows = problem.rows[used]
            apart = (combination * problem.signs)[used] @ rows / combination.sum()
            if (abs(apart) <= _TOUCHING * _sizes(rows)).all():
                raise HullsMeet(used)


def _nearest_combination(problem: PlaneProblem, weights: Floats) -> Floats:
    """Shares λ ≥ 0 that come nearest to Σ λ y x = 0 and Σ λ = 1."""
    ranked = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    tried = ranked
    cells = _used_columns(problem.rows[tried])
    while len(tried) > _LEAST_ROWS and len(tried) * cells.shape[1] > _MOST_CELLS:
        # The heaviest rows are the likeliest, but alone they are often separable the other way.
        top = ranked[: len(tried) // 4]
        rest = np.linspace(len(top), len(ranked) - 1, len(tried) // 2).astype(np.int64)
        tried = np.append(top, ranked[rest])
        cells = _used_columns(problem.rows[tried])
    dense = as_dense(cells)
    signed = dense / _sizes(dense) * problem.signs[tried, None]
    system = np.vstack([signed.T, np.ones(len(tried))])
    shares = np.zeros(len(problem))
    with suppress(RuntimeError):
        shares[tried] = nnls(system, np.append(np.zeros(len(system) - 1), 1.0))[0]
    return shares


def _used_columns(rows: Rows) -> Rows:
    return rows if isinstance(rows, np.ndarray) else rows[:, np.unique(rows.indices)]


def _sizes(rows: Rows) -> Floats:
    return np.maximum(as_dense(abs(rows).max(axis=0)).ravel(), np.finfo(np.float64).tiny)
