"""The columns of a training table, and what each one is to the model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from margrave.errors import WrongColumns
from margrave.results.model import Feature
from margrave_server.features.categories import Categories
from margrave_server.features.faults import column_name
from margrave_server.features.names import find_columns
from margrave_server.features.rules import Rules
from margrave_server.features.table import Table
from margrave_server.learn.arrays import Indices


@dataclass(frozen=True)
class LeftOut:
    column: int
    reason: str


@dataclass(frozen=True, eq=False)
class Schema:
    """A column that is not listed is a plain number.

    Prepared rows have the numbers and dates first, in their order, and then the indicators.
    """

    columns: int
    names: tuple[str, ...] | None
    dates: tuple[int, ...] = ()
    categories: tuple[Categories, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    rules: Rules = Rules()  # noqa: RUF009

    def __post_init__(self) -> None:
        listed = [*self.dates, *self._not_numbers]
        if len(set(listed)) < len(listed) or not all(0 <= at < self.columns for at in listed):
            raise ValueError("the column types contradict each other")
        if self.names is not None and len(self.names) != self.columns:
            raise ValueError("the names do not match the columns")

    @cached_property
    def _not_numbers(self) -> list[int]:
        return [part.column for part in self.categories] + [part.column for part in self.left_out]

    @cached_property
    def number_count(self) -> int:
        return self.columns - len(self._not_numbers)

    @cached_property
    def width(self) -> int:
        return self.number_count + sum(part.width for part in self.categories)

    @cached_property
    def used(self) -> Indices:
        """The columns that are read: the numbers and dates, and then the categories."""
        numbers = np.delete(np.arange(self.columns), self._not_numbers)
        return np.append(numbers, np.array([part.column for part in self.categories], np.int64))

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names or ())

    def locate(self, table: Table) -> Indices:
        """Where the table has each of the `used` columns."""
        if self.names and table.names and table.names != self.names:
            wanted = [self.names[at] for at in self.used.tolist()]
            found = find_columns(wanted, table.names, "the model needs", taken=self._name_set)
            return np.array(found, np.int64)
        width = table.shape[1]
        if width == self.columns:
            return self.used
        if width == len(self.used):
            return np.searchsorted(np.sort(self.used), self.used)
        shorter = f", or {len(self.used):,} without those it left out" if self.left_out else ""
        raise WrongColumns(
            f"the table has {width:,} columns, but the model takes {self.columns:,}{shorter}"
        )

    @cached_property
    def layout(self) -> tuple[int, Indices]:
        """The length of a vector in the input's units, and each prepared column's place in it.

        Such a vector follows the input's columns, with one entry for each, or for each indicator.
        """
        widths = np.ones(self.columns, np.int64)
        for part in self.categories:
            widths[part.column] = part.width
        starts = widths.cumsum() - widths
        indicators = [starts[part.column] + np.arange(part.width) for part in self.categories]
        places = np.concatenate([starts[self.used[: self.number_count]], *indicators])
        return int(widths.sum()), places

    def describe(self) -> tuple[Feature, ...]:
        """Of a table without names, only the columns that are not plain numbers."""
        features = {at: Feature(name, "number") for at, name in enumerate(self.names or ())}
        for at in self.dates:
            features[at] = Feature(column_name(self.names, at), "date")
        for part in self.categories:
            name = column_name(self.names, part.column)
            features[part.column] = Feature(name, "category", part.keys)
        for out in self.left_out:
            name = column_name(self.names, out.column)
            features[out.column] = Feature(name, "ignored", reason=out.reason)
        return tuple(features[at] for at in sorted(features))
