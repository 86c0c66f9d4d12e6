"""Posteriors from plain sums, without logs, for the rows where an error bound allows it.

Many rows are summed in float32. With u = 2⁻²⁴, t = γ‖x − z‖², and s² = γ‖x‖² from the
centres' origin, rounding moves t, and so moves the term exp(−t) by that share, by at most:

- u(nt + 4s√t) for dense rows;
- un(2s² + 2s√t + t) for sparse ones, since √γ‖z‖ ≤ s + √t.

Here n counts the roundings: ten more than the entries of a centre.

Both are concave in t. The masses add up to at most one, so the mean of t over the terms of a sum S
is at most −log S, and the bound at that t holds for the whole sum.

A label must clear that bound. For probabilities, n roundings count as 2√n, as independent ones do.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows
from margrave_server.learn.kernels.exponential import SINGLE_ERROR
from margrave_server.learn.kernels.loops import GAUSSIAN, STRIP
from margrave_server.learn.kernels.points import Points
from margrave_server.learn.kernels.sums import Sums, block_sums, sums_by_block
from margrave_server.learn.kernels.tiling import Tiling
from margrave_server.learn.kernels.walks import Terms
from margrave_server.learn.parzen.class_sums import ClassMixtures

# The most that a probability can be off. In practice the error is far below its bound.
_TOLERANCE = 9e-5
# The tenth more covers second-order terms, up to a relative error of _FIRST_ORDER.
_UNIT = 1.1 * 2.0**-24
_FIRST_ORDER = 0.02
_SUMMING = SINGLE_ERROR + (STRIP + 2) * _UNIT
_UNDERFLOW = 2.0**-125
# Masses are scaled up by this, since subnormal products are slow.
_BOOST = 2.0**64


@dataclass(frozen=True, eq=False)
class PlainSums:
    """`tiling` has the centres' Gaussians, and `masses` (n, k) each centre's in its own class."""

    tiling: Tiling
    masses: csr_array

    @classmethod
    def of(cls, mixture: ClassMixtures, gamma: float) -> "PlainSums | None":
        """None where float32 has too little range, or a float64 product could round by more."""
        centres = mixture.tiling.double
        reach = gamma * float(centres.squared_norms.max()) * centres.most_entries
        if not (1e-20 < gamma < 1e20 and reach < 1e9):
            return None
        # The copy shares the layout and the centres, and only makes Gaussians of the distances.
        tiling = copy(mixture.tiling)
        tiling.formula = tiling.formula._replace(kind=GAUSSIAN, gamma=gamma)
        return cls(tiling, csr_array((mixture.weights, (tiling.everyone, mixture.labels))))

    def posteriors(self, rows: Rows, *, single: bool) -> Floats:
        """(n, k), with NaN for a row that must be worked out in logs."""
        if single:
            return sums_by_block(self.tiling, rows, self.masses.shape[1], self._within_bound)
        sums = self._double.exact(rows)
        ranked = np.sort(sums, axis=1)
        totals = ranked.cumsum(axis=1)[:, -1]
        proven = ranked[:, -1] - ranked[:, -2] > _TOLERANCE * totals + _UNDERFLOW
        return np.asarray(sums / np.where(proven, totals, np.nan)[:, None])

    @cached_property
    def _double(self) -> Sums:
        return Sums(self.tiling, self.masses, np.zeros(self.masses.shape[1]))

    @cached_property
    def _single(self) -> Terms:
        return Terms.of((self.masses * _BOOST).astype(np.float32))

    def _within_bound(self, queries: Points, asked: Indices) -> Floats:
        """(k, n), with NaN for a row that the error bound does not cover."""
        with np.errstate(all="ignore"):
            sums = block_sums(self.tiling, queries.in_single_precision(), asked, self._single)
            sums /= _BOOST
            ranked = np.sort(sums, axis=0)
            top, rest = parts = np.array([ranked[-1], ranked[:-1].sum(axis=0)])
            t, total = -np.log(parts + _UNDERFLOW), top + rest
            count = self.tiling.double.most_entries + 10
            proven, likely = (
                parts * self._relative_error(t, queries, roundings) + _UNDERFLOW
                for roundings in (count, 2 * count**0.5)
            )
            label_holds = proven.sum(axis=0) < np.minimum(top - ranked[-2], _FIRST_ORDER * total)
            close_enough = likely[0] * (rest / total) + likely[1] < _TOLERANCE * total
            return np.where(label_holds & close_enough, sums / total, np.nan)

    def _relative_error(self, t: Floats, queries: Points, roundings: float) -> Floats:
        s2 = self.tiling.formula.gamma * queries.squared_norms
        cross = 2 * np.sqrt(s2 * abs(t))
        units = roundings * (2 * s2 + cross + t) if queries.sparse else roundings * t + 2 * cross
        return np.asarray(_SUMMING + _UNIT * units)
