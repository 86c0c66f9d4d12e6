"""The decomposition method for one pair of classes: rounds of working sets, with shrinking."""

import math

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.dual import MOST_MASS, STARTING_VIOLATION, Dual
from margrave_server.learn.max_margin.kernel_solver.pivoting import optimise_by_pivots
from margrave_server.learn.max_margin.kernel_solver.smo import optimise_pairs
from margrave_server.learn.work import checkpoint

# A working set keeps the free rows of the last one, and takes this many fresh ones for each √row.
# That balances the set's own matrix, which grows as its square, against a pass over all the rows.
_FRESH_PER_ROOT = 6
_MOST_FRESH = 1024
_MOST_KEPT = 1024
# An ill-conditioned problem hardly moves unless all its free rows are solved together.
_MOST_KEPT_FOR_PIVOTS = 3072
# So few rows make one working set.
_FEW_ROWS = 512
# A round cuts its working set's violation to this share of the whole problem's. More would be
# undone by the next round.
_ROUND_REDUCTION = 0.1
# Shrinking copies the dual, so it waits until fewer than this share of the rows are active.
_SHRINK_AT = 0.8
# The rounds that may pass without progress, beside one for every 20 rows.
_PATIENCE = 300
# A round that needs pivots counts as this many.
_PIVOTING_ROUNDS = 20
# A hard margin must separate its rows within this many multiply-adds, which take several seconds,
# plus this many passes over the rows and their support vectors.
_SEPARATING_WORK = 1 << 38
_SEPARATING_PASSES = 20


class Overlapping(Exception):
    """A hard margin has used up its work, and has not yet put the classes on opposite sides."""


class _StallDetector:
    """Progress is a violation that halves or a mass that doubles. Neither can go on for ever."""

    def __init__(self, rows: int) -> None:
        self._patience = self._left = _PATIENCE + rows // 20
        self._violation, self._mass = math.inf, 1.0

    def is_stalled(self, violation: float, mass: float, rounds: int) -> bool:
        self._left -= rounds
        if violation < self._violation / 2 or mass > 2 * self._mass:
            self._violation, self._mass = violation, max(mass, self._mass)
            self._left = self._patience
        return self._left < 0


class WorkingSetSolver:
    """Improves a dual's coefficients in place, and leaves its gradient stale.

    Attributes:
        dtype: float32 until the problem proves too ill-conditioned for it.
        stalled: Whether progress has stopped.
    """

    def __init__(self, matrix: PairMatrix, hard: bool) -> None:
        self._matrix, self._hard = matrix, hard
        self._most_kept, self._pivoted = _MOST_KEPT, False
        self.dtype: type = np.float64 if matrix.whole.rounding is None else np.float32
        self.rounds = 0
        self.stalled = False

    def run(self, whole: Dual, goal: float) -> None:
        """Work until the rows left by shrinking meet `goal`, or the gradient needs a refresh."""
        dual, dtype, detector = whole, self.dtype, _StallDetector(len(whole))
        kept, idle = np.flatnonzero(dual.free()), False
        while True:
            top, bottom = dual.extremes()
            violation = top - bottom
            # Only in float64 can the coefficients grow large.
            mass = 0.0 if dtype == np.float32 else self._mass(dual)
            if violation <= goal or mass > MOST_MASS:
                break
            if detector.is_stalled(violation, mass, _PIVOTING_ROUNDS if self._pivoted else 1):
                self.stalled = True
                break
            # Below the starting violation, some bias puts every row on its own side.
            if self._hard and violation >= STARTING_VIOLATION:
                support = np.count_nonzero(dual.coefficients)
                one_pass = len(whole) * support * self._matrix.whole.cost
                if self._matrix.meter.done > _SEPARATING_WORK + _SEPARATING_PASSES * one_pass:
                    raise Overlapping
            checkpoint()
            self._matrix.meter.forecast(whole, dual, top, bottom, goal)
            self.rounds += 1

            if len(dual) > _FEW_ROWS:
                # Shrinking: a coefficient at a bound goes if no step with any other could move it.
                active = (dual.coefficients < dual.upper) & (dual.gradient >= bottom)
                active |= (dual.coefficients > dual.lower) & (dual.gradient <= top)
                if np.count_nonzero(active) < _SHRINK_AT * len(dual):
                    whole.coefficients[dual.places] = dual.coefficients
                    places = np.flatnonzero(active)
                    dual, kept = dual.take(places), np.searchsorted(places, kept)
            fresh = min(int(_FRESH_PER_ROOT * math.sqrt(len(dual))), _MOST_FRESH)
            kept = kept[: self._most_kept]
            if last := len(dual) <= max(_FEW_ROWS, fresh + len(kept)):
                chosen = np.arange(len(dual))
            else:
                chosen = _working_set(dual, kept, fresh, violation, self.rounds)

            part = dual.take(chosen)
            # Only differences of gradients matter, and near zero float32 resolves them best.
            part.gradient -= (top + bottom) / 2
            loose = goal if last or idle else max(goal, _ROUND_REDUCTION * violation)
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
        before, gram = part.coefficients.copy(), self._matrix.gram(part.places, self.dtype)
        # On a thin hard margin, SMO would only fill the support with rows that must leave again.
        if not (resumed := self._hard and self._pivoted):
            finished, work = optimise_pairs(gram, part, goal)
            self._matrix.meter.add(work)
            self._pivoted = not finished and self.dtype == np.float64
            self.dtype = self.dtype if finished else np.float64
        if self._pivoted:
            part.gradient -= ((part.coefficients - before) @ gram)[: len(part)]
            self._matrix.meter.add(optimise_by_pivots(gram, part, final_goal, resumed))
            self._most_kept = _MOST_KEPT_FOR_PIVOTS
        return part.coefficients - before


def _working_set(dual: Dual, kept: Indices, fresh: int, violation: float, turn: int) -> Indices:
    """Up to `fresh` of the worst violators, half on each side, followed by `kept`.

    Rows that are close to violating fill up the number, since they tend to be next. Far from the
    optimum the worst violators lie together, and a few steps mend them all, so each `turn` draws on
    a different sample of the rows.
    """
    gradient, coefficients, stride = dual.gradient, dual.coefficients, 1
    if violation > STARTING_VIOLATION and len(kept) and len(dual) > 4 * fresh:
        ends = np.where(gradient > gradient[kept].mean(), dual.upper, dual.lower)
        stride = int(np.count_nonzero(coefficients != ends)) // fresh | 1
    available = np.zeros(len(dual), np.bool_)
    available[turn % stride :: stride] = True
    available[kept] = False

    def worst(ends: Floats, side: int, count: int) -> Indices:
        rows: Indices = (available & (coefficients != ends)).nonzero()[0]
        if len(rows) > count:
            rows = rows[(side * gradient[rows]).argpartition(count)[:count]]
            rows.sort()
        available[rows] = False
        return rows

    rising = worst(dual.upper, -1, fresh // 2)
    return np.concatenate([rising, worst(dual.lower, 1, fresh - len(rising)), kept])
