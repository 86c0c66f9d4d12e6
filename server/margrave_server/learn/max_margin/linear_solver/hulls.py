"""Proof that no plane separates two classes: a point in both of their convex hulls."""

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices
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

    Non-negative least squares finds a combination of at most d + 2 rows. Where there are too many
    rows for that, the weights themselves must be the combination.
    """
    rows = np.flatnonzero(weights > _TOUCHING * weights.max())
    signs, cells = problem.signs[rows], csr_array(problem.rows[rows])
    cells, shares = cells[:, np.unique(cells.indices)], weights[rows]
    if not signs.min(initial=1) < signs.max(initial=-1):
        return
    if cells.shape[0] * cells.shape[1] <= _MOST_CELLS:
        signed = cells.toarray().T * signs
        system = np.vstack([signed / _sizes(cells)[:, None], np.ones(len(rows))])
        try:
            shares = nnls(system, np.append(np.zeros(len(signed)), 1.0))[0]
        except RuntimeError:
            return
    used = np.flatnonzero(shares > 0.1 * _TOUCHING * shares.sum())
    apart = (shares * signs)[used] @ cells[used] / shares.sum()
    if len(used) and (abs(apart) <= _TOUCHING * _sizes(cells[used])).all():
        raise HullsMeet(rows[used])


def _sizes(cells: csr_array) -> Floats:
    return np.maximum(abs(cells).max(axis=0).toarray().ravel(), np.finfo(np.float64).tiny)
