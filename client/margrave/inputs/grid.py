"""Cells and column labels, whatever container they came in."""

import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from margrave.errors import InvalidInput
from margrave.inputs.columns import Column, from_array
from margrave.wording import nearest

if TYPE_CHECKING:
    from scipy.sparse import csr_array

LARGEST_EXACT_WHOLE = 2**53


@dataclass(slots=True)
class Grid:
    """Cells that are not yet checked.

    Attributes:
        keys: The container's column labels. They are names unless all are numbers.
        original: Gives a key's column in its own type, where a matrix has merged the types.
        notation: What `notation_of` gives for a `RawTable`.
    """

    cells: "NDArray[Any] | csr_array | list[Column]"
    keys: list[Any] | None = None
    original: Callable[[Any], Column] | None = None
    notation: bytes = b""

    @property
    def shape(self) -> tuple[int, ...]:
        if isinstance(self.cells, list):
            return len(self.cells[0]) if self.cells else 0, len(self.cells)
        return self.cells.shape

    @property
    def names(self) -> list[str]:
        if self.keys is None or all(isinstance(key, int | float | np.number) for key in self.keys):
            return []
        return [str(key) for key in self.keys]

    def server_name(self, key: Any, role: str) -> str:
        """What the server calls a column that the caller knows by its label or its position."""
        names, keys = self.names, self.keys or []
        if keys and not names:
            return str(self._position(key, role))
        if key not in keys and isinstance(key, int | np.integer) and 0 <= key < len(names):
            return names[key]
        return str(key)

    def pop(self, key: Any, role: str) -> Column:
        """Take a column out. The caller's own container is not changed."""
        column, keys, position = self.get(key, role), self.keys or [], self._position(key, role)
        self.keys = keys[:position] + keys[position + 1 :]
        if isinstance(self.cells, list):
            del self.cells[position]
        elif isinstance(self.cells, np.ndarray):
            self.cells = np.delete(self.cells, position, axis=1)
        return column

    def get(self, key: Any, role: str) -> Column:
        position = self._position(key, role)
        if isinstance(self.cells, list):
            return self.cells[position]
        return self.original(key) if self.original else from_array(self.cells[:, position])

    def _position(self, key: Any, role: str) -> int:
        keys = self.keys or []
        if keys.count(key) != 1:
            raise InvalidInput(_not_one_column(key, keys, role), column=str(key))
        return keys.index(key)


def is_exact(matrix: NDArray[Any]) -> bool:
    """Whether whole numbers are sure to have kept their values on becoming floats here."""
    if matrix.dtype.kind != "f" or not matrix.size:
        return True
    return not np.fmax.reduce(np.abs(matrix), axis=None) >= np.float64(LARGEST_EXACT_WHOLE)


def _not_one_column(key: Any, keys: list[Any], role: str) -> str:
    start = f"{role} names this column, but X has"
    if not keys:
        return f"{start} no column names; give one value for each row"
    if key in keys:
        return f"{start} {keys.count(key)} of that name"
    if near := nearest(str(key), map(str, keys)):
        return f"{start} none of that name; did you mean {reprlib.repr(near)}?"
    return f"{start} only {reprlib.repr(keys)}"
