"""What every column type does.

To add a type, write its encoder, say in inference.py which columns get it, and list its fields in
service/model_file/preparation.py.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, Self

import numpy as np
import scipy  # It loads scipy.special only on use, which spares a server that only predicts.
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave.results.model import Feature
from margrave_server.features.blocks import NumberBlocks
from margrave_server.features.faults import Findings, missing_value
from margrave_server.features.number_formats import Mark
from margrave_server.features.output import Output
from margrave_server.features.reshape import column_at
from margrave_server.features.rules import Rules
from margrave_server.features.table import Column, Table
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import counts_of

# A one-hot's value when the columns are scaled: what a balanced 0/1 column gets by standardising.
STEP = 2.0
# Interactions are sought in this many splits of the rows. Each adds a pass over them to each test.
_MOST_SPLITS = 32


@dataclass(slots=True, eq=False)
class Cells:
    """A table, addressed by the positions that its columns had in training.

    Attributes:
        positions: Each training column's position in this table, if they differ.
        marks: The decimal mark that each numeric column had in training.
        shown_marks: For each of those marks, the one that its columns show in this table.
    """

    table: Table
    rules: Rules
    positions: Indices | None = None
    marks: Mapping[int, Mark] = field(default_factory=dict)
    shown_marks: dict[Mark, Mark] = field(default_factory=dict)

    def position(self, column: int) -> int:
        return column if self.positions is None else int(self.positions[column])

    def column(self, column: int) -> Column:
        return column_at(self.table, self.position(column))

    def count_missing(self, column: int, missing: NDArray[np.bool_]) -> int:
        count = int(np.count_nonzero(missing))
        if count and self.rules.refuses_missing:
            raise missing_value(self.table, self.position(column), np.flatnonzero(missing))
        return count


@dataclass(eq=False)
class Training:
    """What encoders are fitted on, and where they report. Every weight is above zero.

    Attributes:
        measured: Columns whose own value must stay a feature.
        curved: The model need not be a hyperplane in the input's units, so it may use logarithms.
        occupied: The prepared cells other than zero in an average row, so far.
        encoders: Those that are being fitted.
        numbers: The cells of numeric encoders, which inference and the fit read only once.
        times: The cells of each column that holds dates or counts time, be it a feature or not.
    """

    cells: Cells
    labels: Indices
    weights: Floats
    scale: bool
    findings: Findings
    measured: frozenset[int] = frozenset()
    curved: bool = False
    occupied: float = 0.0
    encoders: Sequence["Encoder"] = ()
    numbers: dict["Encoder", NumberBlocks] = field(default_factory=dict)
    times: dict[int, Floats] = field(default_factory=dict)

    @property
    def step(self) -> float:
        return STEP if self.scale else 1.0

    @cached_property
    def counts(self) -> Floats:
        """How many observations each row is."""
        return counts_of(self.weights).astype(np.float64)

    def contingency(self, bins: NDArray[Any]) -> csr_array:
        """(bins, classes) the counts. A row whose bin is negative takes no part."""
        kept = bins >= 0
        shape = int(bins.max(initial=0)) + 1, int(self.labels.max()) + 1
        return csr_array(
            (self.counts[kept], (bins[kept].astype(np.int64), self.labels[kept])), shape
        )

    def is_related(self, bins: NDArray[Any], level: float) -> bool:
        """Whether the classes differ between the bins, at this significance level."""
        return bool(p_value(self.contingency(bins)) < level)

    def tabulate(self, bins: NDArray[Any], count: int, *, split: bool = False) -> Floats:
        """(parts, count, classes) the counts of all rows, or of each side of each encoder's splits.

        An effect that reverses with another column shows in the sides, and cancels in the whole.
        """
        classes = int(self.labels.max()) + 1
        size = (count + 1) * classes
        cells = (bins.astype(np.int64) + 1) * classes + self.labels
        if split:
            tables = [np.bincount(cells + size * on, self.counts, 2 * size) for on in self._splits]
        else:
            tables = [np.bincount(cells, self.counts, size)]
        return np.array(tables, np.float64).reshape(-1, count + 1, classes)[:, 1:]

    @cached_property
    def _splits(self) -> list[NDArray[np.bool_]]:
        splits = (split for encoder in self.encoders for split in encoder.splits(self))
        return list(islice(splits, _MOST_SPLITS))

    def quantile_bins(self, values: Floats, count: int) -> Indices:
        """Bins of about equal counts, in rising order, with -1 for NaN. Equal values share one."""
        present = ~np.isnan(values)
        places = np.unique(values[present], return_inverse=True)[1]
        totals = np.bincount(places, self.counts[present])
        bins = np.full(len(values), -1)
        bins[present] = (count * (totals.cumsum() - totals / 2) // totals.sum())[places]
        return bins


def chi_squared(table: Any) -> tuple[Any, Any]:
    """Pearson's statistic and its degrees of freedom, of a sparse table or of a stack of dense."""
    by_bin, by_class = table.sum(axis=-1), table.sum(axis=-2)
    shares = table**2 / np.maximum(by_bin, 1)[..., None]
    ratio = (shares.sum(axis=-2) / np.maximum(by_class, 1)).sum(axis=-1)
    bins, classes = (np.maximum((sums > 0).sum(axis=-1) - 1, 0) for sums in (by_bin, by_class))
    return by_bin.sum(axis=-1) * (ratio - 1), bins * classes


def p_value(table: Any) -> Any:
    statistic, freedom = chi_squared(table)
    tail = scipy.special.chdtrc(np.maximum(freedom, 1), np.maximum(statistic, 0))
    return np.where(freedom > 0, tail, 1)


def are_significant(tables: Floats, level: float) -> NDArray[np.bool_]:
    """For each of a stack of tables, with Bonferroni's correction for their number."""
    return np.asarray(p_value(tables) * len(tables) < level)


class Encoder(ABC):
    """A frozen dataclass. Inference makes it with the columns to read, and `fit` adds the rest."""

    @abstractmethod
    def spans(self) -> list[tuple[int, int]]:
        """The input columns that it reads, as the start and stop of each run of neighbours."""

    @cached_property
    def columns(self) -> Indices:
        return np.concatenate([np.arange(*span) for span in self.spans()])

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of prepared columns that it writes."""

    @abstractmethod
    def fit(self, training: Training) -> Self: ...

    @abstractmethod
    def transform(self, cells: Cells, out: Output) -> None: ...

    @abstractmethod
    def describe(self, names: tuple[str, ...] | None) -> Iterator[tuple[int, Feature]]: ...

    def units(self, step: float) -> tuple[Floats, Floats]:
        """The offsets and spreads of the first prepared columns: input = offset + spread × value.

        `step` is the value of a one-hot. Any further columns are derived, and have no entry in a
        vector in the input's units.
        """
        return np.zeros(self.width), np.full(self.width, 1 / step)

    def sources(self) -> Indices:
        """(width,) the input column of each prepared column."""
        return self.columns.repeat(self.width)

    def splits(self, training: Training) -> Iterator[NDArray[np.bool_]]:
        """Ways in which its columns part the rows in two, for finding interactions with them."""
        return iter(())

    def rescale(self, training: Training) -> Self:
        """The same prepared columns, with the scaling of another table."""
        return self

    def unclipped(self) -> Self:
        """The same, but a value out of range stays where it is."""
        return self


@dataclass(frozen=True, eq=False)
class ColumnEncoder(Encoder):
    column: int

    def spans(self) -> list[tuple[int, int]]:
        return [(self.column, self.column + 1)]
