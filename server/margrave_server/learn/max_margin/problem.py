"""One max-margin problem, handed to the solver that suits its kernel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import kernel_solver, linear_solver
from margrave_server.learn.max_margin.model import Surface
from margrave_server.learn.max_margin.row_order import CanonicalOrder
from margrave_server.learn.planes import class_differences, linear_surface
from margrave_server.learn.solution import PairSolution


@dataclass(frozen=True, eq=False)
class Problem:
    """The examples' weights include the class weights, so a multiplier is at most C × weight.

    Attributes:
        one_vs_rest: A linear soft margin has a solution for each class, not for each pair. It is
            decided on the whole table, so that every fold solves the same kind of problem.
    """

    examples: Examples
    kernel: Kernel
    C: float
    tol: float | None
    one_vs_rest: bool = False

    @property
    def default_tolerance(self) -> float:
        if self.kernel.name == "linear":
            return linear_solver.DEFAULT_TOLERANCE
        return kernel_solver.default_tolerance(hard=math.isinf(self.C))

    def at(self, C: float | None, gamma: float | None) -> "Problem":
        """The same rows under other settings. None keeps a setting as it is."""
        kernel = replace(self.kernel, gamma=gamma or self.kernel.gamma)
        return replace(self, kernel=kernel, C=C or self.C)

    def solve(self) -> list[PairSolution]:
        return next(self.solve_path([self.C]))

    def solve_path(self, Cs: Sequence[float]) -> Iterator[list[PairSolution]]:
        """The solutions for each value of C in turn, each started from the one before."""
        if self.kernel.name not in ("poly", "sigmoid"):
            yield from self._solve_path(Cs)
            return
        order = CanonicalOrder.of(self.examples, self.kernel)
        ordered = replace(self, examples=order.examples, kernel=order.kernel)
        for solutions in ordered._solve_path(Cs):
            yield [order.restored(solution) for solution in solutions]

    def _solve_path(self, Cs: Sequence[float]) -> Iterator[list[PairSolution]]:
        path = [self._bounds(C) for C in Cs]
        if self.kernel.name != "linear":
            yield from kernel_solver.solve_path(self.examples, path, self.kernel, self.tol)
            return
        solve = linear_solver.solve_one_vs_rest if self.one_vs_rest else linear_solver.solve_pairs
        solutions = None
        for bounds in path:
            solutions = solve(self.examples, bounds, self.tol, solutions)
            yield solutions

    def surface(self, solutions: Sequence[PairSolution]) -> Surface:
        """The pairs' decision functions, for the solutions of one or more settings in turn."""
        if self.one_vs_rest:
            return class_differences(self.examples, solutions)
        if self.kernel.name == "linear":
            return linear_surface(self.examples, solutions)
        return KernelExpansion.of(self.kernel, self.examples, solutions)

    def _bounds(self, C: float) -> Floats:
        """Rounding must not turn a soft margin hard, or make a row's bound zero."""
        with np.errstate(over="ignore"):
            return (C * self.examples.weights).clip(1e-300, max(C, 1e300))
