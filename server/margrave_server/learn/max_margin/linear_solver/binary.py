"""Choose and chain the methods that solve one pair of classes."""

import numpy as np

from margrave_server.learn.arrays import Indices
from margrave_server.learn.max_margin.linear_solver.coordinate import descend
from margrave_server.learn.max_margin.linear_solver.hulls import check_hulls
from margrave_server.learn.max_margin.linear_solver.interior import interior_point
from margrave_server.learn.max_margin.linear_solver.newton import Newton
from margrave_server.learn.max_margin.linear_solver.problem import (
    PlaneProblem,
    Point,
    assess,
    origin,
)
from margrave_server.learn.max_margin.linear_solver.screening import least_settled, solve_screened

# About ten rounds are usual, so this many mean a stall.
_MOST_ROUNDS = 60
# An interior-point step factors a dense matrix with a row for each column.
_WIDEST_INTERIOR = 1000
# A sample has one row in this many, so all the nested samples cost a seventh of the whole.
_THINNING = 8
# A sample is solved only until the hinge's corner is about as narrow as the sampling error.
_ROUGH = 0.7
# A sample is worth solving only with this many rows, and this many for each column.
_LEAST_SAMPLE, _SAMPLE_PER_COLUMN = 300, 30
# Past this many rows for each column, Newton's steps are cheaper than coordinate descent's passes.
_TALL = 20
# A hard margin is polished this far, so that mirror-image rows cancel in a boundary score.
_POLISHED = 1e-14


class BinarySolver:
    """Solves a problem, and keeps account of the method and the rounds that it took.

    | problem | method |
    | --- | --- |
    | soft | Newton rounds, from a sample's solution or, on wide rows, from coordinate descent |
    | soft, where those stall | interior point on the rows near the margin, then Newton rounds |
    | hard, narrow | the same, starting from a sample of the rows |
    | hard, wide | as for soft, on the rows near the margin |
    """

    def __init__(self, tol: float) -> None:
        self._tol = tol
        self.rounds = 0
        self.method = "Newton"

    def solve(self, problem: PlaneProblem) -> Point:
        """The best point found, which the caller must check. May raise `HullsMeet`."""
        # A plane rests on about as many rows as it has columns, so screening starts with a few
        # times that, and adds any that it missed.
        if problem.hard:
            chosen = _sample(problem, 6 * problem.width + 200)
            capped = np.zeros(len(problem), np.bool_)
            return solve_screened(problem, chosen, capped, self._solve_hard, self._tol)
        point = self._newton(problem, *self._start(problem))
        if point.meets(self._tol) or problem.width > _WIDEST_INTERIOR:
            return point
        chosen = least_settled(abs(point.slacks), 10 * problem.width + 1000)
        return solve_screened(problem, chosen, point.slacks > 0, self._interior, self._tol)

    def _solve_hard(self, problem: PlaneProblem) -> Point:
        if problem.wide:
            return self._newton(problem, self._first_phase(problem))
        check_hulls(problem, np.ones(len(problem)))
        return self._interior(problem)

    def _start(self, problem: PlaneProblem) -> tuple[Point, float | None]:
        """A point and a penalty to go on from. With many rows, they come from a sample."""
        count = len(problem) // _THINNING
        if count < max(_LEAST_SAMPLE, _SAMPLE_PER_COLUMN * problem.width):
            return self._first_phase(problem), None
        sample = problem.take(_sample(problem, count))
        for sign in (-1, 1):
            own = sample.signs == sign
            sample.bounds[own] *= (problem.bounds @ (problem.signs == sign)) / (sample.bounds @ own)
        newton = Newton(sample, *self._start(sample))
        for _ in range(_MOST_ROUNDS):
            penalty = newton.penalty
            point = newton.improve()
            if point.violation < _ROUGH or newton.stalled:
                break
        # Each row gets the multiplier that a sampled row with its slack would have, thinned.
        free = point.multipliers[(point.multipliers > 0) & (point.multipliers < sample.bounds)]
        slacks = 1 - problem.signs * (problem.rows @ point.plane)
        unclipped = (free.sum() / max(len(free), 1) + penalty * slacks) / _THINNING
        return assess(problem, point.plane, unclipped.clip(0, problem.bounds)), penalty / _THINNING

    def _first_phase(self, problem: PlaneProblem) -> Point:
        if not problem.wide or len(problem) > _TALL * problem.width:
            return origin(problem)
        point, rounds = descend(problem, self._tol)
        self.rounds += rounds
        self.method = "coordinate descent" if point.meets(self._tol) else "Newton"
        return point

    def _interior(self, problem: PlaneProblem) -> Point:
        """An interior point has no multiplier at a bound. Newton rounds put them there."""
        self.method = "interior point"
        point = interior_point(problem)
        penalty = 100 * float(point.multipliers.max()) or None
        return self._newton(problem, Newton(problem, point, penalty).improve(), penalty)

    def _newton(self, problem: PlaneProblem, point: Point, penalty: float | None = None) -> Point:
        newton, best = Newton(problem, point, penalty), None
        for _ in range(_MOST_ROUNDS):
            if newton.stalled or (best and not point.violation < best.violation):
                break
            if point.meets(self._tol):
                best = point
                if not problem.hard or point.violation <= _POLISHED:
                    break
            elif problem.hard and _diverges(point):
                check_hulls(problem, point.multipliers)
            point = newton.improve()
            self.rounds += 1
        return best or point


def _diverges(point: Point) -> bool:
    """At a hard optimum Σ α = ‖w‖². Without one, α grows along a common point of the hulls."""
    return point.violation > 0.99 and bool(point.multipliers.sum() > 1e3 * point.objective)


def _sample(problem: PlaneProblem, count: int) -> Indices:
    """About `count` evenly spaced rows, with more than its share of a rare class."""
    classes = (np.flatnonzero(problem.signs == sign) for sign in (-1, 1))
    parts = [rows[:: max(min(len(problem), 4 * len(rows)) // count, 1)] for rows in classes]
    return np.sort(np.concatenate(parts))
