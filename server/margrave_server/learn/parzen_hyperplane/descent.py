"""The plane of least Parzen error for two classes, at one σ.

The error is E = Σ v_j Φ(−t_j), where t_j = y_j (w·x_j + b) / (σ‖w‖) and the weights v sum to 1.
Its log is minimised, since E itself underflows on separable rows. It is not convex, so the answer
is the local minimum that a soft-margin plane leads to.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.optimize import minimize
from scipy.special import log_ndtr

from margrave_server.learn.arrays import Floats, Rows
from margrave_server.learn.max_margin.linear_solver.binary import BinarySolver
from margrave_server.learn.max_margin.linear_solver.coordinate import descend
from margrave_server.learn.max_margin.linear_solver.problem import Problem
from margrave_server.learn.work import checkpoint

# The start's Σ C σ². As σ falls below the margin, it becomes the max-margin plane.
_START_PRICE = 1000.0
_START_TOL = 1e-5
_ROUGH_ROUNDS = 8
# Below this share of the margin, a smaller σ turns the plane by less than rounding does.
_SHARPEST = 1e-5
_MOST_RESTARTS = 200
_STEPS_PER_RUN = 25
_WIDEST_FACTOR = 400
# A row whose t² is this far above the least adds under e⁻³⁵ of that row's error.
_NEGLIGIBLE = 70.0


@dataclass(frozen=True, eq=False)
class Descent:
    """A plane with ‖w‖ = 1. `slope` is the gradient of log E, measured against its curvature."""

    plane: Floats
    log_error: float
    slope: float
    steps: int
    converged: bool


class ParzenError:
    """log E as a function of the plane z = (w, b), on the rows of a `Frame`."""

    def __init__(self, rows: Rows, signs: Floats, weights: Floats, sigma: float) -> None:
        self._rows, self._signs, self._shares = rows, signs, weights / weights.sum()
        self._transposed = rows.T
        self._log_shares = np.log(self._shares)
        self._reach = math.sqrt(_NEGLIGIBLE + 2 * np.ptp(self._log_shares))
        # Beside rows of size 1, float64 cannot tell a σ outside this range from its ends.
        self._sigma = min(max(sigma, 1e-15), 1e8)

    def minimise(self, tolerance: float) -> Descent:
        """L-BFGS, restarted in fresh coordinates until a run gains no more than `tolerance`²."""
        starts = self._starts()
        margin = max((self._signs * (self._rows @ start)).min() for start in starts)
        self._sigma = max(self._sigma, _SHARPEST * margin)
        plane, steps = min(starts, key=lambda start: self._evaluate(start)[0]), 0
        for _ in range(_MOST_RESTARTS):
            found = self._run(plane, tolerance)
            plane, steps = found.plane, steps + found.steps
            if found.converged or not math.isfinite(found.log_error):
                break
        return replace(found, steps=steps)

    def _run(self, start: Floats, tolerance: float) -> Descent:
        before, _, curvatures = self._evaluate(start)
        stretch, stretch_transposed = self._whitening(curvatures)

        def error_at(move: Floats) -> tuple[float, Floats]:
            checkpoint()
            value, gradient, _ = self._evaluate(start + stretch(move))
            return value, stretch_transposed(gradient)

        options = {"maxiter": _STEPS_PER_RUN, "gtol": tolerance / math.sqrt(len(start)), "ftol": 0}
        run = minimize(error_at, np.zeros_like(start), jac=True, method="L-BFGS-B", options=options)
        slope = float(np.linalg.norm(run.jac))
        settled = slope <= tolerance or before - run.fun <= tolerance**2 + 1e-12 * abs(before)
        return Descent(_unit(start + stretch(run.x)), float(run.fun), slope, run.nit, bool(settled))

    def _starts(self) -> list[Floats]:
        """The plane midway between the classes' means, and the soft-margin plane."""
        first, second = class_means(self._rows, self._signs, self._shares)
        midway = second - first
        if not midway[:-1].any():
            midway[0] = 1.0
        midway[-1] -= midway @ (first + second) / (2 * first[-1])
        starts = midway, self._soft_margin_plane()
        return [_unit(start) for start in starts if 0 < start[:-1] @ start[:-1] < np.inf]

    def _soft_margin_plane(self) -> Floats:
        """With many rows and columns a rough one will do, unless the rows prove separable."""
        problem = Problem(self._rows, self._signs, self._shares * (_START_PRICE / self._sigma**2))
        if min(len(problem), problem.width) > _WIDEST_FACTOR:
            rough, _ = descend(problem, _START_TOL, _ROUGH_ROUNDS)
            if rough.slacks.max() >= 1 or rough.meets(_START_TOL):
                return rough.plane
        return BinarySolver(_START_TOL).solve(problem).plane

    def _evaluate(self, plane: Floats) -> tuple[float, Floats, Floats]:
        """log E, its gradient, and q_j max(|t_j|, 1) for each row, where q = −∂ log E / ∂t."""
        norm = math.sqrt(plane[:-1] @ plane[:-1])
        heights = self._signs * (self._rows @ plane) / (self._sigma * norm)
        near = np.flatnonzero(heights <= np.hypot(max(heights.min(), 0), self._reach))
        heights, log_shares = heights[near], self._log_shares[near]
        logs = log_shares + log_ndtr(-heights)
        top = logs.max(initial=-np.inf)
        value = top + np.log(np.exp(logs - top).sum())
        pulls, curvatures = np.zeros((2, len(self._signs)))
        own = np.exp(log_shares - heights**2 / 2 - value) / math.sqrt(2 * math.pi)
        pulls[near], curvatures[near] = own, own * np.maximum(abs(heights), 1)
        gradient = self._transposed @ (pulls * self._signs) / (-self._sigma * norm)
        gradient[:-1] += (own @ heights) / norm**2 * plane[:-1]
        return float(value), gradient, curvatures

    def _whitening(self, curvatures: Floats) -> tuple[Callable[[Floats], Floats], ...]:
        """S and Sᵀ, where S Sᵀ inverts a model of the Hessian, or for wide rows its diagonal."""
        near = np.flatnonzero(curvatures > 1e-6 * curvatures.max())
        rows = self._rows[near] * (np.sqrt(curvatures[near]) / self._sigma)[:, None]
        diagonal = (rows * rows).sum(axis=0) + 1e-30
        # Turning w costs about Σ q t, whatever the rows.
        diagonal[:-1] += curvatures.sum()
        if len(diagonal) > _WIDEST_FACTOR:
            scales = np.maximum(diagonal, np.quantile(diagonal, 0.99)) ** -0.5
            return scales.__mul__, scales.__mul__
        model = rows.T @ rows
        model = model if isinstance(model, np.ndarray) else model.toarray()
        np.fill_diagonal(model, diagonal * (1 + 1e-10))
        inverse = dtrtri(cholesky(model, check_finite=False))[0]
        return inverse.dot, inverse.T.dot


def class_means(rows: Rows, signs: Floats, weights: Floats) -> Floats:
    """(2, d) the mean of the negative rows, and of the positive ones."""
    own = weights * (signs == np.array([[-1], [1]]))
    return np.asarray((own / own.sum(axis=1, keepdims=True)) @ rows)


def _unit(plane: Floats) -> Floats:
    return plane / math.sqrt(plane[:-1] @ plane[:-1])
