"""The schema of a training table, from its values and the caller's corrections."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave.errors import InvalidInput, WrongColumns
from margrave_server.features.categories import MOST_CATEGORIES, Categories, weigh_categories
from margrave_server.features.faults import column_list, quoted
from margrave_server.features.names import find_columns
from margrave_server.features.reading import bad_texts
from margrave_server.features.reshape import as_text, column_at, with_nan
from margrave_server.features.row_numbers import (
    UNIQUE_SHARE,
    are_unique,
    could_count,
    names_identifiers,
    numbers_the_rows,
)
from margrave_server.features.rules import Rules
from margrave_server.features.schema import LeftOut, Schema
from margrave_server.features.table import ColumnRoles, NumberColumn, Table, TextColumn
from margrave_server.features.text_types import Census, Form, is_measured, plainly_words
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.work import checkpoint

_ASKED = "named in `ignore`"
_EMPTY = "no values"
_IDENTIFIER = "row numbers or identifiers, unless named in `numeric`"
_COUNTER = "row numbers, unless named in `numeric`"
_UNIQUE = "different text in nearly every row"
_NOT_ISO = "dates or times that are not all written like 2024-01-31"

_LEAST_UNIQUE_CELLS = 4
# More columns of row numbers than this are ranks, which are measurements.
_MOST_COUNTERS = 3
_HEAD_ROWS = 128


def infer_schema(
    table: Table, weights: Floats, roles: ColumnRoles, *, keep_empty: bool
) -> tuple[Schema, list[str]]:
    """The schema, and warnings. Rows of weight zero count as absent."""
    ignored = _named(table, roles.ignore, "ignore")
    declared = _named(table, roles.categorical, "categorical")
    numeric = _named(table, roles.numeric, "numeric")
    if both := sorted(declared & numeric):
        raise InvalidInput(
            f"`categorical` and `numeric` both name {column_list(table.names, both)}"
        )
    survey = _Survey(table, weights, roles.measured)
    for position in sorted({*declared, *_worth_a_look(table, survey.counted)} - ignored - numeric):
        checkpoint()
        survey.look_at(position, declared=position in declared)
    if keep_empty:
        survey.reasons = {at: reason for at, reason in survey.reasons.items() if reason != _EMPTY}
    survey.reasons |= dict.fromkeys(ignored, _ASKED)
    survey.leave_out_identifiers()
    schema = Schema(
        table.shape[1],
        table.names,
        tuple(survey.dates),
        tuple(
            Categories.of(at, totals)
            for at, totals in survey.totals.items()
            if totals and at not in survey.reasons
        ),
        tuple(LeftOut(*entry) for entry in sorted(survey.reasons.items())),
    )
    _check(schema)
    if gappy := [at for at in survey.gappy if at not in survey.reasons]:
        survey.warnings.append(f"a gap in {column_list(table.names, gappy)} counts as no category")
    return schema, [*_notices(schema), *survey.warnings]


class _Survey:
    """What has been found so far. A column that is not noted is a plain number."""

    def __init__(self, table: Table, weights: Floats, measured: frozenset[int]) -> None:
        self.table, self.weights, self.measured, self.rules = table, weights, measured, Rules()
        self.counted = np.flatnonzero(weights)
        self.dates: list[int] = []
        self.totals: dict[int, dict[str, float]] = {}
        self.reasons: dict[int, str] = {}
        self.identifiers: dict[int, str] = {}
        self.warnings: list[str] = []
        self.gappy: list[int] = []

    def look_at(self, position: int, *, declared: bool) -> None:
        column = column_at(self.table, position)
        if declared or (isinstance(column, TextColumn) and column.is_category):
            # Among categories that the caller vouches for, "none" is one like "mild" or "severe".
            self._add_categories(position, as_text(column), set(self.rules.gaps) - {"none"})
        elif isinstance(column, NumberColumn):
            self._look_at_numbers(position, with_nan(column), is_date=column.is_time)
        else:
            self._look_at_text(position, as_text(column))

    def _look_at_numbers(self, position: int, values: NDArray[Any], *, is_date: bool) -> None:
        head = values[self.counted[:_HEAD_ROWS], None]
        if _are_empty(head)[0] and np.isnan(values[self.counted]).all():
            self.reasons[position] = _EMPTY
        elif is_date:
            self.dates.append(position)
        elif position not in self.measured:
            name = self.table.names[position] if self.table.names else ""
            leading = position == len(self.identifiers)
            if names_identifiers(name) and are_unique(values[self.counted]):
                self.identifiers[position] = _IDENTIFIER
            elif could_count(head, len(self.counted))[0] and numbers_the_rows(
                values[self.counted], name, leading=leading
            ):
                self.identifiers[position] = _COUNTER

    def _look_at_text(self, position: int, column: TextColumn) -> None:
        if plainly_words(column, self.counted, self.rules):
            self._look_at_words(position, column)
            return
        census = Census(column, self.counted, self.rules)
        if census.only(Form.NUMBER):
            self._look_at_numbers(position, census.numbers[column.codes], is_date=False)
        elif census.only(Form.DATE):
            self.dates.append(position)
        elif census.mostly(Form.DATE, Form.DATE_LIKE):
            self.reasons[position] = _NOT_ISO
        else:
            if census.mostly(Form.NUMBER, Form.FORMATTED):
                self._doubt_numbers(position, column, census)
            self._look_at_words(position, column)

    def _look_at_words(self, position: int, column: TextColumn) -> None:
        cells = self._add_categories(position, column, set(self.rules.gaps))
        if cells >= _LEAST_UNIQUE_CELLS and len(self.totals[position]) >= UNIQUE_SHARE * cells:
            self.identifiers[position] = _UNIQUE
        elif is_measured(self.totals[position]):
            self._warn_of_categories(position, next(iter(self.totals[position])))

    def _doubt_numbers(self, position: int, column: TextColumn, census: Census) -> None:
        """Numbers that cannot all be read become categories only if they are a few levels."""
        unread = census.other_than(Form.NUMBER)
        if not census.has_levels():
            raise bad_texts(
                self.table,
                position,
                column,
                unread,
                "it looks like a column of numbers. Write them plainly, like -1234.5, with no "
                "unit or separators, or name the column in `categorical` or `ignore`",
            )
        self._warn_of_categories(position, column.texts[unread.argmax()])

    def _warn_of_categories(self, position: int, example: str) -> None:
        self.warnings.append(
            f"{column_list(self.table.names, [position])} was read as categories, because "
            f"{quoted(example)} is not a plain number"
        )

    def _add_categories(self, position: int, column: TextColumn, gaps: set[str]) -> int:
        """Return the number of cells that have a category."""
        self.totals[position], gap_count = weigh_categories(column, self.weights, gaps)
        if not self.totals[position]:
            self.reasons[position] = _EMPTY
        elif gap_count:
            self.gappy.append(position)
        return len(self.counted) - gap_count

    def leave_out_identifiers(self) -> None:
        """Unless nothing else would be left to learn from."""
        found = self.identifiers
        if Counter(found.values())[_COUNTER] > _MOST_COUNTERS:
            found = {at: reason for at, reason in found.items() if reason != _COUNTER}
        others = (at for at in range(self.table.shape[1]) if at not in found)
        if found and any(self._varies(at) for at in others if at not in self.reasons):
            self.reasons |= found
        elif _UNIQUE in found.values():
            self.warnings.append(f"the model has only {_UNIQUE} to learn from")

    def _varies(self, position: int) -> bool:
        column = column_at(self.table, position)
        cells = with_nan(column) if isinstance(column, NumberColumn) else column.codes
        return bool((cells[self.counted] != cells[self.counted[0]]).any())


def _named(table: Table, wanted: tuple[str, ...], setting: str) -> set[int]:
    if not wanted:
        return set()
    width = table.shape[1]
    if table.names:
        return set(find_columns(wanted, table.names, f"`{setting}` names"))
    for name in wanted:
        if not (name.isdecimal() and len(name) < 20 and int(name) < width):
            raise WrongColumns(
                f"`{setting}` names the column {quoted(name)}, but the table has no names; "
                f"give a position from 0 to {width - 1}",
                column=name,
            )
    return set(map(int, wanted))


def _worth_a_look(table: Table, counted: Indices) -> Iterable[int]:
    """Of a matrix, only the few columns that may be empty, row numbers or identifiers."""
    if isinstance(table.cells, tuple):
        return range(len(table.cells))
    head: Any = table.cells[counted[:_HEAD_ROWS]]
    positions = np.arange(table.shape[1])
    if isinstance(head, csr_array):
        entries = np.bincount(head.indices, minlength=len(positions))
        positions = positions[entries >= max(head.shape[0] - 1, 1)]
        head = head[:, positions].toarray()
    named = (at for at, name in enumerate(table.names or ()) if names_identifiers(name))
    return [*positions[_are_empty(head) | could_count(head, len(counted))].tolist(), *named]


def _are_empty(head: NDArray[Any]) -> Any:
    return np.isnan(head).all(axis=0)


def _check(schema: Schema) -> None:
    if not schema.width:
        reasons = "; ".join(dict.fromkeys(part.reason for part in schema.left_out))
        raise InvalidInput(
            f"every column was left out ({reasons})" if reasons else "the table has no columns"
        )
    if names := schema.names:
        counts = Counter(names)
        for name in (names[at] for at in schema.used.tolist() if counts[names[at]] > 1):
            raise WrongColumns(
                f"{counts[name]} columns are called {quoted(name)}; give each a name of its own",
                column=name,
            )


def _notices(schema: Schema) -> Iterable[str]:
    """One for each reason, however many columns it applies to."""
    found = defaultdict(list)
    for out in schema.left_out:
        if out.reason != _ASKED:
            found["left out {}: " + out.reason].append(out.column)
    for part in schema.categories:
        if len(part.rare):
            notice = f"in {{}}, all but the {MOST_CATEGORIES} commonest categories count as one"
            found[notice].append(part.column)
    return [notice.format(column_list(schema.names, columns)) for notice, columns in found.items()]
