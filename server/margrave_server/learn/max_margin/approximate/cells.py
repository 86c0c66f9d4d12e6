"""The decision functions of an approximate model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from margrave_server.learn.arrays import Floats, Rows, require_array
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.max_margin.approximate.partition import Partition
from margrave_server.learn.work import in_threads


@dataclass(frozen=True, eq=False)
class Cells:
    """f(x) = the mean over the partitions of the expansion of x's cell, plus `biases`."""

    partitions: tuple[Partition, ...]
    expansions: tuple[tuple[KernelExpansion, ...], ...]
    biases: Floats

    def __post_init__(self) -> None:
        require_array("biases", self.biases, np.float64, None)
        for partition, cells in zip(self.partitions, self.expansions, strict=True):
            shapes = {(cell.width, len(cell.biases)) for cell in cells}
            shapes |= {
                (width, len(self.biases)) for width in (self.width, partition.normals.shape[1])
            }
            if len(cells) != len(partition.offsets) + 1 or len(shapes) > 1:
                raise ValueError("the cells do not match their partition")

    @property
    def width(self) -> int:
        return int(self.partitions[0].normals.shape[1])

    @cached_property
    def cost_per_row(self) -> int:
        largest = (max(cells, key=lambda cell: cell.centres.shape[0]) for cells in self.expansions)
        return sum(cell.cost_per_row for cell in largest)

    def rescaled(self, slopes: Floats, offsets: Floats) -> "Cells":
        """slope × f + offset, for each class."""
        expansions = tuple(
            tuple(cell.rescaled(slopes, 0 * offsets) for cell in cells) for cells in self.expansions
        )
        return replace(self, expansions=expansions, biases=slopes * self.biases + offsets)

    def pair_decisions(self, rows: Rows, exact: bool = False) -> Floats:
        """(n, classes), always `exact`: the signs of the terms do not give the sign of a mean."""
        mean = self._mean(rows, lambda cell, own: cell.pair_decisions(own, exact=True))
        return mean + self.biases

    def estimates(self, rows: Rows) -> tuple[Floats, Floats]:
        """As `KernelExpansion.estimates`."""
        mean = self._mean(rows, lambda cell, own: np.column_stack(cell.estimates(own)), spare=1)
        return mean[:, :-1] + self.biases, mean[:, -1]

    def _mean(
        self, rows: Rows, answer: Callable[[KernelExpansion, Rows], Floats], spare: int = 0
    ) -> Floats:
        total = np.zeros((rows.shape[0], len(self.biases) + spare))
        for partition, cells in zip(self.partitions, self.expansions, strict=True):
            members = partition.members(rows)
            work = [(cells[cell], rows[at]) for cell, at in members.items()]
            found = in_threads(lambda part: answer(*part), work)
            for at, decisions in zip(members.values(), found, strict=True):
                total[at] += decisions
        return total / len(self.partitions)
