"""The gradient of every row, good enough to judge the optimality conditions in float64."""

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.dual import Dual

# Few rows clear the margin by more than this, so a larger error bound clears too few to pay.
_MOST_DOUBT = 0.5


class Audit:
    """Support vectors, and rows that might violate, get float64 gradients.

    The other rows get float32 ones, and are proven by the error bound to lie outside the margin.
    Each audit computes only the effect of the coefficients that changed since the last.
    """

    def __init__(self, matrix: PairMatrix, signs: Floats) -> None:
        self._matrix, self._signs = matrix, signs
        self._coefficients = np.zeros(len(signs))
        self._gradient = signs.copy()
        self._doubt = np.zeros(len(signs))

    def from_scratch(self, dual: Dual) -> None:
        """Set every row's gradient in float64, with no rounding carried over."""
        support = np.flatnonzero(dual.coefficients)
        sums = self._matrix.product(dual.places, support, dual.coefficients[support], np.float64)
        dual.gradient = self._signs - sums

    def update(self, dual: Dual) -> None:
        matrix, gradient, doubt = self._matrix, self._gradient, self._doubt
        rounding, members = matrix.matrix.rounding, matrix.members
        assert rounding is not None
        changed = np.flatnonzero(dual.coefficients != self._coefficients)
        change = dual.coefficients[changed] - self._coefficients[changed]
        added = rounding.among_centres(members, members[changed], change)
        supporting = dual.coefficients != 0
        first = not self._coefficients.any()
        rough = ~supporting & (added < _MOST_DOUBT) if first else doubt > 0
        for rows, dtype in (
            (np.flatnonzero(rough), np.float32),
            (np.flatnonzero(~rough), np.float64),
        ):
            gradient[rows] -= matrix.product(rows, changed, change, dtype)
        doubt[rough] += added[rough]

        dual.gradient = gradient
        support = np.flatnonzero(supporting)
        self._redo(np.flatnonzero(supporting & rough), support, dual)
        # Every row that can move the other way is exact by now or has no coefficient, so a row
        # that clears both extremes, with its doubt added, cannot be one of them.
        dual.gradient = gradient + self._signs * doubt
        top, bottom = dual.take(np.flatnonzero(doubt == 0)).extremes()
        clear = np.where(
            self._signs > 0, dual.gradient < min(top, bottom), dual.gradient > max(top, bottom)
        )
        self._redo(np.flatnonzero((doubt > 0) & ~clear), support, dual)
        dual.gradient, self._coefficients = gradient.copy(), dual.coefficients.copy()

    def _redo(self, rows, support, dual: Dual) -> None:
        sums = self._matrix.product(rows, support, dual.coefficients[support], np.float64)
        self._gradient[rows], self._doubt[rows] = self._signs[rows] - sums, 0
