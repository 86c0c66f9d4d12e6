"""A column of categories, one-hot encoded."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from margrave.results.model import Feature
from margrave_server.features.encoder import Cells, ColumnEncoder, Training
from margrave_server.features.faults import column_name
from margrave_server.features.output import Output
from margrave_server.features.reshape import as_text
from margrave_server.features.rules import Rules, category_key, category_keys, value_of
from margrave_server.features.table import Column, TextColumn
from margrave_server.learn.arrays import Floats, Indices, require_array

# The commonest categories always get a one-hot. The others get one, up to the limit, only if they
# say something of the classes, since they make the rows wide and sparse.
_COMMONEST = 100
MOST_LEVELS = 20_000
_TAIL_LEVEL = 0.001
# So many values, with so few rows each, may name customers or patients and not kinds of them.
_LEAST_KEYS, _MOST_ROWS_PER_KEY = 30, 50
# Only the commonest few have rows enough to show an interaction.
_SPLIT_CATEGORIES = 2
# These may be levels, such as North America or no alarm, in a column that is declared categorical.
_LEVELS_IF_DECLARED = frozenset({"na", "none", "nil", "missing"})
_MISSING, _UNSEEN, _RARE = -1, -2, -3


@dataclass(frozen=True, eq=False)
class Categories(ColumnEncoder):
    """One one-hot for each of `keys`, and one more that rare and unseen ones share, if any is rare.

    Attributes:
        declared: The caller said that the column is categorical.
        rare: Checksums of the rare categories, which tell them from ones never seen.
        null: The key that a null stands for, or -1. pandas reads "None" and "NA" as nulls.
    """

    declared: bool = False
    keys: tuple[str, ...] = ()
    rare: Indices = field(default_factory=lambda: np.empty(0, np.int64))
    null: int = _MISSING

    def __post_init__(self) -> None:
        require_array("the rare categories", self.rare, np.int64, None)
        if not _MISSING <= self.null < len(self.keys):
            raise ValueError("the categories contradict each other")

    @cached_property
    def width(self) -> int:
        return len(self.keys) + bool(len(self.rare))

    def describe(self, names: tuple[str, ...] | None) -> Iterator[tuple[int, Feature]]:
        yield self.column, Feature(column_name(names, self.column), "category", self.keys)

    def fit(self, training: Training) -> Self:
        keys, codes, totals = self._count(training)
        has_missing = codes.min() < 0
        ranked = commonest(keys, totals, training.counts.sum())
        if len(ranked) > _COMMONEST:
            in_tail = np.zeros(len(keys) + 1, np.bool_)
            in_tail[ranked[_COMMONEST:]] = True
            if not training.is_related(np.where(in_tail[codes], codes, -1), _TAIL_LEVEL):
                ranked = ranked[:_COMMONEST]
                message = f"all but the {_COMMONEST} commonest categories count as one"
                training.findings.add("rare_categories", message, self.column)
        is_key = len(ranked) >= max(_LEAST_KEYS, totals.sum() / _MOST_ROWS_PER_KEY)
        if is_key and training.is_related(codes, _TAIL_LEVEL):
            message = (
                "many values with a few rows each tell the classes apart, so held-out figures hold "
                "only for values that the fit has seen; if later rows bring new ones, such as new "
                "customers, hold these out together"
            )
            training.findings.add("key_column", message, self.column, "groups")
        own = tuple(sorted(keys[at] for at in ranked))
        totals[ranked] = 0
        rare = sorted(_checksum(keys[at]) for at in np.flatnonzero(totals).tolist())
        nulls = [at for at, key in enumerate(own) if key in _LEVELS_IF_DECLARED]
        has_null = len(nulls) == 1 and not has_missing and not training.cells.rules.refuses_missing
        if has_missing:
            training.findings.add("no_category", "missing values count as no category", self.column)
        training.occupied += 1
        return replace(
            self,
            keys=own,
            rare=np.array(rare, np.int64),
            null=nulls[0] if has_null else _MISSING,
        )

    def splits(self, training: Training) -> Iterator[NDArray[np.bool_]]:
        keys, codes, totals = self._count(training)
        for at in commonest(keys, totals, training.counts.sum())[:_SPLIT_CATEGORIES]:
            yield codes == at

    def _count(self, training: Training) -> tuple[list[str], Indices, Floats]:
        cells = training.cells
        keys, codes = factorise(cells.column(self.column), cells.rules, declared=self.declared)
        totals = np.bincount(codes + 1, training.counts, len(keys) + 1)[1:]
        return keys, codes, totals.astype(np.float64)

    def transform(self, cells: Cells, out: Output) -> None:
        column, own, rules = as_text(cells.column(self.column)), self._places, cells.rules
        keys = column.parsed(category_keys)
        if cells.table.missing_values:
            own = {key: own[key] for key in keys if key in own and not rules.declares_missing(key)}
        found = [own[key] if key in own else self._other(key, rules) for key in keys]
        places = np.array([*found, self.null])[column.codes]
        if (places[0] if len(places) == 1 else places.min(initial=0)) < 0:
            out.missing += cells.count_missing(self.column, places == _MISSING)
            out.unseen += int(np.count_nonzero(places == _UNSEEN))
            out.rare += int(np.count_nonzero(places == _RARE))
            if len(self.rare):
                places[places < _MISSING] = len(self.keys)
        out.put_one_hot(places)

    def _other(self, key: str, rules: Rules) -> int:
        if rules.is_missing(key):
            return _MISSING if key else self.null
        if _checksum(key) in self._rare:
            return _RARE
        if (bare := key.rstrip(".")) in self._places:
            return self._places[bare]
        # A reader may have made 1234 of "01234", or True of "yes".
        return self._by_value.get(value_of(key), _UNSEEN)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {key: place for place, key in enumerate(self.keys)}

    @cached_property
    def _by_value(self) -> dict[float | None, int]:
        return {value_of(key): place for place, key in enumerate(self.keys)} | {None: _UNSEEN}

    @cached_property
    def _rare(self) -> frozenset[int]:
        return frozenset(self.rare.tolist())


def factorise(column: Column, rules: Rules, *, declared: bool = False) -> tuple[list[str], Indices]:
    """The distinct categories, which may be unused, and each row's place among them or -1."""
    column = as_text(column)
    keys = column.parsed(category_keys)
    missing = rules.missing_texts - _LEVELS_IF_DECLARED if declared else rules.missing_texts
    places = dict.fromkeys(keys, _MISSING)
    distinct = [key for key in places if not (key in missing or rules.declares_missing(key))]
    # "male." beside "male" is a slip.
    stopped = {key: key.rstrip(".") for key in distinct if key.endswith(".")}
    slips = {key: bare for key, bare in stopped.items() if bare in places and bare not in missing}
    distinct = [key for key in distinct if key not in slips]
    places.update(zip(distinct, range(len(distinct)), strict=True))
    places.update({key: places[bare] for key, bare in slips.items()})
    return distinct, np.array([*map(places.__getitem__, keys), _MISSING])[column.codes]


