"""Numeric columns. One encoder takes all that are written alike, since there can be millions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave.errors import InvalidInput, NotFinite
from margrave.results.model import Feature
from margrave_server.features.blocks import NumberBlocks
from margrave_server.features.decimal_marks import mark_to_read
from margrave_server.features.encoder import Cells, Encoder, Training, are_significant, chi_squared
from margrave_server.features.faults import column_name, marked_cells, missing_value, place
from margrave_server.features.moments import Moments
from margrave_server.features.number_formats import NumberFormat, Numerals
from margrave_server.features.output import Output
from margrave_server.features.reshape import with_nan
from margrave_server.features.rules import Rules
from margrave_server.features.scaling import (
    HIGH,
    LARGEST,
    LOW,
    OFFSET,
    SPREAD,
    Scaling,
    fit_scaling,
)
from margrave_server.features.table import LabelledTable, NumberColumn, Table, TextColumn
from margrave_server.learn.arrays import Floats, Indices, require_array, require_indices

# An indicator that says nothing of the classes would only add noise to every distance. One that is
# left out wrongly costs more, so the test is lenient.
_INDICATOR_LEVEL = 0.05
# A handful of rows passes no test, so there it is enough to explain this share of the labels.
_STRONG_SHARE = 0.5
# On the sides of splits there are many chances, so there the test is strict.
_INTERACTION_LEVEL = 0.001
# The chi-squared test overrates fewer rows than this, and one of the many sides would pass it.
_FEWEST_MISSING = 5
# Sparse rows are scaled this many entries at a time, which bounds the temporary arrays.
_BLOCK_ENTRIES = 1 << 16


@dataclass(frozen=True, eq=False)
class Numbers(Encoder):
    """Writes each column, scaled, and then the missing-value indicators.

    Attributes:
        runs: (r, 2) the columns, as the start and stop of each run of neighbours.
        indicated: The places, among the columns, of those that have an indicator.
    """

    runs: Indices
    format: NumberFormat
    scaling: Scaling
    indicated: Indices = field(default_factory=lambda: np.empty(0, np.int64))

    def __post_init__(self) -> None:
        require_array("the runs", self.runs, np.int64, None, 2)
        lengths = self.runs[:, 1] - self.runs[:, 0]
        if lengths.min() < 1 or lengths.sum() != self.scaling.width:
            raise ValueError("the scaling does not match the columns")
        require_indices("the indicators", self.indicated, self.scaling.width, None)

    @classmethod
    def of(cls, columns: Indices, form: NumberFormat) -> "Numbers":
        return cls(runs_of(columns), form, Scaling.unchanged(len(columns)))

    def spans(self) -> list[tuple[int, int]]:
        return list(map(tuple, self.runs.tolist()))

    @cached_property
    def width(self) -> int:
        return self.scaling.width + len(self.indicated)

    @property
    def only_scales(self) -> bool:
        return not (len(self.indicated) or self.format.is_time or self.format.knee)

    def sources(self) -> Indices:
        return np.concatenate([self.columns, self.columns[self.indicated]])

    def units(self, step: float) -> tuple[Floats, Floats]:
        return self.scaling.figure(OFFSET), self.scaling.figure(SPREAD)

    def describe(self, names: tuple[str, ...] | None) -> Iterator[tuple[int, Feature]]:
        if names or self.format.knee:
            reason = "uses its logarithm" if self.format.knee else ""
            for at in self._list:
                yield at, Feature(column_name(names, at), "number", reason=reason)

    def fit(self, training: Training) -> Self:
        return self.fit_to(self.in_training(training), training)[0]

    def fit_to(self, numbers: NumberBlocks, training: Training) -> tuple[Self, Moments]:
        """With the moments of the columns' inliers."""
        columns = self.columns
        scaling, moments = fit_scaling(numbers, columns, training)
        if not training.scale and 0 < moments.deviation.max() < 1 / LARGEST:
            raise InvalidInput(
                "the rows differ by too little to compute with", code="tiny", setting="scale=True"
            )
        training.occupied += np.where(scaling.figure(OFFSET) == 0, moments.occupied, 1).sum()
        indicated = []
        for at in np.flatnonzero(moments.has_missing).tolist():
            missing = scaling.is_missing(numbers.column(at), at)
            is_tick = moments.deviation[at] == 0 and not missing.all()
            if _note_missing(training, int(columns[at]), missing, is_tick=is_tick):
                indicated.append(at)
        places = np.array(indicated, np.int64)
        return replace(self, scaling=scaling, indicated=places), moments

    def splits(self, training: Training) -> Iterator[NDArray[np.bool_]]:
        numbers = self.in_training(training)
        for cells in map(numbers.column, range(numbers.width)):
            counts = training.counts * np.isfinite(cells)
            with np.errstate(all="ignore"):
                mean = np.where(counts > 0, cells, 0) @ counts / counts.sum()
            yield cells > mean

    def rescale(self, training: Training) -> Self:
        return replace(self.fit(training), indicated=self.indicated)

    def unclipped(self) -> Self:
        return replace(self, scaling=self.scaling.unclipped())

    def transform(self, cells: Cells, out: Output) -> None:
        numbers = self.read(cells)
        if numbers.sparse is not None:
            self._transform_sparse(numbers, numbers.sparse, cells, out)
            return
        for rows, block in numbers.blocks():
            out.put_block(rows, self.prepare(block, numbers, cells, out))

    def prepare(self, block: Floats, numbers: NumberBlocks, cells: Cells, out: Output) -> Floats:
        """The prepared columns of one block of `numbers`. `out` gets only the counts."""
        scaled = self._scale(block, None, numbers, cells, out)
        if not len(self.indicated):
            return scaled
        return np.hstack([scaled, self._indicators(block[:, self.indicated], out.step)])

    def in_training(self, training: Training) -> NumberBlocks:
        if self not in training.numbers:
            training.numbers[self] = self.read(training.cells)
        return training.numbers[self]

    def read(self, cells: Cells) -> NumberBlocks:
        source: Any = cells.table.cells
        picked = None
        if isinstance(source, tuple):
            source = [read_numbers(cells, at, self.format) for at in self._list]
        elif cells.positions is not None:
            picked = cells.positions[self.columns]
        elif source.shape[1] != self.scaling.width:
            picked = self.columns
        return NumberBlocks(source, picked, cells.rules.missing_numbers, self.format.knee)

    @cached_property
    def _list(self) -> list[int]:
        columns: list[int] = self.columns.tolist()
        return columns

    def _scale(
        self, block: Floats, places: Any, numbers: NumberBlocks, cells: Cells, out: Output
    ) -> Floats:
        """`block` has every column, or else those at `places`."""
        scaled, missing, out_of_range, refused = self.scaling.write(block, places)
        if refused or (missing and cells.rules.refuses_missing):
            bad = np.isinf(block) | ~(np.abs(scaled) <= LARGEST)
            first = (bad if refused else np.isnan(block)).nonzero()[1][0]
            raise self._refusal(int(first if places is None else places[first]), numbers, cells)
        out.missing += missing
        out.out_of_range += out_of_range
        if self.format.is_time:
            # Later rows are expected here, and the newest training rows are the best guide to them.
            scaled = scaled.clip(*self._limits[:, slice(None) if places is None else places])
        return scaled

    def _refusal(self, at: int, numbers: NumberBlocks, cells: Cells) -> InvalidInput:
        """The error for a column that has a bad cell, with all the rows that have such a cell."""
        values, column = numbers.column(at), cells.position(int(self.columns[at]))
        if len(rows := np.flatnonzero(np.isinf(values))):
            message = "the value is infinite; put a finite number or a missing value in its place"
            return NotFinite(message, code="not_finite", **place(cells.table, column, rows))
        scaled = self.scaling.write(values[None], np.full(len(values), at))[0]
        if len(rows := np.flatnonzero(~(np.abs(scaled) <= LARGEST))):
            return InvalidInput(
                "the value is too large to compute with; a prepared value can be up to "
                f"{LARGEST:g}",
                code="too_large",
                setting="scale=True",
                **place(cells.table, column, rows),
            )
        return missing_value(cells.table, column, np.flatnonzero(np.isnan(values)))

    @cached_property
    def _limits(self) -> Floats:
        return np.array([self.scaling.figure(LOW), self.scaling.figure(HIGH)])

    def _indicators(self, cells: Floats, step: float) -> Floats:
        return np.where(self.scaling.is_missing(cells, self.indicated), step, 0.0)

    def _transform_sparse(
        self, numbers: NumberBlocks, matrix: csr_array, cells: Cells, out: Output
    ) -> None:
        matrix = _with_entries(matrix, self.scaling.moving_zero)
        step = _BLOCK_ENTRIES * numbers.rows // (matrix.nnz + 1) + 1
        for start in range(0, numbers.rows, step):
            rows = slice(start, min(start + step, numbers.rows))
            starts = matrix.indptr[start : rows.stop + 1]
            columns = matrix.indices[starts[0] : starts[-1]]
            entries = matrix.data[None, starts[0] : starts[-1]]
            scaled = self._scale(entries, columns, numbers, cells, out)
            kept = np.flatnonzero(scaled != 0)
            lengths = np.diff(kept.searchsorted(starts - starts[0]))
            out.put_entries(rows, lengths, columns[kept], scaled.take(kept))
            if len(self.indicated):
                marks = self._indicators(numbers.take(rows, self.indicated), out.step)
                places = self.scaling.width + marks.nonzero()[1]
                out.put_entries(rows, (marks > 0).sum(axis=1), places, marks[marks > 0])


