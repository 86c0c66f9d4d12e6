"""Choose and chain the methods that solve one pair of classes."""

from itertools import islice

import numpy as np

from margrave_server.learn.arrays import Indices
from margrave_server.learn.max_margin.linear_solver.coordinate import descend
from margrave_server.learn.max_margin.linear_solver.hulls import check_hulls
from margrave_server.learn.max_margin.linear_solver.interior import interior_point
from margrave_server.learn.max_margin.linear_solver.newton import newton_rounds
from margrave_server.learn.max_margin.linear_solver.problem import Point, Problem, origin
from margrave_server.learn.max_margin.linear_solver.screening import shallowest, solve_screened

_NARROW = 100
_WIDEST_INTERIOR = 1000
_MOST_ROUNDS = 60
# A hard margin is polished this far, so that mirror-image rows cancel in a boundary score.
_POLISHED = 1e-14


class BinarySolver:
    """Solves one problem, and keeps account of the methods and rounds that it took."""

    def __init__(self, tol: float | None) -> None:
        self.tol = tol
        self.rounds = 0
        self.method = "Newton"

    def solve(self, problem: Problem, start: Point | None) -> Point:
        """The best point found, which the caller must check. May raise `HullsMeet`."""
        if problem.hard:
            chosen = _sample(problem, 3 * problem.width + 100)
            return solve_screened(problem, chosen, np.zeros(len(problem)), self._solve_hard)
        point = self._newton(problem, start or self._first_phase(problem))
        if point.meets(self.tol) or problem.width > _WIDEST_INTERIOR:
            return point
        chosen = shallowest(abs(point.slacks), 10 * problem.width + 1000)
        return solve_screened(problem, chosen, point.slacks.clip(0), self._interior)

    def _solve_hard(self, problem: Problem) -> Point:
        if problem.width > _NARROW:
            return self._newton(problem, self._first_phase(problem))
        check_hulls(problem, np.ones(len(problem)))
        return self._interior(problem)

    def _first_phase(self, problem: Problem) -> Point:
        if problem.width <= _NARROW or len(problem) > 20 * problem.width:
            return origin(problem)
        point, rounds = descend(problem, self.tol)
        self.rounds += rounds
        self.method = "coordinate descent" if point.meets(self.tol) else "Newton"
        return point

    def _interior(self, problem: Problem) -> Point:
        """The interior-point method leaves no multiplier at a bound. Newton rounds do."""
        self.method = "interior point"
        point = interior_point(problem)
        typical = float(point.multipliers.max())
        return self._newton(problem, point, 100 * typical or None, polish=True)

    def _newton(
        self, problem: Problem, point: Point, penalty: float | None = None, polish: bool = False
    ) -> Point:
        if point.meets(self.tol) and not (polish or problem.hard):
            return point
        best = None
        for point in islice(newton_rounds(problem, point, penalty), _MOST_ROUNDS):
            self.rounds += 1
            if best and point.violation >= best.violation:
                break
            if point.meets(self.tol):
                best = point
                if not problem.hard or point.violation <= _POLISHED:
                    break
            elif (
                problem.hard
                and point.violation >= 1 - 1e-9
                and point.multipliers.sum() > 1e3 * point.objective
            ):
                # At an optimum Σ α = ‖w‖². Without one, α grows along a common point of the hulls.
                check_hulls(problem, point.multipliers)
        return best or point


def _sample(problem: Problem, each: int) -> Indices:
    """Up to `each` evenly spaced rows of either class."""
    classes = (np.flatnonzero(problem.signs == sign) for sign in (-1, 1))
    return np.sort(np.concatenate([rows[:: -(-len(rows) // each)] for rows in classes]))
