"""Each column's type, from its values and what the caller says of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from margrave.errors import InvalidInput
from margrave.wording import listed, shown
from margrave_server.features.blocks import NumberBlocks
from margrave_server.features.categories import Categories, factorise, has_none_level
from margrave_server.features.dates import Dates
from margrave_server.features.decimal_marks import given_mark, settle_marks
from margrave_server.features.encoder import Encoder, Training
from margrave_server.features.faults import column_list, column_name, marked_cells, place
from margrave_server.features.identifiers import UNIQUE_SHARE, Identifiers, could_be_identifiers
from margrave_server.features.names import named_by, repeated_name
from margrave_server.features.number_columns import (
    LAST_YEAR,
    could_be_skewed,
    log_knee,
    rising_columns,
    time_columns,
)
from margrave_server.features.number_formats import DURATION, NumberFormat
from margrave_server.features.numbers import Numbers, read_numbers
from margrave_server.features.reshape import as_text, with_nan
from margrave_server.features.table import ColumnRoles, NumberColumn, TextColumn
from margrave_server.features.text import Text, are_missing, has_telling_words, word_count
from margrave_server.features.text_columns import (
    as_dates,
    as_numbers,
    look_like_numbers,
    sample_texts,
)
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.work import checkpoint

# Why a column is left out: a warning's code, the reason, and the setting that would keep it.
_EMPTY = "empty_column", "no values", ""
_SERIAL = "identifier", "row numbers or identifiers", "numeric"
_UNIQUE = "identifier", "different text in nearly every row", "categorical or text"
_UNORDERED = (
    "ambiguous_date",
    "dates whose cells do not settle the order of day and month",
    "date_order",
)

# The settings that take a column out of the features, and all of them in order of precedence.
_NO_FEATURE = {"groups": "groups the rows", "order_by": "orders the rows", "ignore": "as asked"}
_ROLES = (*_NO_FEATURE, "categorical", "numeric", "text")
# Three different texts in three rows are as likely to be categories.
_LEAST_UNIQUE_CELLS = 4
# Text is free if it has this many words on average, and this share of rows is unlike any other.
_LEAST_WORDS, _LEAST_NOVELTY = 3, 0.2
# Shorter phrases and lists of tags are text only if their words say something of the classes.
_LEAST_TELLING_WORDS = 1.5
# More columns of identifiers than this are ranks, which are measurements.
_MOST_SERIALS = 3
# If more columns could be identifiers, as in a wide table of counts, only the first are judged.
_MOST_JUDGED = 32
# Each time is tested for being the rows' own. A table with more such columns holds amounts.
_MOST_TIMES = 4
# A shorter table is more likely an example, which may be sorted or lie near 2000 by accident.
_LEAST_LOG_ROWS, _LEAST_TIMED_ROWS = 100, 20


@dataclass(frozen=True)
class LeftOut:
    column: int
    reason: str


def infer_encoders(
    training: Training, roles: ColumnRoles
) -> tuple[tuple[Encoder, ...], tuple[LeftOut, ...]]:
    """The encoders, not yet fitted, and the columns that have none."""
    inference = _Inference(training, roles)
    inference.type_columns()
    inference.settle_decimal_marks()
    numbers = inference.judge_numbers()
    return (*numbers, *inference.other_encoders()), inference.report_left_out()


def read_order(training: Training, roles: ColumnRoles) -> Floats:
    """The numbers or dates in the column that `order_by` names."""
    table, cells = training.cells.table, training.cells
    (at,) = named_by("order_by", [roles.order_by], table.names, table.shape[1])
    column = cells.column(at)
    if isinstance(column, NumberColumn):
        values = with_nan(column)
    elif dates := as_dates(column, training, roles.date_order):
        if dates.order is None:
            code, reason, setting = _UNORDERED
            raise InvalidInput(reason, code=code, setting=setting, column=roles.order_by)
        values = Dates.of(at, dates.order, dates.placeholders).read(cells)
    else:
        try:
            values = read_numbers(cells, at, NumberFormat(given_mark(roles.decimal)))
        except InvalidInput as error:
            if error.code != "bad_number":
                raise
            message = "the rows cannot be put in order, because the cells are not numbers or dates"
            raise InvalidInput(message, code=error.code, column=roles.order_by) from None
    values = NumberBlocks([values], None, cells.rules.missing_numbers).column(0)
    if len(rows := np.flatnonzero(~np.isfinite(values))):
        message = "the rows cannot be put in order, because the value is missing"
        raise InvalidInput(message, code="missing_order", **place(table, at, rows))
    return values


class _Inference:
    """A column that is in none of the dicts is a plain number."""

    def __init__(self, training: Training, roles: ColumnRoles) -> None:
        self.training, self.roles, self.table = training, roles, training.cells.table
        self.declared = _declared(roles, self.table.names, self.table.shape[1])
        self.identifiers = Identifiers(training)
        self.encoders: dict[int, Encoder] = {}
        self.formats: dict[int, NumberFormat] = {}
        self.typos: dict[int, tuple[Indices, str]] = {}
        self.left_out: dict[int, tuple[str, str, str]] = {}
        self.usual_format = NumberFormat()

    def type_columns(self) -> None:
        is_matrix = not isinstance(self.table.cells, tuple)
        for at in sorted(self.declared) if is_matrix else range(self.table.shape[1]):
            checkpoint()
            role = self.declared.get(at)
            if role in _NO_FEATURE:
                self.left_out[at] = "", _NO_FEATURE[role], ""
                continue
            column = self.training.cells.column(at)
            is_category = isinstance(column, TextColumn) and column.is_category
            if role == "text":
                self.encoders[at] = Text(at)
            elif role == "categorical" or (is_category and not role):
                self._type_words(at, declared=True)
            elif isinstance(column, TextColumn):
                self._type_text(at, column)
            elif column.is_time:
                self.encoders[at] = Dates.of(at)
                if np.isnan(with_nan(column)).all():
                    self._leave_out_empty(at)
        if self.typos:
            raise self._typo_error()

    def _type_text(self, at: int, column: TextColumn) -> None:
        declared = at in self.declared
        if not declared and has_none_level(column, self.training):
            self._type_words(at, declared=True)
        elif numbers := as_numbers(column, self.training, declared=declared):
            self.formats[at] = numbers.format
            self._note_placeholders(at, numbers.format.placeholders)
            if numbers.typos.any():
                self.typos[at] = marked_cells(column, numbers.typos)
        elif dates := as_dates(column, self.training, self.roles.date_order):
            self.encoders[at] = Dates.of(at, dates.order or "", dates.placeholders)
            self._note_placeholders(at, dates.placeholders)
            if dates.order is None:
                self.left_out[at] = _UNORDERED
        else:
            self._type_words(at, declared=False)
            is_category = isinstance(self.encoders[at], Categories) and at not in self.left_out
            if is_category and look_like_numbers(column, self.training):
                message = "read as categories, since the cells are codes or not all numbers"
                self.training.findings.add("not_numbers", message, at, "numeric")

    def _type_words(self, at: int, *, declared: bool) -> None:
        cells = self.training.cells
        column = cells.column(at)
        judged = not declared and isinstance(column, TextColumn)
        if judged and self._is_free_text(at, as_text(column)):
            self.encoders[at] = Text(at)
            return
        self.encoders[at] = Categories(at, declared)
        totals = self._observed(
            at, factorise(column, cells.rules, declared=declared)[1], without_copies=judged
        )
        if not len(totals):
            self._leave_out_empty(at)
        elif judged and len(totals) >= max(_LEAST_UNIQUE_CELLS, UNIQUE_SHARE * totals.sum()):
            self.left_out[at] = _UNIQUE
            self.identifiers.found.append(at)

    def _is_free_text(self, at: int, column: TextColumn) -> bool:
        sample = sample_texts(column, self.training)
        words = sum(map(word_count, sample))
        if len(sample) < _LEAST_UNIQUE_CELLS or words < _LEAST_TELLING_WORDS * len(sample):
            return False
        missing = are_missing(column, self.training.cells.rules)[column.codes]
        totals = self._observed(at, np.where(missing, -1, column.codes), without_copies=True)
        if (totals == 1).sum() < _LEAST_NOVELTY * totals.sum():
            return False
        return words >= _LEAST_WORDS * len(sample) or has_telling_words(column, self.training)

    def _observed(self, at: int, codes: Any, *, without_copies: bool) -> Floats:
        """How often each value that is present was observed."""
        present = np.flatnonzero(np.bincount(codes + 1)[1:])
        counts = self.training.counts
        if without_copies and len(present) >= _LEAST_UNIQUE_CELLS:
            counts = self.identifiers.observations(at, codes, len(present))
        return np.bincount(codes + 1, counts)[1:][present].astype(np.float64)

    def _leave_out_empty(self, at: int) -> None:
        # Otherwise the column stays, so that its missing values are refused.
        if not self.training.cells.rules.refuses_missing:
            self.left_out[at] = _EMPTY

    def _note_placeholders(self, at: int, texts: tuple[str, ...]) -> None:
        if texts:
            message = f"read {listed([shown(text) for text in texts])} as missing"
            self.training.findings.add("placeholder", message, at, "categorical")

    def _typo_error(self) -> InvalidInput:
        """One error for all the columns, with the place of the first."""
        (first, (rows, texts)), *others = self.typos.items()
        more = [
            f"{shown(column_name(self.table.names, at))} has {also}" for at, (_, also) in others
        ]
        held = "times or durations" if self.formats[first].unit == DURATION else "numbers"
        return InvalidInput(
            f"the column holds {held}, but also {texts}"
            + (f"; likewise {listed(more, 20)}" if more else "")
            + "; correct the cells, or say what they are",
            code="bad_number",
            setting="missing_values or categorical",
            **place(self.table, first, rows),
        )

    def settle_decimal_marks(self) -> None:
        if not isinstance(self.table.cells, tuple):
            self.usual_format = NumberFormat(given_mark(self.roles.decimal))
            return
        others = self.encoders.keys() | self.left_out.keys()
        columns = {at: column for at, column in enumerate(self.table.cells) if at not in others}
        for at, mark in settle_marks(self.training.cells, columns, self.roles.decimal).items():
            self.formats[at] = replace(self.formats.get(at, self.usual_format), decimal=mark)

    def _numbers(self) -> list[Numbers]:
        """One encoder for all the columns of each format."""
        plain = np.ones(self.table.shape[1], np.bool_)
        plain[[*self.encoders, *self.left_out, *self.formats]] = False
        groups: dict[NumberFormat, list[Any]] = defaultdict(list)
        groups[self.usual_format].append(np.flatnonzero(plain))
        for at, form in self.formats.items():
            if at not in self.left_out:
                groups[form].append([at])
        columns = {form: np.sort(np.concatenate(parts)) for form, parts in groups.items()}
        return [Numbers.of(group, form) for form, group in columns.items() if len(group)]

    def judge_numbers(self) -> list[Numbers]:
        """The numeric encoders. A sample of each says which columns need a close look."""
        encoders, before = self._numbers(), (self.formats.copy(), self.left_out.copy())
        serials = []
        for encoder in encoders:
            numbers = encoder.in_training(self.training)
            for at in numbers.sample.where(numbers.sample.present == 0).tolist():
                if np.isnan(numbers.column(at)).all():
                    self._leave_out_empty(int(encoder.columns[at]))
            self._find_skewed(encoder)
            self._find_times(encoder)
            serials += self._find_serials(encoder)
        if len(serials) <= _MOST_SERIALS:
            self.left_out |= dict.fromkeys(serials, _SERIAL)
        self._keep_lone_identifiers()
        if before == (self.formats, self.left_out):
            return encoders
        self.training.numbers.clear()
        return self._numbers()

    def _judged(self, encoder: Numbers, places: Indices) -> Iterator[tuple[int, Floats]]:
        """These of its columns with their cells, but for those whose type the caller gave."""
        for at, column in zip(places.tolist(), encoder.columns[places].tolist(), strict=True):
            if column not in self.declared:
                checkpoint()
                yield column, encoder.in_training(self.training).column(at)

    def _find_skewed(self, encoder: Numbers) -> None:
        if self.training.scale and self.training.curved:
            suspects = could_be_skewed(encoder.in_training(self.training).sample)
            for column, cells in self._judged(encoder, suspects):
                if knee := log_knee(cells, self.training.counts):
                    self.formats[column] = replace(encoder.format, knee=knee)

    def _find_times(self, encoder: Numbers) -> None:
        training, sample = self.training, encoder.in_training(self.training).sample
        if encoder.format.unit:
            return
        times = dict(self._judged(encoder, time_columns(sample)))
        rising = dict(self._judged(encoder, rising_columns(sample)))
        for columns, least_rows in (times, _LEAST_TIMED_ROWS), (rising, _LEAST_LOG_ROWS):
            if columns and training.scale and training.counts.sum() >= least_rows:
                self.formats |= dict.fromkeys(columns, replace(encoder.format, is_time=True))
        # A column that only rises may be whatever the table is sorted by, and logs are not stamped
        # in years. So neither dates a row.
        stamps = ((at, cells) for at, cells in times.items() if np.nanmedian(cells) > LAST_YEAR)
        training.times.update(islice(stamps, _MOST_TIMES))

    def _find_serials(self, encoder: Numbers) -> list[int]:
        suspects = could_be_identifiers(encoder.in_training(self.training).sample)
        serials = []
        for column, cells in self._judged(encoder, suspects[:_MOST_JUDGED]):
            is_measured = column in self.training.measured
            if not is_measured and self.identifiers.are_numbers_identifiers(column, cells):
                self.identifiers.found.append(column)
                serials.append(column)
        return serials

    def _keep_lone_identifiers(self) -> None:
        identifiers = [at for at in self.identifiers.found if at in self.left_out]
        kept = (at for at in range(self.table.shape[1]) if at not in self.left_out)
        if identifiers and not any(map(self._varies, kept)):
            for at in identifiers:
                if self.left_out.pop(at) is _UNIQUE:
                    message = f"the model has only {_UNIQUE[1]} to learn from"
                    self.training.findings.add("only_identifiers", message, at)

    def other_encoders(self) -> list[Encoder]:
        return [encoder for at, encoder in self.encoders.items() if at not in self.left_out]

    def report_left_out(self) -> tuple[LeftOut, ...]:
        names = self.table.names
        if len(self.left_out) == self.table.shape[1]:
            reasons = "; ".join(dict.fromkeys(reason for _, reason, _ in self.left_out.values()))
            settings = " or ".join(sorted({why[2] for why in self.left_out.values()} - {""}))
            raise InvalidInput(
                f"every column was left out ({reasons})", code="no_columns", setting=settings
            )
        counts = Counter(names or ())
        for at, name in enumerate(names or ()):
            if counts[name] > 1 and at not in self.left_out:
                raise repeated_name(name, counts[name])
        left_out = sorted(self.left_out.items())
        for at, (code, reason, setting) in left_out:
            if code:
                self.training.findings.add(code, f"left out: {reason}", at, setting)
        return tuple(LeftOut(at, why[1]) for at, why in left_out)

    def _varies(self, at: int) -> bool:
        column = self.training.cells.column(at)
        cells = with_nan(column) if isinstance(column, NumberColumn) else column.codes
        return bool((cells != cells[0]).any())


def _declared(roles: ColumnRoles, names: tuple[str, ...] | None, width: int) -> dict[int, str]:
    declared: dict[int, str] = {}
    for role in _ROLES:
        given = getattr(roles, role)
        wanted = [given] if isinstance(given, str) else given
        for at in named_by(role, wanted, names, width) if given else ():
            if (first := declared.setdefault(at, role)) not in (role, *_NO_FEATURE):
                raise InvalidInput(
                    f"`{first}` and `{role}` both name {column_list(names, [at])}",
                    code="bad_setting",
                )
    return declared
