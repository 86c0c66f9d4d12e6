"""One max-margin problem, handed to the solver that suits its kernel."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from margrave.errors import NotConverged, NotSeparable
from margrave_server.learn.arrays import Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import kernel_solver, linear_solver
from margrave_server.learn.max_margin.model import Surface
from margrave_server.learn.max_margin.solution import PairSolution
from margrave_server.learn.planes import linear_surface


@dataclass(frozen=True, eq=False)
class Problem:
    """The examples' weights include the class weights, so a multiplier is at most C × weight."""

    examples: Examples
    kernel: Kernel
    C: float
    tol: float | None

    def on(self, chosen: Indices) -> "Problem":
        """The same settings on some of the rows."""
        return replace(self, examples=self.examples.take(chosen))

    def at(self, C: float | None, gamma: float | None) -> "Problem":
        """The same rows under other settings. None keeps a setting as it is."""
        kernel = replace(self.kernel, gamma=gamma or self.kernel.gamma)
        return replace(self, kernel=kernel, C=C or self.C)

    def solve(self, starts: Sequence[PairSolution] | None = None) -> list[PairSolution]:
        bounds = self.C * self.examples.weights
        if self.kernel.name == "linear":
            return linear_solver.solve_pairs(self.examples, bounds, self.tol, starts)
        return kernel_solver.solve_pairs(self.examples, bounds, self.kernel, self.tol, starts)

    def solve_path(self, Cs: Sequence[float]) -> list[list[PairSolution]]:
        """The solutions for rising values of C, up to the first that has none."""
        path: list[list[PairSolution]] = []
        with suppress(NotSeparable, NotConverged):
            for C in Cs:
                path.append(self.at(C, None).solve(path[-1] if path else None))
        return path

    def surface(self, solutions: Sequence[PairSolution]) -> Surface:
        if self.kernel.name == "linear":
            return linear_surface(self.examples, solutions)
        return KernelExpansion.of(self.kernel, self.examples, solutions)