def runs_of(columns: Indices) -> Indices:
    ends = np.ones((len(columns), 2), np.bool_)
    ends[1:, 0] = ends[:-1, 1] = columns[1:] != columns[:-1] + 1
    return np.add.outer(columns, np.arange(2))[ends].reshape(-1, 2)


def _note_missing(
    training: Training, column: int, missing: NDArray[np.bool_], *, is_tick: bool
) -> bool:
    """Warn of a column's missing values, and say whether they should have an indicator.

    A tick has one value or none, so being missing is all that it says.
    """
    if not missing.any():
        return False
    training.findings.add("imputed", "missing values were imputed", column)
    table = training.tabulate(missing, 2)
    sides = training.tabulate(missing, 2, split=True)
    sides *= (sides[:, 1].sum(axis=1) >= _FEWEST_MISSING)[:, None, None]
    is_related = bool(
        is_tick
        or are_significant(table, _INDICATOR_LEVEL)[0]
        or chi_squared(table[0])[0] > _STRONG_SHARE * table.sum()
        or are_significant(sides, _INTERACTION_LEVEL).any()
    )
    if is_related:
        training.occupied += np.average(missing, weights=training.weights)
    return is_related


def read_numbers(cells: Cells, at: int, form: NumberFormat) -> NDArray[Any]:
    column, table = cells.column(at), cells.table
    if isinstance(column, NumberColumn):
        values = with_nan(column)
        if column.is_time and len(rows := np.flatnonzero(~np.isnan(values))):
            raise _not_numbers("a time", place(table, cells.position(at), rows))
        return values
    mark = mark_to_read(cells, at, column, form.decimal)
    values, bad = column.parsed(Numerals).values(form, mark, cells.rules)
    if bad.any() and len((marked := marked_cells(column, bad))[0]):
        raise _not_numbers(marked[1], place(table, cells.position(at), marked[0]))
    return np.append(values, np.nan)[column.codes]


