"""A proven bound on the error of a radial kernel's sum in float32.

For the RBF kernel, with u = 2⁻²⁴, t = γ‖x − z‖², and s² = γ‖x‖² from the layout's origin,
k = exp(−t) is off by:

- Direct, d columns. Rounding x and z moves √t by at most u(2s + √t), and the arithmetic by
  (d + 4)u√t / 2. As t e⁻ᵗ ≤ 1/e and 2√t e⁻ᵗ < 1, that is at most u((d + 6)/e + 1 + s²).
- Expanded into products and norms. A term of x·z goes through at most m additions: half the entries
  of a sparse centre, or the columns of a band and one for each band. So t moves by at most
  (m + 12)u(s² + γ‖z‖²), and k by no more than t does.

For the exponential and Laplacian kernels, t = γ‖x − z‖ and s = γ‖z‖ in their own norm. Then
γ(‖x‖ + ‖z‖) ≤ 2s + t, so the bound does not depend on x:

- Direct. Rounding x and z moves t by at most u(2s + t), and the arithmetic by (d + 5)ut. That moves
  k by at most u(2s + (d + 6)/e).
- Expanded. An L1 distance is off by at most (m + 12)u(‖x‖ + ‖z‖), so k by (m + 12)u(2s + 1/e). A
  squared L2 distance is kept only if it is above ν(‖x‖² + ‖z‖²), and its root then has at most
  1/(2√ν) times that error.

The exponential, the coefficient's rounding and the sum over one strip add a fixed amount, and the
strips are added in float64.
"""

from dataclasses import dataclass

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.kernels.exponential import SINGLE_ERROR
from margrave_server.learn.kernels.loops import (
    BAND,
    EXPONENTIAL,
    GAUSSIAN,
    LAPLACIAN,
    NEAR_UNDER_ROOT,
    STRIP,
)
from margrave_server.learn.kernels.tiling import Tiling

# The tenth more covers second-order terms, underflow, and the error of float64 itself.
_UNIT = 1.1 * 2.0**-24
_SUMMING = SINGLE_ERROR + (STRIP + 2) * _UNIT


@dataclass(frozen=True, eq=False)
class Rounding:
    """Centre j adds at most |c_j| (fixed_j + growth_j ‖x‖²) to the error of a sum at x."""

    fixed: Floats
    growth: Floats
    squared_norms: Floats

    @classmethod
    def of(cls, tiling: Tiling) -> "Rounding | None":
        """None where there is no bound, or squared distances would leave float32's range."""
        points, (kind, gamma, *_) = tiling.double, tiling.formula
        # What turns a squared norm into s², or the Laplacian kernel's L1 norm into s.
        scale = gamma * gamma if kind == EXPONENTIAL else gamma
        if kind not in (GAUSSIAN, EXPONENTIAL, LAPLACIAN) or not 1e-20 < scale < 1e20:
            return None
        if not scale * float(points.squared_norms.max(initial=0)) < 1e12:
            return None
        entries, reach = np.diff(points.starts), scale * points.squared_norms
        banded = np.minimum(entries, BAND) + entries / BAND
        roundings = 13 + (entries / 2 if points.sparse else banded)
        expanded = points.sparse or tiling.formula.expanded
        if kind == GAUSSIAN and expanded:
            units, growth = roundings * reach, gamma * roundings
        elif kind == GAUSSIAN:
            units, growth = (entries + 6) / np.e + 1, np.full(len(entries), gamma)
        else:
            s = reach if kind == LAPLACIAN else np.sqrt(reach)
            units, growth = 2 * s + (entries + 6) / np.e, np.zeros(len(entries))
            if expanded:
                root = 1 if kind == LAPLACIAN else 0.5 / NEAR_UNDER_ROOT**0.5
                units = root * roundings * (2 * s + 1 / np.e)
        return cls(_SUMMING + _UNIT * units, _UNIT * growth, points.squared_norms)

    def among_centres(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """The bound for K[rows, columns] @ weights, where both are positions in the centres."""
        sizes = np.abs(weights)
        growth = sizes @ self.growth[columns]
        return np.asarray(sizes @ self.fixed[columns] + growth * self.squared_norms[rows])
