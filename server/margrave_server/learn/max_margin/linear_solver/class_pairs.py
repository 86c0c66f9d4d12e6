"""The rows of each pair of classes, in the solvers' frame."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any, TypeVar

import numpy as np

from margrave.specs import Label
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.max_margin.linear_solver.frame import Frame
from margrave_server.learn.work import spread

S = TypeVar("S")
R = TypeVar("R")

_MOST_BATCHES = 128
_SMALL_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class Pair:
    """Two classes' rows. `number` is the pair's place, and `members` are rising positions."""

    number: int
    classes: tuple[Label, Label]
    members: Indices
    signs: Floats
    frame: Frame

    def __str__(self) -> str:
        return "classes {!r:.40} and {!r:.40}".format(*self.classes)


@dataclass(frozen=True, eq=False)
class _ClassPairs:
    frame: Frame
    classes: tuple[Label, ...]
    labels: Indices
    members: list[Indices]

    def pair(self, number: int, labels: tuple[int, int]) -> Pair:
        members = np.sort(np.concatenate([self.members[label] for label in labels]), kind="stable")
        signs = 2.0 * (self.labels[members] == labels[1]) - 1.0
        frame = self.frame if len(self.classes) == 2 else self.frame.take(members)
        classes = self.classes[labels[0]], self.classes[labels[1]]
        return Pair(number, classes, members, signs, frame)


def map_pairs(function: Callable[[S, Pair], R], shared: S, examples: Examples) -> list[R]:
    """`function(shared, pair)` for each pair in turn, under the rules of `spread`."""
    labels = range(len(examples.classes))
    members = [np.flatnonzero(examples.labels == label) for label in labels]
    pairs = _ClassPairs(Frame.of(examples.rows), examples.classes, examples.labels, members)
    numbered = list(enumerate(combinations(labels, 2)))
    size = -(-len(numbered) // _MOST_BATCHES)
    batches = [numbered[at : at + size] for at in range(0, len(numbered), size)]
    done = spread(_map_batch, (function, shared, pairs), batches)
    return [result for batch in done for result in batch]


def planes_are_small(examples: Examples) -> bool:
    """Whether a model should hold each pair's w. If not, it holds rows and their coefficients."""
    classes = len(examples.classes)
    cells = comb(classes, 2) * examples.rows.shape[1]
    return classes == 2 or cells <= max(
        _SMALL_CELLS, 4 * (examples.rows.size + len(examples) * classes)
    )


def _map_batch(
    job: tuple[Callable[[Any, Pair], R], Any, _ClassPairs], batch: list[tuple[int, tuple[int, int]]]
) -> list[R]:
    function, shared, pairs = job
    # Overflow needs no warning: every answer is checked.
    with np.errstate(all="ignore"):
        return [function(shared, pairs.pair(number, labels)) for number, labels in batch]