def read_weights(data: LabelledTable, decimal: str) -> Floats:
    """Sample weights that came as text, read like one more column. A missing one is NaN."""
    assert isinstance(data.weights, TextColumn)
    others = data.table.cells if isinstance(data.table.cells, tuple) else ()
    table = Table((data.weights, *others), decimal=decimal)
    cells = Cells(table, Rules(), None, dict.fromkeys(range(table.shape[1]), ""))
    try:
        return read_numbers(cells, 0, NumberFormat())
    except InvalidInput as error:
        if error.code == "bad_number":
            message = "the sample weight is not a number"
            raise InvalidInput(message, code="bad_weight", rows=error.rows) from None
        error.column = None
        raise


def _not_numbers(what: str, where: dict[str, Any]) -> InvalidInput:
    return InvalidInput(
        f"the model reads numbers here, and cannot read {what}; correct the cells, or fit with "
        "another type for the column",
        code="bad_number",
        setting="categorical",
        **where,
    )


def _with_entries(matrix: csr_array, columns: Indices) -> csr_array:
    """The same matrix, with an entry in every row of these columns, which were mostly full."""
    if not len(columns):
        return matrix
    cells, count = matrix.tocoo(), matrix.shape[0]
    rows = np.append(cells.row, np.arange(count).repeat(len(columns)))
    places = np.append(cells.col, np.tile(columns, count))
    return csr_array((np.pad(cells.data, (0, len(rows) - cells.nnz)), (rows, places)), matrix.shape)
