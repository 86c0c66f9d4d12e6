"""Every pair of classes, on one shared kernel matrix."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.lanes import padded
from margrave_server.learn.max_margin.kernel_solver.binary import (
    Unsolved,
    default_tolerance,
    solve_binary,
)
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.failures import explain, refuse_contradictions
from margrave_server.learn.max_margin.kernel_solver.matrix import Scratch, cache_bytes, matrix_for
from margrave_server.learn.max_margin.kernel_solver.small import PairBatch, small_batches
from margrave_server.learn.max_margin.kernel_solver.working_sets import Overlapping
from margrave_server.learn.solution import PairSolution
from margrave_server.learn.work import has_cluster, in_threads, parallel_map, report, step

# Solutions by the place of their pair in `itertools.combinations`.
Solved = dict[int, PairSolution]

# Each share of a cluster's work lays the rows out again, so there are only enough to balance it.
_CLUSTER_SHARES = 16
# By default a table this small is solved almost exactly, which costs it only microseconds.
_TINY_ROWS = 128
_TINY_AIM = 1e-11


def solve_pairs(
    examples: Examples, bounds: Floats, kernel: Kernel, tol: float | None
) -> list[PairSolution]:
    """Solve each pair of classes to a violation of at most `tol`, as LIBSVM measures it.

    Args:
        bounds: (n,) the largest multiplier of each row; infinite for the hard margin.
        tol: None is 1e-3, or for the hard margin 1e-10 or as near as rounding allows.

    Raises:
        NotSeparable: There is no hard margin.
        NotConverged: The tolerance is out of float64's reach.
    """
    task = examples, bounds, kernel, tol
    count = min(math.comb(len(examples.classes), 2), _CLUSTER_SHARES) if has_cluster() else 1
    shares = [slice(first, None, count) for first in range(count)]
    parts = parallel_map(_solve_share, task, shares) if count > 1 else [_solve_share(task, *shares)]
    solved = {number: solution for part in parts for number, solution in part.items()}
    return [solved[number] for number in range(len(solved))]


def solve_path(
    examples: Examples, path: Sequence[Floats], kernel: Kernel, tol: float | None
) -> Iterator[list[PairSolution]]:
    """`solve_pairs` for each of the bounds in turn, on one matrix, each from the last answer."""
    if len(path) == 1:
        yield solve_pairs(examples, path[0], kernel, tol)
        return
    solver, solutions = PairsSolver(examples, kernel, tol, len(path)), list[PairSolution]()
    for bounds in path:
        with step(1 / len(path)):
            solved = solver.solve(bounds, solutions)
        solutions = [solved[number] for number in range(len(solved))]
        yield solutions


def _solve_share(task: tuple[Examples, Floats, Kernel, float | None], share: slice) -> Solved:
    examples, bounds, kernel, tol = task
    return PairsSolver(examples, kernel, tol, share=share).solve(bounds, ())


class PairsSolver:
    """Solves all the pairs or, on a cluster, a `share` of them. It will be used `solves` times."""

    def __init__(
        self,
        examples: Examples,
        kernel: Kernel,
        tol: float | None,
        solves: int = 1,
        share: slice = slice(None),
    ) -> None:
        self._examples, self._kernel, self._tol = examples, kernel, tol
        self._matrix = matrix_for(kernel, examples, solves)
        order, counts = np.argsort(examples.labels, kind="stable"), np.bincount(examples.labels)
        self._by_class = np.split(order, counts.cumsum()[:-1])
        self._pairs = np.column_stack(np.triu_indices(len(counts), 1))
        batches = list(small_batches(examples.labels, self._by_class))
        large = np.ones(len(self._pairs), np.bool_)
        for batch in batches:
            large[batch.numbers] = False
        self._batches, self._large = batches[share], np.flatnonzero(large)[share]
        sizes = counts[self._pairs].sum(axis=1)
        batch_bytes = 8 * (sizes * padded(sizes, np.float64))[~large].sum()
        for batch in batches:
            batch.keep = solves > 1 and batch_bytes <= cache_bytes()
        # A pair's time is about the square of its rows.
        self._shares = sizes**2.0
        self._numbers = np.concatenate([*(batch.numbers for batch in self._batches), self._large])
        self._shares /= self._shares[self._numbers].sum() or 1

    def solve_small(self, bounds: Floats, starts: Sequence[PairSolution]) -> Solved:
        """Only the small pairs, and of those only the ones that are solved with ease."""
        tol = self._tol or default_tolerance(bool(np.isinf(bounds).all()))
        aim = _TINY_AIM if self._tol is None and len(bounds) <= _TINY_ROWS else tol
        solved, scratch = Solved(), Scratch()

        def solve_batch(batch: PairBatch) -> None:
            with step(self._shares[batch.numbers].sum()):
                solved.update(batch.solve(self._matrix, scratch, bounds, tol, aim, starts))

        report("solving")
        in_threads(solve_batch, self._batches)
        return solved

    def solve(self, bounds: Floats, starts: Sequence[PairSolution]) -> Solved:
        if hard := bool(np.isinf(bounds).all()):
            refuse_contradictions(self._examples)
        solved = self.solve_small(bounds, starts)

        def solve_one(number: int) -> None:
            earlier, later = self._pairs[number]
            members = np.sort(np.append(self._by_class[earlier], self._by_class[later]))
            signs = np.where(self._examples.labels[members] == later, 1.0, -1.0)
            matrix, start = PairMatrix(self._matrix, members), starts[number] if starts else None
            try:
                with step(self._shares[number]):
                    solved[number] = solve_binary(matrix, signs, bounds[members], self._tol, start)
            except (Unsolved, Overlapping) as failure:
                raise explain(failure, self._examples, matrix, self._kernel, hard) from None

        in_threads(solve_one, [number for number in self._numbers.tolist() if number not in solved])
        return solved
