"""The plane of least Parzen error for two classes.

The error is not convex, so the answer is the local minimum that a soft-margin plane leads to.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.sparse import diags_array

from margrave_server.learn.arrays import Floats, Rows, as_dense
from margrave_server.learn.max_margin.linear_solver.binary import BinarySolver
from margrave_server.learn.max_margin.linear_solver.coordinate import descend
from margrave_server.learn.max_margin.linear_solver.packed import pack
from margrave_server.learn.max_margin.linear_solver.problem import PlaneProblem
from margrave_server.learn.parzen_hyperplane.error import Objective, log_error
from margrave_server.learn.parzen_hyperplane.steps import take_steps
from margrave_server.learn.work import checkpoint

# The start's Σ C σ². As σ falls below the margin, it becomes the max-margin plane.
_START_C = 1000.0
# A start need not be exact. On noisy text, a few rounds of coordinate descent in its place make the
# whole fit six times as fast.
_START_TOL = 1e-5
_ROUGH_ROUNDS = 8
# Below this share of the margin, a smaller σ turns the plane by less than rounding does.
_SHARPEST = 1e-5
# A safeguard: a few runs are usual.
_MOST_RESTARTS = 200
# Past this many columns, the Hessian costs more to form than a run of steps does.
_WIDEST_FACTOR = 400
# A row whose t² is this far above the least adds under e⁻³⁵ of that row's error.
_NEGLIGIBLE = 70.0


@dataclass(frozen=True, eq=False)
class LocalMinimum:
    """A plane with ‖w‖ = 1. `slope` is the gradient of log E, measured against its curvature."""

    plane: Floats
    log_error: float
    slope: float
    steps: int
    converged: bool


class ParzenError:
    """The error E of planes z = (w, b), on the rows of a `Frame`."""

    def __init__(self, rows: Rows, signs: Floats, weights: Floats) -> None:
        self._rows, self._packed = rows, pack(rows)
        self._signs, self._shares = signs.view(), weights / weights.sum()
        self._signs.flags.writeable = self._shares.flags.writeable = False
        self._reach = math.sqrt(_NEGLIGIBLE + 2 * np.ptp(np.log(self._shares)))

    def minimise(self, sigma: float, tolerance: float) -> LocalMinimum:
        """L-BFGS, restarted with a fresh Hessian until a run gains no more than `tolerance`²."""
        (objective, plane), steps = self._begin(sigma, self._starts(sigma)), 0
        for _ in range(_MOST_RESTARTS):
            found = self._run(objective, plane, tolerance)
            plane, steps = found.plane, steps + found.steps
            if found.converged or not math.isfinite(found.log_error):
                break
        return replace(found, steps=steps)

    def survey(self, sigmas: Floats, usual: float, tolerance: float) -> list[Floats]:
        """A plane for each σ, close enough to compare them: one run, from the starts of `usual`."""
        starts = self._starts(usual)
        return [self._run(*self._begin(sigma, starts), tolerance).plane for sigma in sigmas]

    def _begin(self, sigma: float, starts: list[Floats]) -> tuple[Objective, Floats]:
        margin = max((self._signs * (self._rows @ start)).min() for start in starts)
        sigma = float(max(_resolvable(sigma), _SHARPEST * margin))
        objective = Objective(self._packed, self._signs, self._shares, sigma, self._reach)
        return objective, min(starts, key=lambda start: _evaluate(objective, start)[0])

    def _run(self, objective: Objective, start: Floats, tolerance: float) -> LocalMinimum:
        checkpoint()
        before, gradient, curvatures = _evaluate(objective, plane := start.copy())
        preconditioner = pack(self._inverse_hessian(curvatures, objective.sigma))
        value, slope, steps = take_steps(
            objective, preconditioner, plane, gradient, curvatures, before, tolerance
        )
        settled = slope <= tolerance or before - value <= tolerance**2 + 1e-12 * abs(before)
        return LocalMinimum(_unit(plane), value, slope, steps, settled)

    def _starts(self, sigma: float) -> list[Floats]:
        """The plane midway between the classes' means, and the soft-margin plane."""
        first, second = class_means(self._rows, self._signs, self._shares)
        midway = second - first
        if not midway[:-1].any():
            midway[0] = 1.0
        midway[-1] -= midway @ (first + second) / (2 * first[-1])
        starts = midway, self._soft_margin_plane(_START_C / _resolvable(sigma) ** 2)
        return [_unit(start) for start in starts if 0 < start[:-1] @ start[:-1] < np.inf]

    def _soft_margin_plane(self, C: float) -> Floats:
        """With many rows and columns a rough one will do, unless the rows prove separable."""
        problem = PlaneProblem(self._rows, self._signs, self._shares * C)
        if min(len(problem), problem.width) > _WIDEST_FACTOR:
            rough, _ = descend(problem, _START_TOL, _ROUGH_ROUNDS)
            if rough.slacks.max() >= 1 or rough.meets(_START_TOL):
                return rough.plane
        return BinarySolver(_START_TOL).solve(problem).plane

    def _inverse_hessian(self, curvatures: Floats, sigma: float) -> Rows:
        """Of a positive model of the Hessian, or for wide rows of its diagonal."""
        near = np.flatnonzero(curvatures > 1e-6 * curvatures.max())
        rows = self._rows[near] * (np.sqrt(curvatures[near]) / sigma)[:, None]
        diagonal = (rows * rows).sum(axis=0) + 1e-30
        # Turning w costs about Σ q t, whatever the rows.
        diagonal[:-1] += curvatures.sum()
        if len(diagonal) > _WIDEST_FACTOR:
            return diags_array(1 / np.maximum(diagonal, np.quantile(diagonal, 0.99)), format="csr")
        model = as_dense(rows.T @ rows)
        np.fill_diagonal(model, diagonal * (1 + 1e-10))
        root = dtrtri(dpotrf(model)[0])[0]
        return root @ root.T


def class_means(rows: Rows, signs: Floats, weights: Floats) -> Floats:
    """(2, d) the mean of the negative rows, and of the positive ones."""
    own = weights * (signs == np.array([[-1], [1]]))
    return np.asarray((own / own.sum(axis=1, keepdims=True)) @ rows)


def _evaluate(objective: Objective, plane: Floats) -> tuple[float, Floats, Floats]:
    gradient, curvatures = np.empty(len(plane)), np.empty(len(objective.signs))
    return log_error(objective, plane, gradient, curvatures), gradient, curvatures


def _resolvable(sigma: float) -> float:
    """Beside rows of size 1, float64 cannot tell a σ outside this range from its ends."""
    return min(max(sigma, 1e-15), 1e8)


def _unit(plane: Floats) -> Floats:
    return plane / math.sqrt(plane[:-1] @ plane[:-1])
