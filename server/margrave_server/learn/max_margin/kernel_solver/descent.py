"""Rounds of working sets on one pair of classes."""

import math
from collections.abc import Callable

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.dual import Dual
from margrave_server.learn.max_margin.kernel_solver.pivoting import optimise_by_pivots
from margrave_server.learn.max_margin.kernel_solver.selection import unsettled, working_set
from margrave_server.learn.max_margin.kernel_solver.smo import optimise_pairs

P = dict(
    fresh=4.0,
    keep=1024,
    inner=0.1,
    whole=256,
    shrink=0.8,
    slack=0.0,
    steps=0.25,
    minfresh=64,
    maxfresh=1024,
    trace=0,
)
# Σ|β| k(x, x) at which float64's rounding of a decision reaches a few thousandths.
MOST_MASS = 1e13


class Descent:
    """Improves a dual in place, by the gradient that it is given and keeps up itself.

    Attributes:
        dtype: float32 until the problem proves too ill-conditioned for it.
        stalled: Whether the violation has stopped falling.
    """

    def __init__(self, matrix: PairMatrix, on_round: Callable[[float], None]) -> None:
        self._matrix, self._on_round = matrix, on_round
        self._sizes = np.abs(matrix.matrix.diagonal[matrix.members])
        self.dtype: type = np.float64 if matrix.matrix.rounding is None else np.float32
        self.rounds = 0
        self.stalled = False

    def mass(self, dual: Dual) -> float:
        return float(np.abs(dual.coefficients) @ self._sizes[dual.places])

    def run(self, whole: Dual, goal: float) -> None:
        """Work until the rows that have not been set aside meet `goal`, or an audit is due."""
        dual, dtype = whole, self.dtype
        kept = np.flatnonzero(dual.free())
        record, deadline = math.inf, 0
        while self.dtype == dtype:
            top, bottom = dual.extremes()
            violation = top - bottom
            if violation <= goal or (dtype == np.float64 and self.mass(dual) > MOST_MASS):
                break
            if violation < record / 2:
                record, deadline = violation, self.rounds + 200 + len(whole) // 20
            elif self.rounds > deadline:
                self.stalled = True
                break
            self._on_round(violation)
            if len(dual) > P["whole"]:
                wanted = unsettled(
                    dual, top + P["slack"] * violation, bottom - P["slack"] * violation
                )
                if np.count_nonzero(wanted) < P["shrink"] * len(dual):
                    whole.coefficients[dual.places] = dual.coefficients
                    remaining = np.flatnonzero(wanted)
                    dual, kept = dual.take(remaining), np.searchsorted(remaining, kept)
            fresh = int(min(max(P["fresh"] * math.sqrt(len(dual)), P["minfresh"]), P["maxfresh"]))
            kept = kept[: P["keep"]]
            if len(dual) <= max(P["whole"], fresh + len(kept)):
                chosen, inner_goal = np.arange(len(dual)), goal * 0.9
            else:
                chosen = working_set(dual, kept, fresh, top, bottom)
                inner_goal = max(goal * 0.9, P["inner"] * violation)
            part = dual.take(chosen)
            part.gradient -= (top + bottom) / 2
            change = self._optimise(part, inner_goal, goal * 0.9)
            moved = np.flatnonzero(change)
            if P["trace"]:
                print(
                    self.rounds,
                    len(dual),
                    len(kept),
                    len(chosen),
                    len(moved),
                    round(violation, 4),
                    __import__("sys").modules[optimise_pairs.__module__].STATS,
                    self.dtype.__name__,
                )
            self.rounds += 1
            if not len(moved):
                self.stalled = True
                break
            dual.coefficients[chosen] = part.coefficients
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
        most_steps = 2000 + int(P["steps"] * len(part) ** 2)
        if not optimise_pairs(gram, part.gradient, part.coefficients, *bounds, goal, most_steps):
            if self.dtype == np.float32:
                self.dtype = np.float64
            else:
                gradient = part.gradient - ((part.coefficients - before) @ gram)[: len(part)]
                optimise_by_pivots(gram, gradient, part.coefficients, *bounds, final_goal)
        return part.coefficients - before
