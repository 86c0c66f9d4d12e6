"""How a model turns a table into its rows. It depends on the values, never on their container."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from margrave.errors import InvalidInput, Notice, WrongColumns
from margrave.results.model import Feature
from margrave_server.features.encoder import STEP, Cells, Encoder, Training
from margrave_server.features.faults import Findings, column_list, column_name
from margrave_server.features.inference import LeftOut, infer_encoders
from margrave_server.features.names import find_columns
from margrave_server.features.number_formats import Mark, NumberFormat
from margrave_server.features.numbers import Numbers
from margrave_server.features.output import DenseOutput, Prepared, SparseOutput
from margrave_server.features.rules import Rules
from margrave_server.features.scaling import LARGEST, Scaling
from margrave_server.features.table import ColumnRoles, Table
from margrave_server.features.text import WORDS_PER_ROW, Text
from margrave_server.features.units import Units
from margrave_server.learn.arrays import Floats, Indices, suits_sparse
from margrave_server.learn.work import checkpoint

# Up to this size, converting a matrix whole costs no memory to speak of.
_FEW_CELLS = 1 << 16
_REALS = np.dtype(np.float64), np.dtype(np.float32)


@dataclass(frozen=True, eq=False)
class Preparation:
    """Prepared rows have each encoder's columns in turn.

    Attributes:
        columns: The number of input columns. Each has one encoder, or is left out.
        step: The value of a one-hot and of an indicator.
    """

    columns: int
    names: tuple[str, ...] | None
    rules: Rules
    encoders: tuple[Encoder, ...]
    left_out: tuple[LeftOut, ...] = ()
    sparse: bool = False
    precomputed: bool = False
    step: float = 1.0
    warnings: tuple[Notice, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.step <= STEP:
            raise ValueError("the step is out of range")
        if self.names is not None and len(self.names) != self.columns:
            raise ValueError("the names do not match the columns")
        spans = [span for encoder in self.encoders for span in encoder.spans()]
        spans += [(out.column, out.column + 1) for out in self.left_out]
        starts, stops = zip(*sorted(spans), strict=True)
        if (*starts, self.columns) != (0, *stops):
            raise ValueError("the column types contradict each other")

    @cached_property
    def width(self) -> int:
        return sum(encoder.width for encoder in self.encoders)

    @cached_property
    def text_bytes_per_row(self) -> int:
        """The memory that a row's words may take in sparse rows, while those are put together."""
        texts = sum(isinstance(encoder, Text) for encoder in self.encoders)
        return 24 * WORDS_PER_ROW * texts if self.sparse else 0

    @property
    def named(self) -> bool:
        return bool(self.names)

    @property
    def used(self) -> Indices:
        """The input columns that are read, in order."""
        return np.sort(np.concatenate([encoder.columns for encoder in self.encoders]))

    @property
    def sources(self) -> Indices:
        """(width,) the input column of each prepared column."""
        return np.concatenate([encoder.sources() for encoder in self.encoders])

    def describe(self) -> tuple[Feature, ...]:
        """Of a table without names, only the columns that are not plain numbers."""
        features = dict(pair for encoder in self.encoders for pair in encoder.describe(self.names))
        for out in self.left_out:
            name = column_name(self.names, out.column)
            features[out.column] = Feature(name, "ignored", reason=out.reason)
        return tuple(features[at] for at in sorted(features))

    def cells(self, table: Table) -> Cells:
        """The table, with its columns matched to the model's."""
        rules = self.rules.also_missing(table.missing_values)
        marks = self._marks if isinstance(table.cells, tuple) else {}
        return Cells(table, rules, self._positions(table), marks)

    @cached_property
    def _marks(self) -> dict[int, Mark]:
        numbers = [encoder for encoder in self.encoders if isinstance(encoder, Numbers)]
        return {at: one.format.decimal for one in numbers for at in one.columns.tolist()}

    def _positions(self, table: Table) -> Indices | None:
        if self.names and table.names and table.names != self.names:
            return self._match(table.names)
        width = table.shape[1]
        if width == self.columns:
            return None
        if width == len(used := self.used):
            return used.searchsorted(np.arange(self.columns))
        shorter = f", or {len(used):,} without those it left out" if self.left_out else ""
        raise WrongColumns(
            f"the table has {width:,} columns, but the model takes {self.columns:,}{shorter}",
            code="wrong_width",
        )

    def _match(self, names: tuple[str, ...]) -> Indices:
        """A caller sends the same names with every request, so the last match is kept."""
        last: tuple[Any, Indices] | None = self.__dict__.get("_last_match")
        if last is None or last[0] != names:
            own, used = self.names or (), self.used
            positions = np.zeros(self.columns, np.int64)
            wanted = [own[at] for at in used.tolist()]
            positions[used] = find_columns(wanted, names, "the model needs", taken=set(own))
            last = self.__dict__["_last_match"] = names, positions
        return last[1]

    def apply(self, table: Table) -> Prepared:
        if (prepared := self._of_plain_matrix(table)) is not None:
            return prepared
        cells = self.cells(table)
        out = (SparseOutput if self.sparse else DenseOutput)(table.shape[0], self.width, self.step)
        try:
            for encoder in self.encoders:
                encoder.transform(cells, out)
                out.start += encoder.width
        except InvalidInput as error:
            if self.precomputed:
                error.setting = ""
            raise
        return out.finish()

    @cached_property
    def _plain_scaling(self) -> Scaling | None:
        """The scaling, if a matrix needs nothing else."""
        first, *others = self.encoders
        if others or self.left_out or self.sparse or self.rules.missing_numbers:
            return None
        return first.scaling if isinstance(first, Numbers) and first.only_scales else None

    def _of_plain_matrix(self, table: Table) -> Prepared | None:
        """The commonest request is a clean matrix. This spares it most of the Python and a copy."""
        cells, scaling = table.cells, self._plain_scaling
        if not (
            scaling
            and isinstance(cells, np.ndarray)
            and cells.shape[1] == self.columns
            and table.names in (None, self.names)
            and not table.missing_values
        ):
            return None
        if cells.dtype not in _REALS or not cells.flags.c_contiguous:
            if cells.size > _FEW_CELLS:
                return None
            cells = np.ascontiguousarray(cells, np.float64)
        may_stay = cells.size > _FEW_CELLS and cells.dtype == np.float64 and scaling.is_identity
        if may_stay and np.vdot(cells, cells) <= LARGEST**2:
            return Prepared(cells)
        rows, missing, out_of_range, refused = scaling.write(cells)
        if refused or (missing and self.rules.refuses_missing):
            return None
        return Prepared(rows, missing, 0, out_of_range)

    @cached_property
    def unclipped(self) -> "Preparation":
        """The same, but a value out of range stays where it is, as a novelty score needs."""
        return replace(self, encoders=tuple(encoder.unclipped() for encoder in self.encoders))

    def refit(
        self, table: Table, labels: Indices, weights: Floats, *, scale: bool
    ) -> "Preparation":
        """The same column types, with all else learnt from another table, as a fold needs."""
        if self.precomputed:
            return self
        return _fitted(self, Training(self.cells(table), labels, weights, scale, Findings(table)))

    def rescale(
        self, table: Table, labels: Indices, weights: Floats, *, scale: bool
    ) -> "Preparation":
        """The same prepared columns, with the imputation and the scaling of another table."""
        if self.precomputed:
            return self
        training = Training(self.cells(table), labels, weights, scale, Findings(table))
        encoders = tuple(encoder.rescale(training) for encoder in self.encoders)
        return replace(self, encoders=encoders, step=training.step, warnings=())

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """For each entry of a vector in the input's units, such as "mass" or "sex=female"."""
        levels = {
            at: chain(feature.categories, ["(other)"])
            for encoder in self.encoders
            for at, feature in encoder.describe(self.names)
            if feature.kind == "category" or feature.categories
        }
        return tuple(
            column_name(self.names, at) + (f"={next(levels[at])}" if at in levels else "")
            for at in self.units.owners.tolist()
        )

    @property
    def units(self) -> Units:
        for encoder in self.encoders:
            if isinstance(encoder, Numbers) and encoder.format.knee:
                raise InvalidInput(
                    f"the model reads {column_list(self.names, encoder.columns.tolist())} as a "
                    "logarithm, so it is no hyperplane in the input's units; fit it again",
                    code="no_hyperplane",
                    setting='kernel="linear"',
                )
        return Units(self.encoders, self.columns, self.names, self.step)


