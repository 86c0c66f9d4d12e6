"""Rounds of working sets on one pair of classes."""

import math
from collections.abc import Callable

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.dual import MOST_MASS, Dual
from margrave_server.learn.max_margin.kernel_solver.pivoting import optimise_by_pivots
from margrave_server.learn.max_margin.kernel_solver.selection import unsettled, working_set
from margrave_server.learn.max_margin.kernel_solver.smo import optimise_pairs

# A working set keeps free rows from the last one, and takes fresh ones: this many for each √row.
_FRESH_PER_ROOT = 6
_MOST_FRESH = _MOST_KEPT = 1024
# So few rows make one working set.
_FEW_ROWS = 512
# A round cuts its working set's violation to this share of the whole problem's.
_ROUND_REACH = 0.1
# Rows are set aside once fewer than this share of them are unsettled.
_SHRINK_AT = 0.8
# The violation must halve within this many rounds, and one more for every 20 rows.
_PATIENCE = 200


class Descent:
    """Improves a dual's coefficients in place, and leaves its gradient stale.

    Attributes:
        dtype: float32 until the problem proves too ill-conditioned for it.
        stalled: Whether the violation has stopped falling.
    """

    def __init__(self, matrix: PairMatrix, on_round: Callable[[float], None]) -> None:
        self._matrix, self._on_round = matrix, on_round
        self.dtype: type = np.float64 if matrix.whole.rounding is None else np.float32
        self.rounds = 0
        self.stalled = False

    def mass(self, dual: Dual) -> float:
        return float(np.abs(dual.coefficients) @ self._matrix.sizes[dual.places])

    def run(self, whole: Dual, goal: float) -> None:
        """Work until the rows that have not been set aside meet `goal`, or an audit is due."""
        dual, dtype = whole, self.dtype
        kept = np.flatnonzero(dual.free())
        record, deadline, idle = math.inf, 0, False
        while True:
            top, bottom = dual.extremes()
            violation = top - bottom
            if violation <= goal or (dtype == np.float64 and self.mass(dual) > MOST_MASS):
                break
            if violation < record / 2:
                record, deadline = violation, self.rounds + _PATIENCE + len(whole) // 20
            elif self.rounds > deadline:
                self.stalled = True
                break
            self._on_round(violation)
            self.rounds += 1

            if len(dual) > _FEW_ROWS:
                remaining = unsettled(dual, top, bottom)
                if np.count_nonzero(remaining) < _SHRINK_AT * len(dual):
                    whole.coefficients[dual.places] = dual.coefficients
                    places = np.flatnonzero(remaining)
                    dual, kept = dual.take(places), np.searchsorted(places, kept)
            fresh = min(int(_FRESH_PER_ROOT * math.sqrt(len(dual))), _MOST_FRESH)
            kept = kept[:_MOST_KEPT]
            last = len(dual) <= max(_FEW_ROWS, fresh + len(kept))
            if last:
                chosen = np.arange(len(dual))
            else:
                chosen = working_set(dual, kept, fresh, top, bottom, self.rounds)

            part = dual.take(chosen)
            part.gradient -= (top + bottom) / 2
            loose = goal if last or idle else max(goal, _ROUND_REACH * violation)
            change = self._optimise(part, loose, goal)
            dual.coefficients[chosen] = part.coefficients
            moved = np.flatnonzero(change)
            if last or self.dtype != dtype:
                break
            idle = not len(moved)
            dual.gradient -= self._matrix.product(
                dual.places, part.places[moved], change[moved], dtype
            )
            kept = chosen[part.free()]
        whole.coefficients[dual.places] = dual.coefficients

    def _optimise(self, part: Dual, goal: float, final_goal: float) -> Floats:
        """Improve a working set's coefficients, and return their change."""
        before = part.coefficients.copy()
        gram = self._matrix.gram(part.places, self.dtype)
        bounds = part.lower, part.upper
        if not optimise_pairs(gram, part.gradient, part.coefficients, *bounds, goal):
            if self.dtype == np.float32:
                self.dtype = np.float64
            else:
                gradient = part.gradient - ((part.coefficients - before) @ gram)[: len(part)]
                optimise_by_pivots(gram, gradient, part.coefficients, *bounds, final_goal)
        return part.coefficients - before
