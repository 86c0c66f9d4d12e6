"""Proof that no plane separates two classes: a point in both of their convex hulls."""

from contextlib import suppress

import numpy as np
from scipy.optimize import nnls

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.max_margin.linear_solver.problem import Problem

# Hulls that are this close in every column, relative to the rows' sizes, meet up to rounding.
_TOUCHING = 1e-12
_MOST_CELLS = 2**20


class HullsMeet(Exception):
    """The positions of the rows whose convex combinations coincide."""

    def __init__(self, rows: Indices) -> None:
        self.rows = rows


def check_hulls(problem: Problem, weights: Floats) -> None:
    """Raise `HullsMeet` if the rows of positive weight are found to overlap.

    Non-negative least squares on the heaviest rows finds a combination of at most d + 2. Failing
    that, the weights themselves may be a combination.
    """
    heaviest = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
    while (cells := _used_columns(problem.rows[heaviest])).shape[1] * len(heaviest) > _MOST_CELLS:
        heaviest = heaviest[: 3 * len(heaviest) // 4]
    signed = (cells if isinstance(cells, np.ndarray) else cells.toarray()).T
    system = np.vstack(
        [signed / _sizes(cells)[:, None] * problem.signs[heaviest], np.ones(len(heaviest))]
    )
    shares = np.zeros(len(problem))
    with suppress(RuntimeError):
        shares[heaviest] = nnls(system, np.append(np.zeros(len(signed)), 1.0))[0]
    for combination in (shares, weights):
        used = np.flatnonzero(combination > 0.1 * _TOUCHING * combination.max())
        if len(used):
            rows = problem.rows[used]
            apart = (combination * problem.signs)[used] @ rows / combination.sum()
            if (abs(apart) <= _TOUCHING * _sizes(rows)).all():
                raise HullsMeet(used)


def _used_columns(rows: Rows) -> Rows:
    return rows if isinstance(rows, np.ndarray) else rows[:, np.unique(rows.indices)]


def _sizes(rows: Rows) -> Floats:
    largest = abs(rows).max(axis=0)
    dense = largest if isinstance(largest, np.ndarray) else largest.toarray().ravel()
    return np.maximum(dense, np.finfo(np.float64).tiny)
