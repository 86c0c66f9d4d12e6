"""The decision functions of all class pairs, as sums over one shared set of support vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from margrave.errors import InvalidInput
from margrave_server.learn.arrays import Floats, Indices, Rows, require_array
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.lanes import lane_count
from margrave_server.learn.kernels.points import Points
from margrave_server.learn.kernels.rounding import Rounding
from margrave_server.learn.kernels.sums import Terms, block_sums, sums_by_block
from margrave_server.learn.kernels.tiling import Tiling
from margrave_server.learn.max_margin.solution import PairSolution

# Decisions have a scale of 1, so the pairs' error bounds add up to about the share of rows that
# must be done again. Past this, float32 saves nothing.
_MOST_DOUBT = 0.5


class _Shortcut(NamedTuple):
    """The sums in float32. A pair's error is at most fixed + growth ‖x‖²."""

    terms: Terms
    fixed: Floats
    growth: Floats


@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """f_p(x) = Σ_s coefficients[s, p] k(x, centres[s]) + biases[p], for each class pair p."""

    kernel: Kernel
    centres: Rows
    coefficients: csr_array
    biases: Floats

    def __post_init__(self) -> None:
        require_array("centres", self.centres, np.float64, None, None)
        require_array("biases", self.biases, np.float64, None)
        shape = self.centres.shape[0], len(self.biases)
        if not isinstance(self.coefficients, csr_array):
            raise ValueError("coefficients is not sparse")
        require_array("coefficients", self.coefficients, np.float64, *shape)

    @classmethod
    def of(
        cls, kernel: Kernel, examples: Examples, solutions: Sequence[PairSolution]
    ) -> "KernelExpansion":
        """With two classes, the centres are in the order of the solution's support."""
        members = np.concatenate([solution.support for solution in solutions])
        support = np.flatnonzero(np.bincount(members))
        if len(solutions) > 1:
            # A strip of centres from one class adds to only that class's pairs.
            support = support[np.argsort(examples.labels[support], kind="stable")]
        count = len(support)
        places = np.empty(len(examples), np.int64)
        places[support] = np.arange(count)
        pairs = np.repeat(np.arange(len(solutions)), [len(one.support) for one in solutions])
        values = np.concatenate([solution.dual_coef for solution in solutions])
        coefficients = csr_array((values, (places[members], pairs)), (count, len(solutions)))
        if kernel.name == "precomputed":
            ones = np.ones(count), examples.origins[support], np.arange(count + 1)
            centres = csr_array(ones, (count, examples.rows.shape[1]))
        else:
            centres = examples.rows[support]
        return cls(kernel, centres, coefficients, np.array([one.bias for one in solutions]))

    @property
    def width(self) -> int:
        return int(self.centres.shape[1])

    @cached_property
    def cost_per_row(self) -> int:
        return int(self._tiling.cost_per_value * self.centres.shape[0] + self.coefficients.nnz)

    def pair_decisions(self, rows: Rows, exact: bool = False) -> Floats:
        """(n, pairs). With `exact` the values are float64's, the same to the bit in any batch.

        Without it they may be float32's, but each has the sign of the exact one.
        """
        few = rows.shape[0] <= lane_count(np.float64)
        decide = self._exactly if exact or few or self._shortcut is None else self._quickly
        decisions = sums_by_block(self._tiling, rows, len(self.biases), decide)
        if self.kernel.name != "rbf" and not np.isfinite(decisions).all():
            faulty = np.flatnonzero(~np.isfinite(decisions).all(axis=1))
            raise InvalidInput(
                f"The {self.kernel.name} kernel overflows on row {faulty[0]}, whose values are far "
                "larger than the training rows'. Check the row's units.",
                rows=faulty[:10],
            )
        return decisions

    @cached_property
    def _tiling(self) -> Tiling:
        return Tiling(self.kernel, self.centres)

    @cached_property
    def _terms(self) -> Terms:
        return Terms.of(self.coefficients)

    @cached_property
    def _shortcut(self) -> _Shortcut | None:
        rounding = Rounding.of(self._tiling)
        if rounding is None:
            return None
        sizes = abs(self.coefficients).T
        fixed, growth = sizes @ rounding.fixed, sizes @ rounding.growth
        if (
            not (fixed + growth / self.kernel.gamma).sum() < _MOST_DOUBT
            or fixed.min(initial=1) < 1e-25
        ):
            return None
        terms = self._terms._replace(weights=self._terms.weights.astype(np.float32))
        return _Shortcut(terms, fixed[:, None], growth[:, None])

    def _exactly(self, queries: Points, asked: Indices) -> Floats:
        return block_sums(self._tiling, queries, asked, self._terms) + self.biases[:, None]

    def _quickly(self, queries: Points, asked: Indices) -> Floats:
        assert self._shortcut is not None
        terms, fixed, growth = self._shortcut
        decisions = block_sums(self._tiling, queries.in_single_precision(), asked, terms)
        decisions += self.biases[:, None]
        sure = np.abs(decisions) > fixed + growth * queries.squared_norms
        doubtful = np.flatnonzero(~sure.all(axis=0))
        decisions[:, doubtful] = self._exactly(queries, doubtful)
        return decisions
