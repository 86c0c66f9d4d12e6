"""cvxopt's interior-point method on the primal problem, with a KKT system of the plane's size."""

from collections.abc import Callable
from typing import Any

import numpy as np

from margrave_server.learn.arrays import Floats, as_dense
from margrave_server.learn.max_margin.linear_solver.directions import solve_definite
from margrave_server.learn.max_margin.linear_solver.problem import (
    PlaneProblem,
    Point,
    assess,
    origin,
)
from margrave_server.learn.work import checkpoint

_OPTIONS = {"show_progress": False, "abstol": 0.0, "reltol": 1e-8, "feastol": 1e-7, "maxiters": 60}


def interior_point(problem: PlaneProblem) -> Point:
    """A point near the optimum, or the origin if the method breaks down.

    cvxopt's own verdict is not used: on badly scaled rows it can be wrong either way.
    """
    from cvxopt import matrix, solvers

    program = _Program(problem)
    count, width = len(problem), problem.width
    costs = np.concatenate([np.zeros(width), problem.bounds[: program.soft] / program.unit])
    limits = np.concatenate([np.full(count, -1.0), np.zeros(program.soft)])
    try:
        answer = solvers.coneqp(
            program.quadratic,
            matrix(costs),
            program.constraints,
            matrix(limits),
            kktsolver=program.factor,
            options=_OPTIONS,
        )
    except (ArithmeticError, ValueError):
        return origin(problem)
    plane, multipliers = _view(answer["x"])[:width], _view(answer["z"])[:count]
    multipliers = np.minimum(multipliers * program.unit, problem.bounds)
    point = assess(problem, plane / program.sizes, multipliers)
    return point if np.isfinite(point.gap) else origin(problem)


class _Program:
    """Minimise ½ zᵀP z + bounds · ξ where B z + ξ ≥ 1 and ξ ≥ 0. A hard margin has no ξ.

    B holds the signed rows, each column scaled to size 1. The methods are cvxopt's callbacks.
    """

    def __init__(self, problem: PlaneProblem) -> None:
        rows = as_dense(problem.rows)
        self.sizes = np.maximum(abs(rows).max(axis=0), 1e-30)
        self.sizes[~rows.any(axis=0)] = 1.0
        self.soft = 0 if problem.hard else len(problem)
        self.unit = 1.0 if problem.hard else float(np.median(problem.bounds))
        self._signed = rows / self.sizes * problem.signs[:, None]
        self._ridge = np.append(self.sizes[:-1] ** -2 / self.unit, 0.0)

    def quadratic(self, x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0) -> None:
        width, out = len(self._ridge), _view(y)
        out *= beta
        out[:width] += alpha * self._ridge * _view(x)[:width]

    def constraints(
        self, x: Any, y: Any, alpha: float = 1.0, beta: float = 0.0, trans: str = "N"
    ) -> None:
        product = self._times(_view(x)) if trans == "N" else self._transposed_times(_view(x))
        out = _view(y)
        out[:] = alpha * product + beta * out

    def factor(self, scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        """Eliminating ξ leaves P + Bᵀ D B, for a diagonal D."""
        checkpoint()
        signed, soft = self._signed, self.soft
        count, width = signed.shape
        inverse = _view(scaling["di"]).copy()
        stiffness = inverse**2
        joint = stiffness[:soft] + stiffness[count:]
        share = stiffness[:soft] / joint
        weighted = signed * np.sqrt(share * stiffness[count:] if soft else stiffness)[:, None]
        system = weighted.T @ weighted

        def solve(x: Any, _: Any, z: Any) -> None:
            step, dual = _view(x), _view(z)
            side = step + self._transposed_times(stiffness * dual)
            reduced = side[:width] - (share * side[width:]) @ signed[:soft]
            step[:width] = solve_definite(system, self._ridge, reduced)
            step[width:] = side[width:] / joint - share * (signed[:soft] @ step[:width])
            dual[:] = inverse * (self._times(step) - dual)

        return solve

    def _times(self, x: Floats) -> Floats:
        plane, excess = x[: len(self._ridge)], x[len(self._ridge) :]
        margins = self._signed @ plane
        margins[: self.soft] += excess
        return -np.concatenate([margins, excess])

    def _transposed_times(self, z: Floats) -> Floats:
        count = len(self._signed)
        return -np.concatenate([z[:count] @ self._signed, z[: self.soft] + z[count:]])


def _view(column: Any) -> Floats:
    return np.asarray(column)[:, 0]