def fit_preparation(training: Training, roles: ColumnRoles) -> Preparation:
    """Some bad cells are refused only by `apply`."""
    table = training.cells.table
    encoders, left_out = infer_encoders(training, roles)
    typed = Preparation(table.shape[1], table.names, training.cells.rules, encoders, left_out)
    return replace(_fitted(typed, training), warnings=training.findings.notices())


def _fitted(typed: Preparation, training: Training) -> Preparation:
    def fit(encoder: Encoder) -> Encoder:
        checkpoint()
        return encoder.fit(training)

    training.encoders = typed.encoders
    encoders = tuple(map(fit, typed.encoders))
    if not any(encoder.width for encoder in encoders):
        training.measured = frozenset(typed.used.tolist())
        encoders = tuple(map(fit, typed.encoders))
    training.numbers.clear()
    if not (width := sum(encoder.width for encoder in encoders)):
        raise InvalidInput("no word or category is in more than one row", code="no_columns")
    sparse = suits_sparse(training.occupied / width, width)
    return replace(typed, encoders=encoders, sparse=sparse, step=training.step, warnings=())


def affine_preparation(
    names: tuple[str, ...] | None, offsets: Floats, divisors: Floats, *, sparse: bool
) -> Preparation:
    """Every column is a number and becomes (x − offset) / divisor, as an imported model needs."""
    numbers = Numbers.of(np.arange(len(offsets)), NumberFormat())
    numbers = replace(numbers, scaling=Scaling.affine(offsets, divisors))
    return Preparation(len(offsets), names, Rules(refuses_missing=True), (numbers,), (), sparse)


def for_kernel_values(table: Table, roles: ColumnRoles) -> Preparation:
    rows, columns = table.shape
    if roles.ignore or roles.categorical or roles.text or roles.groups or roles.order_by:
        raise InvalidInput("a precomputed kernel takes no column options", code="bad_setting")
    if rows != columns:
        raise WrongColumns(
            f"a precomputed kernel has a column for each row, but this is {rows:,} × {columns:,}",
            code="wrong_width",
        )
    sparse = isinstance(table.cells, csr_array)
    unchanged = affine_preparation(None, np.zeros(columns), np.ones(columns), sparse=sparse)
    return replace(unchanged, precomputed=True)
