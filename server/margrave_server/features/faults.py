"""Errors that point at cells, and stay short however many there are."""

import reprlib
from collections.abc import Sequence

from margrave.errors import InvalidInput
from margrave.wording import SHOWN, listed
from margrave_server.features.table import Table
from margrave_server.learn.arrays import Indices

_short = reprlib.Repr()
_short.maxstring = 60


def quoted(value: object) -> str:
    return _short.repr(value)


def column_name(names: tuple[str, ...] | None, position: int) -> str:
    return names[position] if names else str(position)


def column_list(names: tuple[str, ...] | None, positions: Sequence[int]) -> str:
    shown = [quoted(names[at]) if names else at for at in positions[:SHOWN]]
    return f"column{'s' * (len(positions) > 1)} {listed(shown, count=len(positions))}"


def row_list(rows: Indices) -> str:
    if len(rows) == 1:
        return f"row {rows[0]}"
    if len(rows) <= SHOWN:
        return f"rows {listed(rows.tolist())}"
    return f"{len(rows):,} rows, starting with rows {listed(rows[:SHOWN].tolist())}"


def bad_cells(
    table: Table,
    position: int,
    rows: Indices,
    fault: str,
    remedy: str,
    kind: type[InvalidInput] = InvalidInput,
) -> InvalidInput:
    """The error for these rows of one column, counted within the table."""
    rows = rows + table.first_row
    return kind(
        f"{column_list(table.names, [position])} {fault} in {row_list(rows)}; {remedy}",
        rows=rows[:SHOWN],
        column=column_name(table.names, position),
    )
