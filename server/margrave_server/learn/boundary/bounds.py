"""Proven upper bounds on a mixture's largest absolute value.

Let φ be the unit feature map with φ(a)·φ(b) = exp(−‖a − b‖² / 4σ²). A Gaussian of the mixture is
(φ(z)·φ(p_j))², so f(z) = φ(z)ᵀ T φ(z) with T = Σ_j weight_j φ(p_j) φ(p_j)ᵀ, and |f| is at most the
spectral radius of T. That is never more than the mixture's mass or its RKHS norm.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammainc

from margrave_server.learn.arrays import Floats
from margrave_server.learn.boundary.mixture import Mixture
from margrave_server.learn.boundary.projections import EPSILON, pieces

_MOST_FOR_EIGENVALUES, _MOST_FOR_NORM = 192, 4096
# The share by which a bound may be left looser than it could be.
_SPARE = 0.01


@dataclass(frozen=True, eq=False)
class Crowding:
    """Gershgorin's bound on T, for each sign and each block of rows in order of weight.

    Attributes:
        sums: (n,) Σ_j |weight_j| φ(p_i)·φ(p_j) over the block of row i. A high peak of the block
            implies a sum that is as high, so these also tell where to search.
        bound: The larger of the two signs' totals of their blocks' largest sums.
    """

    sums: Floats
    bound: float

    @classmethod
    def of(cls, mixture: Mixture, block_size: int) -> "Crowding":
        """The mixture's rows are in falling order of absolute weight."""
        heights = abs(mixture.weights)
        sums, totals = heights.copy(), []
        for side in (mixture.weights > 0, mixture.weights < 0):
            rows, total = np.flatnonzero(side), 0.0
            for part in pieces(len(rows), block_size):
                if (rest := heights[rows[part.start :]].sum()) <= _SPARE * total:
                    total += rest
                    break
                block = rows[part]
                sums[block] = mixture.projections.gaussian_sums(
                    block, block, heights[block], math.sqrt(2) * mixture.sigma
                )
                total += sums[block].max()
            totals.append(total)
        return cls(sums, max(totals))


def upper_bound(mixture: Mixture, crowding: Crowding, found: float) -> float:
    """The least of the bounds, each widened by the most that rounding can have taken from it."""
    error = mixture.projections.rounding / mixture.sigma**2 + 8 * EPSILON
    bound = mixture.mass
    if error < 1:
        bound = min(bound, crowding.bound * math.exp(error))
        for method, most in (
            (_spectral_radius, _MOST_FOR_EIGENVALUES),
            (_norm, _MOST_FOR_NORM),
            (_norm_by_moments, len(mixture)),
        ):
            # A method is tried on the heaviest rows, if it can gain anything.
            rest = abs(mixture.weights[most:]).sum()
            if max(rest, found * (1 + _SPARE)) < bound:
                head = mixture if most >= len(mixture) else mixture.take(np.arange(most))
                bound = min(bound, method(head, error) + rest)
    return bound + 4 * (len(mixture) + 8) * EPSILON * mixture.mass


def _spectral_radius(mixture: Mixture, error: float) -> float:
    """With the Gram matrix LLᵀ, T has the eigenvalues of LᵀWL."""
    rows = np.arange(len(mixture))
    gram = np.exp(mixture.projections.squared_distances(rows, rows) / (-4 * mixture.sigma**2))
    # The radius grows with the Gram matrix, so a ridge as large as its error keeps this a bound.
    factor = np.linalg.cholesky(gram + len(rows) * error * np.eye(len(rows)))
    return float(abs(np.linalg.eigvalsh(factor.T * mixture.weights @ factor)).max())


def _norm(mixture: Mixture, error: float) -> float:
    """The RKHS norm, whose square is Σ_j weight_j f(p_j)."""
    rows, weights = np.arange(len(mixture)), mixture.weights
    square = weights @ mixture.projections.gaussian_sums(rows, rows, weights, mixture.sigma)
    return math.sqrt(abs(square) + (error + len(rows) * EPSILON) * abs(weights).sum() ** 2)


def _norm_by_moments(mixture: Mixture, error: float) -> float:
    """A bound on the RKHS norm in linear time, by a Taylor series. It is tight at large σ.

    With q_j = (p_j − centre) / σ, the series' orders are orthogonal, and order k holds the Poisson
    probability of k at the mean ‖q_j‖² of a Gaussian's squared norm. Orders 0 and 1 are summed
    with their signs, and the rest by the triangle inequality.
    """
    space, sigma, heights = mixture.projections, mixture.sigma, abs(mixture.weights)
    centre = space.combine(heights[None] / heights.sum())
    squares = space.norms - 2 * space.inner(centre)[0] + space.dot(centre, centre)
    squares = np.maximum(squares, 0) / sigma**2
    damped = mixture.weights * np.exp(-squares / 2)
    first = space.lengths((space.combine(damped[None]) - damped.sum() * centre) / sigma)[0]
    rest = heights @ np.sqrt(gammainc(2, squares))
    return math.hypot(damped.sum(), first, rest) + math.sqrt(error) * float(heights.sum())
