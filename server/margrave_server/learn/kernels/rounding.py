"""A proven bound on the error of a Gaussian kernel sum in float32.

With u = 2⁻²⁴, t = γ‖x − z‖², and s² = γ‖x‖² from the layout's origin, k = exp(−t) is off by:

- Dense, d columns. Rounding x and z moves √t by at most u(2s + √t), and the arithmetic by
  (d + 4)u√t / 2. As t e⁻ᵗ ≤ 1/e and 2√t e⁻ᵗ < 1, that is at most u((d + 6)/e + 1 + s²).
- Sparse. A term of x·z goes through at most m additions: half the entries of a band, and one for
  each band. So t moves by at most (m + 12)u(s² + γ‖z‖²), and k by no more than t does.

The exponential, the coefficient's rounding and the sum over one strip add a fixed amount, and the
strips are added in float64.
"""

from dataclasses import dataclass

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.kernels.exponential import SINGLE_ERROR
from margrave_server.learn.kernels.loops import GAUSSIAN, STRIP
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
        points, gamma = tiling.double, tiling.formula.gamma
        if tiling.formula.kind != GAUSSIAN or not 1e-20 < gamma < 1e20:
            return None
        if not gamma * points.squared_norms.max(initial=0) < 1e12:
            return None
        entries = np.diff(points.starts)
        if points.sparse:
            additions = np.minimum(entries, points.band) / 2 + points.width / points.band + 1
            growth = _UNIT * gamma * (additions + 12)
            fixed = _SUMMING + growth * points.squared_norms
        else:
            growth = np.full(len(entries), _UNIT * gamma)
            fixed = _SUMMING + _UNIT * ((entries + 6) / np.e + 1)
        return cls(fixed, growth, points.squared_norms)

    def among_centres(self, rows: Indices, columns: Indices, weights: Floats) -> Floats:
        """The bound for K[rows, columns] @ weights, where both are positions in the centres."""
        sizes = np.abs(weights)
        growth = sizes @ self.growth[columns]
        return np.asarray(sizes @ self.fixed[columns] + growth * self.squared_norms[rows])
