"""Every pair of classes, on one shared kernel matrix."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.kernel_solver.binary import (
    Unsolved,
    default_tolerance,
    solve_binary,
)
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.failures import explain, refuse_contradictions
from margrave_server.learn.max_margin.kernel_solver.matrix import Matrix, matrix_for
from margrave_server.learn.max_margin.solution import PairSolution
from margrave_server.learn.work import in_threads, report


def solve_pairs(
    examples: Examples,
    bounds: Floats,
    kernel: Kernel,
    tol: float | None,
    starts: Sequence[PairSolution] | None = None,
) -> list[PairSolution]:
    """Solve each pair of classes to a violation of at most `tol`, as LIBSVM measures it.

    Args:
        bounds: (n,) the largest multiplier of each row; infinite for the hard margin.
        tol: None is 1e-3, or for the hard margin 1e-10 or as near as rounding allows.
        starts: Solutions for the same examples with other bounds or another kernel.

    Raises:
        NotSeparable: There is no hard margin.
        NotConverged: The tolerance is out of float64's reach.
    """
    return _solve(matrix_for(kernel, examples, 1), examples, bounds, kernel, tol, starts)


def solve_path(
    examples: Examples, path: Sequence[Floats], kernel: Kernel, tol: float | None
) -> Iterator[list[PairSolution]]:
    """`solve_pairs` for each of the bounds in turn, on one matrix, starting from the last answer."""
    matrix, solutions = matrix_for(kernel, examples, len(path)), None
    for bounds in path:
        solutions = _solve(matrix, examples, bounds, kernel, tol, solutions)
        yield solutions


def _solve(
    matrix: Matrix,
    examples: Examples,
    bounds: Floats,
    kernel: Kernel,
    tol: float | None,
    starts: Sequence[PairSolution] | None,
) -> list[PairSolution]:
    hard = bool(np.isinf(bounds).all())
    if hard:
        refuse_contradictions(examples)
    by_class = [np.flatnonzero(examples.labels == label) for label in range(len(examples.classes))]
    pairs = list(combinations(range(len(by_class)), 2))
    # The violation starts at 2 and falls about geometrically.
    descent = max(math.log(2 / (tol or default_tolerance(hard))), 1)

    def solve(pair: int) -> PairSolution:
        first, second = pairs[pair]
        members = np.sort(np.concatenate([by_class[first], by_class[second]]), kind="stable")
        signs = np.where(examples.labels[members] == second, 1.0, -1.0)
        done = 0.0

        def on_round(violation: float) -> None:
            nonlocal done
            done = min(max(done, math.log(2 / violation) / descent), 1)
            report("solving", done if len(pairs) == 1 else pair / len(pairs))

        start = starts[pair] if starts else None
        try:
            return solve_binary(
                PairMatrix(matrix, members), signs, bounds[members], tol, start, on_round
            )
        except Unsolved as failure:
            raise explain(failure, examples, members, kernel, hard) from None

    return in_threads(solve, range(len(pairs)))
