"""The decision functions of all class pairs, as sums over one shared set of support vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, csr_array

from margrave.errors import InvalidInput
from margrave_server.learn.arrays import Floats, Rows, require_array
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.sums import Sums
from margrave_server.learn.kernels.tiling import Tiling
from margrave_server.learn.solution import PairSolution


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
        starts = np.cumsum([0, *(len(solution.support) for solution in solutions)])
        values = np.concatenate([solution.dual_coef for solution in solutions])
        coefficients = csc_array((values, places[members], starts), (count, len(solutions))).tocsr()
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
        return int(self.tiling.cost_per_value * self.centres.shape[0] + self.coefficients.nnz)

    def rescaled(self, slopes: Floats, offsets: Floats) -> "KernelExpansion":
        """slope × f + offset, for each pair."""
        coefficients = self.coefficients.copy()
        coefficients.data *= slopes[coefficients.indices]
        return replace(self, coefficients=coefficients, biases=slopes * self.biases + offsets)

    def pair_decisions(self, rows: Rows, exact: bool = False) -> Floats:
        """(n, pairs). With `exact` the values are float64's, the same to the bit in any batch.

        Without it they may be float32's, but each has the sign of the exact one.
        """
        decisions = self._sums.exact(rows) if exact else self._sums.with_exact_signs(rows)
        if not self.kernel.is_radial and not np.isfinite(decisions).all():
            faulty = np.flatnonzero(~np.isfinite(decisions).all(axis=1))
            raise InvalidInput(
                f"the {self.kernel.name} kernel overflows on values far larger than the training "
                "rows'; check their units",
                code="overflow",
                rows=faulty,
            )
        return decisions

    def estimates(self, rows: Rows) -> tuple[Floats, Floats]:
        """(n, pairs) decisions, in float32 if that is faster, and (n,) the most they are off by."""
        if self.kernel.is_radial:
            return self._sums.estimates(rows)
        return self.pair_decisions(rows, exact=True), np.zeros(rows.shape[0])

    @cached_property
    def tiling(self) -> Tiling:
        return Tiling(self.kernel, self.centres)

    @cached_property
    def _sums(self) -> Sums:
        return Sums(self.tiling, self.coefficients, self.biases)
