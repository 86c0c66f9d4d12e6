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
from margrave_server.learn.max_margin.kernel_solver.matrix import CACHE_BYTES, matrix_for
from margrave_server.learn.max_margin.kernel_solver.small import Batch, small_batches
from margrave_server.learn.max_margin.solution import PairSolution
from margrave_server.learn.work import in_threads, report

_STAGE = "solving"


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
    return _Pairs(examples, kernel, tol, solves=1).solve(bounds, starts or ())


def solve_path(
    examples: Examples, path: Sequence[Floats], kernel: Kernel, tol: float | None
) -> Iterator[list[PairSolution]]:
    """`solve_pairs` for each of the bounds in turn, on one matrix, each from the last answer."""
    pairs, solutions = _Pairs(examples, kernel, tol, len(path)), list[PairSolution]()
    for bounds in path:
        solutions = pairs.solve(bounds, solutions)
        yield solutions


class _Pairs:
    def __init__(self, examples: Examples, kernel: Kernel, tol: float | None, solves: int) -> None:
        self._examples, self._kernel, self._tol = examples, kernel, tol
        self._matrix = matrix_for(kernel, examples, solves)
        self._pairs = list(combinations(range(len(examples.classes)), 2))
        order = np.argsort(examples.labels, kind="stable")
        self._by_class = np.split(order, np.bincount(examples.labels).cumsum()[:-1])
        self._batches = list(small_batches(examples.labels, self._by_class))
        size = sum(8 * len(batch.members) ** 2 for batch in self._batches)
        self._keep_batches = solves > 1 and size <= CACHE_BYTES

    def solve(self, bounds: Floats, earlier: Sequence[PairSolution]) -> list[PairSolution]:
        hard = bool(np.isinf(bounds).all())
        if hard:
            refuse_contradictions(self._examples)
        tol = self._tol or default_tolerance(hard)
        starts = dict(zip(self._pairs, earlier, strict=False))
        solved: dict[tuple[int, int], PairSolution] = {}

        def solve_batch(batch: Batch) -> None:
            report(_STAGE, len(solved) / len(self._pairs))
            pairs = [(first, second) for first, second in batch.pairs.tolist()]
            own_starts = [starts[pair] for pair in pairs] if starts else []
            answers = batch.solve(self._matrix, bounds, tol, own_starts, self._keep_batches)
            solved.update({pair: one for pair, one in zip(pairs, answers, strict=True) if one})

        def solve_one(pair: tuple[int, int]) -> None:
            members = np.sort(np.concatenate([self._by_class[label] for label in pair]))
            signs = np.where(self._examples.labels[members] == pair[1], 1.0, -1.0)
            least = 2.0

            def on_round(violation: float) -> None:
                # The violation starts at 2 and falls about geometrically.
                nonlocal least
                least = min(least, violation)
                share = min(math.log(2 / least) / max(math.log(2 / tol), 1), 1)
                report(_STAGE, share if len(self._pairs) == 1 else len(solved) / len(self._pairs))

            matrix = PairMatrix(self._matrix, members)
            try:
                solved[pair] = solve_binary(
                    matrix, signs, bounds[members], self._tol, starts.get(pair), on_round
                )
            except Unsolved as failure:
                raise explain(failure, self._examples, members, self._kernel, hard) from None

        in_threads(solve_batch, self._batches)
        in_threads(solve_one, [pair for pair in self._pairs if pair not in solved])
        return [solved[pair] for pair in self._pairs]
