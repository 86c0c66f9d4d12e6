"""Posteriors from plain float32 kernel sums, for the rows where a bound shows that they will do.

With u = 2⁻²⁴, t = γ‖x − z‖², and s² = γ‖x‖² from the layout's origin, rounding moves t, and so
moves the term exp(−t) by that share, by at most:

- u((n + 8)t + 4s√t) for dense rows of n columns;
- u(n + 10)(3s² + 2t) for sparse rows of up to n entries, since γ‖z‖² ≤ 2s² + 2t.

Both are concave in t. The masses add up to at most one, so the mean of t over the terms of a sum S
is at most −log S, and the bound at that t holds for the whole sum.

A label must clear that bound. For probabilities, n roundings count as 3√n, as independent ones do.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.kernels.exponential import SINGLE_ERROR
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.loops import STRIP
from margrave_server.learn.kernels.points import Points
from margrave_server.learn.kernels.sums import Terms, block_sums, sums_by_block
from margrave_server.learn.kernels.tiling import Tiling
from margrave_server.learn.parzen.class_sums import Mixture

# The most that a probability can be off. In practice the error is far below its bound.
_TOLERANCE = 9e-5
# The tenth more covers second-order terms, up to a relative error of _FIRST_ORDER.
_UNIT = 1.1 * 2.0**-24
_FIRST_ORDER = 0.02
_SUMMING = SINGLE_ERROR + (STRIP + 2) * _UNIT
_UNDERFLOW = 2.0**-125
# Masses are scaled up by this, since subnormal products are slow.
_BOOST = 2.0**64


class Shortcut:
    def __init__(self, mixture: Mixture, gamma: float) -> None:
        self._gamma, self._classes = gamma, mixture.class_count
        self._tiling = Tiling(Kernel("rbf", gamma), mixture.centres)
        cells = (np.arange(len(mixture.labels)), mixture.labels)
        self._terms = Terms.of(csc_array(((mixture.weights * _BOOST).astype(np.float32), cells)))

    @classmethod
    def of(cls, mixture: Mixture, gamma: float) -> "Shortcut | None":
        """None where squared distances would leave float32's range."""
        reach = gamma * float(mixture.tiling.double.squared_norms.max())
        return cls(mixture, gamma) if 1e-20 < gamma < 1e20 and reach < 1e12 else None

    def posteriors(self, rows: Rows) -> tuple[Floats, NDArray[np.bool_]]:
        """(n, k), and (n,) whether a row's label or probabilities need float64 instead."""
        posteriors = sums_by_block(self._tiling, rows, self._classes, self._vouched)
        return posteriors, np.isnan(posteriors[:, 0])

    def _vouched(self, queries: Points, asked: Indices) -> Floats:
        """(k, n), with NaN for a row in doubt."""
        sums = block_sums(self._tiling, queries.in_single_precision(), asked, self._terms) / _BOOST
        ranked = np.sort(sums, axis=0)
        top, rest = parts = np.array([ranked[-1], ranked[:-1].sum(axis=0)])
        entries, total = self._tiling.double.most_entries, top + rest
        with np.errstate(all="ignore"):
            t = -np.log(parts + _UNDERFLOW)
            proven, likely = (
                parts * self._relative_error(t, queries, roundings) + _UNDERFLOW
                for roundings in (entries, min(entries, 3 * entries**0.5))
            )
            sure = (proven.sum(axis=0) < np.minimum(top - ranked[-2], _FIRST_ORDER * total)) & (
                likely[0] * (rest / total) + likely[1] < _TOLERANCE * total
            )
            return np.where(sure, sums / total, np.nan)

    def _relative_error(self, t: Floats, queries: Points, roundings: float) -> Floats:
        s2 = self._gamma * queries.squared_norms
        if queries.sparse:
            return np.asarray(_SUMMING + _UNIT * (roundings + 10) * (3 * s2 + 2 * t))
        return np.asarray(_SUMMING + _UNIT * ((roundings + 8) * t + 4 * np.sqrt(s2 * abs(t))))
