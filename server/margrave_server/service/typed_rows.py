"""Rows as a person types them in JSON: objects of named values, or lists of values.

A batch has many cells, so each pass over them is a loop in C, such as `map` or `np.fromiter`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, count
from types import NoneType
from typing import Any, AnyStr

import numpy as np
from numpy.typing import NDArray

from margrave.errors import LimitExceeded, Malformed, NotFinite
from margrave.spelling import without_mark
from margrave_server.features.table import Column, NumberColumn, Table, TextColumn
from margrave_server.learn.work import checkpoint
from margrave_server.service.limits import Limits

_NUMBER_TYPES = {float, int}
# A name that one row has takes a cell in every row, so n rows could ask for n² cells.
_FREE_CELLS = 2**16
_CELLS_PER_VALUE = 32


def table_of_rows(
    rows: Sequence[Any], names: tuple[str, ...] | None, limits: Limits, first_row: int = 0
) -> Table:
    """`rows` is at least one JSON value."""
    limits.check("rows", len(rows))
    form = type(rows[0])
    if form not in (dict, list) or len(set(map(type, rows))) > 1:
        raise Malformed(
            'rows must be all objects, as in [{"x": 1, "y": 2}], or all lists, as in [[1, 2]]',
            rows=[
                first_row + _first(form not in (dict, list) or type(r) is not form for r in rows)
            ],
        )
    if form is dict:
        if names:
            raise Malformed("rows that are objects carry their own names; leave 'names' out")
        names = _names(rows, limits)
        width, cells = len(names), list(chain.from_iterable(map(row.get, names) for row in rows))
    else:
        limits.check("columns", width := len(rows[0]))
        if len(set(map(len, rows))) > 1:
            at = _first(len(row) != width for row in rows)
            raise Malformed(
                f"it has {len(rows[at])} values but the first has {width}", rows=[first_row + at]
            )
        cells = list(chain.from_iterable(rows))
    if _NUMBER_TYPES.issuperset(map(type, cells)):
        matrix = number_array(cells).reshape(len(rows), width)
        if not may_be_rounded(matrix):
            return Table(matrix, names, first_row)
    try:
        return Table(tuple(_column(cells[at::width]) for at in range(width)), names, first_row)
    except TypeError:
        at = _first(isinstance(cell, list | dict) for cell in cells)
        raise Malformed(
            "it holds a list or an object; a cell is a number, text, true, false or null",
            rows=[first_row + at // width],
            column=names[at % width] if names and len(names) == width else None,
        ) from None


def number_array(values: Sequence[Any]) -> NDArray[np.float64]:
    """None becomes NaN."""
    try:
        return np.fromiter(values, np.float64, len(values))
    except OverflowError:
        raise NotFinite("a whole number is too large for a 64-bit float") from None


def may_be_rounded(numbers: NDArray[np.float64]) -> bool:
    """Past 2⁵³ two whole numbers can become one float, so such codes are passed on as text."""
    return bool(np.count_nonzero(abs(numbers) >= 2.0**53))


def factorise(cells: Sequence[AnyStr | None]) -> tuple[NDArray[np.int32], tuple[AnyStr, ...]]:
    """Each cell's position among the distinct texts, and those. None is a missing value."""
    positions: dict[Any, int] = defaultdict(count().__next__, {None: -1})
    codes = np.fromiter(map(positions.__getitem__, cells), np.int32, len(cells))
    return codes, tuple(positions)[1:]


def _first(faults: Iterable[bool]) -> int:
    return next(position for position, is_faulty in enumerate(faults) if is_faulty)


def _names(rows: Sequence[dict[str, Any]], limits: Limits) -> tuple[str, ...]:
    """An object has no order, so the names are sorted."""
    names = set(chain.from_iterable(rows))
    limits.check("columns", len(names))
    if len(rows) * len(names) > _FREE_CELLS + _CELLS_PER_VALUE * sum(map(len, rows)):
        raise LimitExceeded(
            f"{len(rows):,} rows with {len(names):,} names among them are almost all missing "
            "values; give the rows the same names, or send a sparse matrix"
        )
    return tuple(sorted(names))


def _column(cells: Sequence[Any]) -> Column:
    """Raises TypeError for a cell that is a list or an object."""
    checkpoint()
    types = set(map(type, cells)) - {NoneType}
    if types & {list, dict}:
        raise TypeError
    if str not in types:
        values = number_array(cells)
        if types == {bool}:
            return NumberColumn(values == 1, np.isnan(values))
        if types != {int} or not may_be_rounded(values):
            return NumberColumn(values)
    return TextColumn(*factorise(cells if types == {str} else list(map(as_text, cells))))


def as_text(cell: str | float | bool | None) -> str | None:
    """A number or a truth value, as it was typed."""
    if cell is None or isinstance(cell, str):
        return cell
    return without_mark(str(cell).lower().removesuffix(".0")) if cell == cell else None
