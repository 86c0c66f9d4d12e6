"""The augmented Lagrangian method, with semismooth Newton steps on the rows near the margin.

A round minimises over the plane the function whose gradient is (w, 0) − Σ α⁺ y x, where
α⁺ = clip(α + ρ s, 0, bound), and then takes α⁺ for α. That function is the objective with the
hinge's corner rounded. It is piecewise quadratic, so Newton's method ends, and only the rows in
the corner (the free ones) enter its Hessian. A rising penalty ρ sharpens the corner.
"""

import numpy as np

from margrave_server.learn.arrays import Indices
from margrave_server.learn.max_margin.linear_solver.directions import Directions
from margrave_server.learn.max_margin.linear_solver.hessian import empty_hessian
from margrave_server.learn.max_margin.linear_solver.problem import PlaneProblem, Point, assess
from margrave_server.learn.max_margin.linear_solver.steps import take_steps
from margrave_server.learn.work import checkpoint

# A round usually takes under ten steps. After this many rounds that ran out, Newton has stalled.
_MOST_STEPS = 100
_MOST_UNFINISHED = 12
# A larger or faster-growing penalty takes fewer rounds, but each needs many more steps.
_FIRST_PENALTY = 30.0
_GROWTH = 5.0
# A step on this many rows costs less than the Python around it.
_LEAST_NEAR = 200
# A Cholesky factor of this size takes a tenth of a second. Past it, conjugate gradients take over.
_LARGEST_FACTOR = 2500
# Solving by rows loses a factor of ρ‖x‖² in precision.
_STIFFEST_BY_ROWS = 1e11
# Multiply-adds between checkpoints.
_WORK_PER_CALL = 2**28


class Newton:
    """Ever better points for one problem. A given `penalty` says that `point` is a fair guess."""

    def __init__(self, problem: PlaneProblem, point: Point, penalty: float | None = None) -> None:
        self._problem, self._point = problem, point
        corner = min(max(point.violation, 1e-3), 1.0)
        self.penalty = penalty or min(_FIRST_PENALTY, 0.9 * float(problem.bounds.mean()) / corner)
        self._least_near = len(problem) // 3 if penalty else 0
        self._unfinished = 0
        self._directions = Directions(problem)
        self._hessian = empty_hessian(problem.width if problem.width <= _LARGEST_FACTOR else 0)

    @property
    def stalled(self) -> bool:
        return self._unfinished >= _MOST_UNFINISHED

    def improve(self) -> Point:
        """One round. The penalty rises only after a round that finished on the right rows."""
        near = self._near_rows()
        point, steps = self._minimise(near)
        # Did a row that was left out come to violate more than the near ones do?
        if len(near) < len(self._problem) and point.violation > -2 * point.clearances[near].min():
            if point.objective > 1.2 * self._point.objective:
                # The rows left out were holding the plane in place.
                self._least_near = 3 * len(near)
                return self._point
            self._least_near = 3 * len(near) // 2
        elif steps == _MOST_STEPS:
            self._least_near = len(near)
            self._unfinished += 1
        else:
            self._least_near = len(near) // 8
            raised = self.penalty * (_GROWTH if steps > 3 else _GROWTH**2)
            # Rounding in a slack, times ρ, must stay small beside the multipliers.
            self.penalty = min(raised, 1e14 * float(point.multipliers.max()) or raised)
        self._point = point
        return point

    def _near_rows(self) -> Indices:
        clearances = self._point.clearances
        count = max(3 * int(np.count_nonzero(clearances <= 0)), self._least_near, _LEAST_NEAR)
        if 1.5 * count > len(clearances):
            return np.arange(len(clearances))
        return np.flatnonzero(clearances <= np.partition(clearances, count)[count])

    def _minimise(self, near: Indices) -> tuple[Point, int]:
        """Minimise with only the `near` rows' multipliers moving, and count the steps."""
        problem, point, penalty = self._problem, self._point, self.penalty
        width = problem.width
        start_multipliers = point.multipliers[near]
        plane, gradient, direction = point.plane.copy(), point.residual.copy(), np.zeros(width)
        moved = start_multipliers.copy()
        free, summed = np.zeros((2, len(near)), np.bool_)
        state = (
            problem.signs[near],
            problem.bounds[near],
            start_multipliers,
            start_multipliers + penalty * point.slacks[near],
            moved,
            np.empty(len(near)),
        )
        # Directions come by rows below one count of free rows, by columns from another, and from
        # iteration in between.
        by_rows = 0
        if problem.wide and penalty * problem.norms.max() < _STIFFEST_BY_ROWS:
            by_rows = min(int(0.7 * width), _LARGEST_FACTOR)
        by_columns = by_rows if width <= _LARGEST_FACTOR else len(near) + 1
        batch = _WORK_PER_CALL // (width * (len(near) + width**2 // 30)) + 1
        steps = 0
        while steps < _MOST_STEPS:
            checkpoint()
            taken, done = take_steps(
                problem.packed, near, state, free, summed, self._hessian, plane, gradient,
                direction, penalty, by_columns, min(batch, _MOST_STEPS - steps),
            )  # fmt: skip
            steps += taken
            if done:
                break
            chosen = near[free]
            if len(chosen) < by_rows:
                direction = self._directions.by_rows(chosen, penalty, gradient)
            elif len(chosen) < by_columns:
                direction = self._directions.iteratively(chosen, penalty, gradient)
        multipliers = point.multipliers.copy()
        multipliers[near] = moved
        return assess(problem, plane, multipliers), steps
