"""Rounds of working sets on one pair of classes."""

import math
from collections.abc import Callable

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.max_margin.kernel_solver.barrier import approach_optimum
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.dual import MOST_MASS, Dual
from margrave_server.learn.max_margin.kernel_solver.pivoting import optimise_by_pivots
from margrave_server.learn.max_margin.kernel_solver.selection import unsettled, working_set
from margrave_server.learn.max_margin.kernel_solver.smo import optimise_pairs

# A working set keeps the free rows of the last one, and takes this many fresh ones for each √row.
_FRESH_PER_ROOT = 6
_MOST_FRESH = 1024
_MOST_KEPT = 1024
# An ill-conditioned problem hardly moves unless all its free rows are solved together.
_MOST_KEPT_FOR_PIVOTS = 3072
# So few rows make one working set.
_FEW_ROWS = 512
# A round cuts its working set's violation to this share of the whole problem's.
_ROUND_REACH = 0.1
# Rows are set aside once fewer than this share of them are unsettled.
_SHRINK_AT = 0.8
# The rounds that may pass without progress, beside one for every 20 rows.
_PATIENCE = 300
# A round that needs pivots counts as this many.
_PIVOTING_COST = 20
# Kernel values that pivots may always read before an interior point is tried.
_QUICK_WORK = 1 << 28


class _Watch:
    """Progress is a violation that halves or a mass that doubles. Neither can go on for ever."""

    def __init__(self, rows: int) -> None:
        self._patience = self._left = _PATIENCE + rows // 20
        self._violation, self._mass = math.inf, 1.0

    def is_stalled(self, violation: float, mass: float, cost: int) -> bool:
        self._left -= cost
        if violation < self._violation / 2 or mass > 2 * self._mass:
            self._violation, self._mass = violation, max(mass, self._mass)
            self._left = self._patience
        return self._left < 0


class Descent:
    """Improves a dual's coefficients in place, and leaves its gradient stale.

    Attributes:
        dtype: float32 until the problem proves too ill-conditioned for it.
        stalled: Whether progress has stopped.
    """

    def __init__(self, matrix: PairMatrix, on_round: Callable[[float], None]) -> None:
        self._matrix, self._on_round = matrix, on_round
        self._most_kept, self._last_cost = _MOST_KEPT, 0
        self._stiff = False
        self.dtype: type = np.float64 if matrix.whole.rounding is None else np.float32
        self.rounds = 0
        self.stalled = False

    def run(self, whole: Dual, goal: float) -> None:
        """Work until the rows that have not been set aside meet `goal`, or an audit is due."""
        dual, dtype, watch = whole, self.dtype, _Watch(len(whole))
        kept, idle = np.flatnonzero(dual.free()), False
        while True:
            top, bottom = dual.extremes()
            violation = top - bottom
            # Only in float64 can the coefficients grow large.
            mass = 0.0 if dtype == np.float32 else self._mass(dual)
            if violation <= goal or mass > MOST_MASS:
                break
            if watch.is_stalled(violation, mass, self._last_cost):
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
            if self._stiff:
                fresh = max(fresh, len(kept) // 2)
            kept = kept[: self._most_kept]
            if last := len(dual) <= max(_FEW_ROWS, fresh + len(kept)):
                chosen = np.arange(len(dual))
            else:
                chosen = working_set(dual, kept, fresh, top, bottom, self.rounds)

            part = dual.take(chosen)
            # Only differences of gradients matter, and near zero float32 resolves them best.
            part.gradient -= (top + bottom) / 2
            loose = goal if last or idle else max(goal, _ROUND_REACH * violation)
            change = self._optimise(part, loose, goal)
            dual.coefficients[chosen] = part.coefficients
            if last or self.dtype != dtype:
                break
            moved = np.flatnonzero(change)
            dual.gradient -= self._matrix.product(
                dual.places, part.places[moved], change[moved], dtype
            )
            kept, idle = chosen[part.free()], not len(moved)
        whole.coefficients[dual.places] = dual.coefficients

    def _mass(self, dual: Dual) -> float:
        return float(np.abs(dual.coefficients) @ self._matrix.sizes[dual.places])

    def _optimise(self, part: Dual, goal: float, final_goal: float) -> Floats:
        """Improve a working set's coefficients, and return their change."""
        before, bounds = part.coefficients.copy(), (part.lower, part.upper)
        gram = self._matrix.gram(part.places, self.dtype)
        self._last_cost = 1
        if self._stiff or not optimise_pairs(gram, part.gradient, part.coefficients, *bounds, goal):
            if self.dtype == np.float32:
                self.dtype = np.float64
            else:
                self._optimise_exactly(gram, part, before, final_goal)
                self._most_kept, self._last_cost = _MOST_KEPT_FOR_PIVOTS, _PIVOTING_COST
        return part.coefficients - before

    def _optimise_exactly(self, gram: Floats, part: Dual, before: Floats, goal: float) -> None:
        """Pivots, helped by an interior point if they take long. The gradient is at `before`."""

        def state() -> tuple[Floats, Floats, Floats, Floats, Floats]:
            gradient = part.gradient - ((part.coefficients - before) @ gram)[: len(part)]
            return gram, gradient, part.coefficients, part.lower, part.upper

        if not self._stiff and optimise_by_pivots(*state(), goal, _QUICK_WORK + len(part) ** 3 / 8):
            return
        approach_optimum(*state())
        optimise_by_pivots(*state(), goal)
        # On a thin hard margin, pair steps would only fill the support with rows that must leave.
        free = np.count_nonzero(part.free())
        self._stiff = bool(np.count_nonzero(part.coefficients) == free <= _MOST_KEPT_FOR_PIVOTS)
