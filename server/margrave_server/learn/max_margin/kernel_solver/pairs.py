"""Every pair of classes, on one shared kernel matrix."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.kernel_solver.binary import (
    Unsolved,
    default_tolerance,
    solve_binary,
)
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.failures import explain, refuse_contradictions
from margrave_server.learn.max_margin.kernel_solver.matrix import matrix_for
from margrave_server.learn.max_margin.kernel_solver.small import MOST_ROWS, solve_small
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


class _Batch(NamedTuple):
    """Some pairs, by number, and the rising positions of their rows."""

    numbers: list[int]
    members: Indices


class _Pairs:
    def __init__(self, examples: Examples, kernel: Kernel, tol: float | None, solves: int) -> None:
        self._examples, self._kernel, self._tol = examples, kernel, tol
        self._matrix = matrix_for(kernel, examples, solves)
        count = len(examples.classes)
        self._pairs = np.array(list(combinations(range(count), 2)))
        order = np.argsort(examples.labels, kind="stable")
        self._by_class = np.split(order, np.cumsum(np.bincount(examples.labels))[:-1])
        self._batches = list(self._small_batches())

    def solve(self, bounds: Floats, starts: Sequence[PairSolution]) -> list[PairSolution]:
        hard = bool(np.isinf(bounds).all())
        if hard:
            refuse_contradictions(self._examples)
        labels, tol = self._examples.labels, self._tol or default_tolerance(hard)
        solved: dict[int, PairSolution] = {}

        def solve_batch(batch: _Batch) -> None:
            numbers, members = batch
            report(_STAGE, len(solved) / len(self._pairs))
            own_starts = [starts[number] for number in numbers] if starts else []
            pairs = self._pairs[numbers]
            answers = solve_small(
                self._matrix, members, labels[members], bounds[members], pairs, tol, own_starts
            )
            solved.update((n, answer) for n, answer in zip(numbers, answers, strict=True) if answer)

        def solve_one(number: int) -> None:
            members = self._members(self._pairs[number])
            signs = np.where(labels[members] == self._pairs[number, 1], 1.0, -1.0)
            least = 2.0

            def on_round(violation: float) -> None:
                # The violation starts at 2 and falls about geometrically.
                nonlocal least
                least = min(least, violation)
                share = min(math.log(2 / least) / max(math.log(2 / tol), 1), 1)
                alone = len(self._pairs) == 1
                report(_STAGE, share if alone else len(solved) / len(self._pairs))

            matrix, start = PairMatrix(self._matrix, members), starts[number] if starts else None
            try:
                solved[number] = solve_binary(
                    matrix, signs, bounds[members], self._tol, start, on_round
                )
            except Unsolved as failure:
                raise explain(failure, self._examples, members, self._kernel, hard) from None

        numbers = range(len(self._pairs))
        in_threads(solve_batch, self._batches)
        in_threads(solve_one, [number for number in numbers if number not in solved])
        return [solved[number] for number in numbers]

    def _members(self, classes: Iterable[int]) -> Indices:
        return np.sort(np.concatenate([self._by_class[label] for label in classes]))

    def _small_batches(self) -> Iterator[_Batch]:
        """Small classes are packed into groups. A batch has the pairs within one or between two."""
        count = len(self._by_class)
        groups: list[list[int]] = []
        sizes: list[int] = []
        for label, rows in enumerate(self._by_class):
            if not groups or sizes[-1] + len(rows) > MOST_ROWS // 2:
                groups.append([])
                sizes.append(0)
            groups[-1].append(label)
            sizes[-1] += len(rows)
        for one, other in combinations_with_replacement(range(len(groups)), 2):
            numbers = [
                first * (2 * count - first - 3) // 2 + second - 1
                for first, second in product(groups[one], groups[other])
                if first < second
            ]
            if numbers and (one == other or sizes[one] + sizes[other] <= MOST_ROWS):
                yield _Batch(numbers, self._members({*groups[one], *groups[other]}))