def has_none_level(column: TextColumn, training: Training) -> bool:
    """Whether a word such as "none" differs in class from the column's other missing values."""
    rules, used = training.cells.rules, np.flatnonzero(column.totals()).tolist()
    if len(used) > _COMMONEST or rules.refuses_missing:
        return False
    kinds = np.append(np.full(len(column.texts), -1), 0)
    for at in used:
        if rules.is_missing(key := category_key(column.texts[at])):
            kinds[at] = key in _LEVELS_IF_DECLARED and not rules.declares_missing(key)
    return kinds.max() == 1 and training.is_related(kinds[column.codes], _TAIL_LEVEL)


def commonest(keys: list[str], totals: Floats, rows: float) -> list[int]:
    """The places of the keys that can be features, by count and then in alphabetical order.

    What only one row has teaches little, and its own feature would show any caller that this row
    was in the training table. In a table of 20 rows or fewer, one row is not rare.
    """
    eligible = np.flatnonzero(totals > (1 if rows > 20 else 0))
    alphabetical = np.array(sorted(eligible.tolist(), key=keys.__getitem__), np.int64)
    ranked: list[int] = alphabetical[np.argsort(-totals[alphabetical], kind="stable")].tolist()
    return ranked[:MOST_LEVELS]


def _checksum(key: str) -> int:
    return zlib.crc32(key.encode())
