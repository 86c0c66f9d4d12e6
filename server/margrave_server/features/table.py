"""Input as it arrives: not yet matched, typed, imputed or scaled."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave.errors import InvalidInput
from margrave.specs import Label
from margrave.wording import listed, shown
from margrave_server.learn.arrays import Floats, Indices

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class NumberColumn:
    """Numbers or truth values of any NumPy type. NaN is missing, as is a cell in `gaps`."""

    values: NDArray[Any]
    gaps: NDArray[np.bool_] | None = None
    is_time: bool = False


@dataclass(frozen=True, eq=False)
class TextColumn:
    """Positions in `texts`, or -1 for a missing value. `texts` may be unused or repeated."""

    codes: NDArray[np.int32]
    texts: tuple[str, ...]
    is_category: bool = False

    @cached_property
    def _parsed(self) -> dict[object, Any]:
        return {}

    def take(self, rows: Indices) -> "TextColumn":
        taken = replace(self, codes=self.codes[rows])
        vars(taken)["_parsed"] = self._parsed
        return taken

    def parsed(self, parse: Callable[[tuple[str, ...]], T]) -> T:
        """`parse(texts)`, computed once for type inference, the fit and every fold."""
        if parse not in self._parsed:
            self._parsed[parse] = parse(self.texts)
        result: T = self._parsed[parse]
        return result

    def totals(self, weights: Floats | None = None) -> Floats:
        """The rows, or the weight, that each text has."""
        return np.bincount(self.codes + 1, weights, len(self.texts) + 1)[1:].astype(np.float64)


Column: TypeAlias = NumberColumn | TextColumn


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of input.

    Attributes:
        cells: A matrix of any real type (perhaps read-only), a well-formed CSR matrix, or at least
            one column. Cells may be NaN or infinite.
        first_row: The number that messages give to the first row.
        origins: If the rows were taken from another table, their numbers there.
        missing_values, decimal: As in `ColumnRoles`, for this table alone, beside a model's rules.
    """

    cells: NDArray[Any] | csr_array | tuple[Column, ...]
    names: tuple[str, ...] | None = None
    first_row: int = 0
    origins: Indices | None = None
    missing_values: tuple[str, ...] = ()
    decimal: str = ""

    @property
    def shape(self) -> tuple[int, int]:
        if not isinstance(self.cells, tuple):
            return self.cells.shape[0], self.cells.shape[1]
        first = self.cells[0]
        rows = len(first.values if isinstance(first, NumberColumn) else first.codes)
        return rows, len(self.cells)

    def written_with(self, missing_values: tuple[str, ...], decimal: str) -> "Table":
        """With a notation of its own, which is checked as a fit's is."""
        if not (missing_values or decimal):
            return self
        ColumnRoles(missing_values=missing_values, decimal=decimal)
        return replace(self, missing_values=missing_values, decimal=decimal)

    def row_numbers(self, rows: Indices) -> Indices:
        """What messages call these rows."""
        return rows + self.first_row if self.origins is None else self.origins[rows]


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """Each row's position in `values`, which are of one type and may be unused or repeated.

    A negative position is a missing label. table.proto explains the two flags.
    """

    codes: NDArray[np.int32] | Indices
    values: tuple[Label, ...]
    drop_missing: bool = False
    untyped: bool = False


@dataclass(frozen=True, eq=False)
class LabelledTable:
    """An upload, or one chunk of it. Its lengths are equal; its values are not yet checked."""

    table: Table
    labels: LabelColumn
    weights: Floats | TextColumn | None = None


# Every cell is compared with each of them.
_MOST_MISSING_VALUES = 100
_CHOICES = {
    "decimal": ("point", "comma", "either"),
    "date_order": ("dmy", "mdy", "ymd"),
    "label_case": ("keep", "ignore"),
}


@dataclass(frozen=True)
class ColumnRoles:
    """What the caller says of a training table. table.proto explains the fields.

    Attributes:
        measured: Positions that are never taken for identifiers.
    """

    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    missing_values: tuple[str, ...] = ()
    decimal: str = ""
    date_order: str = ""
    label_case: str = ""
    categorical_labels: bool = False
    groups: str = ""
    order_by: str = ""
    measured: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        if len(self.missing_values) > _MOST_MISSING_VALUES:
            raise InvalidInput(
                f"there can be up to {_MOST_MISSING_VALUES} spellings of a missing value",
                code="bad_setting",
                setting="missing_values",
            )
        for setting, choices in _CHOICES.items():
            if (given := getattr(self, setting)) and given not in choices:
                raise InvalidInput(
                    f"{shown(given)} is not one of {listed(choices)}",
                    code="bad_setting",
                    setting=setting,
                )
