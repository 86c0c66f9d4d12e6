"""One column, from an array or from Python objects."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from numbers import Complex, Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from margrave.spelling import without_mark

# Known by name, so that pandas need not be imported.
_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_SECOND = np.timedelta64(1, "s")


@dataclass(slots=True)
class Numbers:
    """Numbers or truth values. NaN is a missing value, as is a cell marked in `missing`."""

    values: NDArray[Any]
    missing: NDArray[np.bool_] | None = None
    is_time: bool = False

    def __len__(self) -> int:
        return len(self.values)


@dataclass(slots=True)
class Coded:
    """Positions in `values`, which stand for their text. A negative position is a missing value."""

    codes: NDArray[np.int32]
    values: list[Any]
    is_category: bool = False

    def __len__(self) -> int:
        return len(self.codes)


@dataclass(slots=True)
class Unsendable:
    """Cells that are not single values. `what` says what they are, in the plural."""

    rows: int
    what: str

    def __len__(self) -> int:
        return self.rows


Column: TypeAlias = Numbers | Coded | Unsendable


def from_array(array: NDArray[Any]) -> Column:
    kind = array.dtype.kind
    if array.ndim != 1:
        return Unsendable(len(array), "arrays")
    # The first test spares plain arrays the import of numpy.ma.
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        column, missing = from_array(array.data), np.ma.getmaskarray(array)
        if isinstance(column, Numbers) and kind != "O":
            return Numbers(column.values, missing, column.is_time)
        return from_objects(array.tolist())
    if kind in "biuf":
        return Numbers(array)
    if kind == "M":
        return Numbers(_seconds(array - np.datetime64(0, "s")), is_time=True)
    if kind == "m":
        return Numbers(_seconds(array))
    return from_objects(array.tolist())


def _seconds(spans: NDArray[Any]) -> NDArray[np.float64]:
    # Whole seconds apart from the rest, so that the result does not depend on the array's unit.
    whole = spans.astype("m8[s]")
    seconds: NDArray[np.float64] = whole / _SECOND
    if np.datetime_data(spans.dtype)[0] not in ("Y", "M"):
        seconds += (spans - whole) / _SECOND
    return seconds


def from_objects(cells: Sequence[Any]) -> Column:
    sorts = {_sort_of(kind) for kind in set(map(type, cells))}
    missing = None
    if "missing" in sorts:
        sorts.remove("missing")
        missing = np.array([_sort_of(type(cell)) == "missing" for cell in cells])
    if sorts <= {"truth", "whole", "real"}:
        dtype = bool if sorts == {"truth"} else float if "real" in sorts else np.int64
        filled = cells if missing is None else [0 if is_missing(cell) else cell for cell in cells]
        try:
            return Numbers(np.array(filled, dtype), missing)
        except OverflowError:
            return _factorise(cells)
    if strange := sorts & {"collections", "complex numbers"}:
        return Unsendable(len(cells), min(strange))
    # pandas marks a missing value with a float NaN in a column of any type.
    if sorts - {"real"} in ({"time"}, {"span"}):
        present = {_sort_of(type(cell)) for cell in cells if not is_missing(cell)}
        if "real" not in present:
            seconds = [np.nan if is_missing(cell) else _cell_seconds(cell) for cell in cells]
            return Numbers(np.array(seconds), is_time="time" in sorts)
    return _factorise(cells)


def is_missing(cell: Any) -> bool:
    return _sort_of(type(cell)) == "missing" or bool(cell != cell)


def _find_sort(kind: type) -> str:
    if kind.__name__ in _MISSING_TYPES:
        return "missing"
    sorts: dict[str, tuple[type, ...]] = {
        "text": (str, bytes),
        "truth": (bool, np.bool_),
        "time": (date, np.datetime64),
        "span": (timedelta, np.timedelta64),
        "whole": (Integral,),
        "real": (Real, Decimal),
        "complex numbers": (Complex,),
        "collections": (Collection,),
    }
    return next((sort for sort, kinds in sorts.items() if issubclass(kind, kinds)), "text")


_sort_of: Callable[[type], str] = cache(_find_sort)


def _cell_seconds(cell: date | timedelta | np.datetime64 | np.timedelta64) -> float:
    """A time without a zone is taken as UTC."""
    if isinstance(cell, np.datetime64):
        cell = cell - np.datetime64(0, "s")
    if isinstance(cell, np.timedelta64):
        return float(_seconds(np.array([cell]))[0])
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _factorise(cells: Sequence[Any]) -> Coded:
    try:
        positions = dict.fromkeys(cells, -1)
    except TypeError:
        return _factorise([None if is_missing(cell) else str(cell) for cell in cells])
    values = [cell for cell in positions if not is_missing(cell)]
    positions.update(zip(values, range(len(values)), strict=True))
    return Coded(np.fromiter(map(positions.__getitem__, cells), np.int32, len(cells)), values)


def text_of(value: Any, is_category: bool = False) -> str:
    if isinstance(value, str):
        # A subclass, such as an enumeration, may print as something other than its text.
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if is_category else without_mark(str(value))


def narrow(codes: NDArray[np.int32], values: list[Any]) -> tuple[NDArray[np.int32], list[Any]]:
    """The same cells, with only the values that they use."""
    used, positions = np.unique(codes, return_inverse=True)
    missing = int(np.searchsorted(used, 0))
    return (positions - missing).astype(np.int32), [
        values[code] for code in used[missing:].tolist()
    ]
