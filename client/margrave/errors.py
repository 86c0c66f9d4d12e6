"""The exception tree. The server raises these, and the SDK raises the same ones again."""

from collections.abc import Iterable, Sized
from itertools import islice
from typing import Any, Self

from margrave.wording import listed, shown

# As many as fit in a gRPC status beside the message.
_MOST_ROWS = 300


class Diagnostic:
    """What errors and warnings share: prose, and fields that each interface words in its own way.

    Attributes:
        message: The cause, with no row numbers and none of the SDK's syntax.
        code: A stable name for the cause, such as "bad_number". Empty if the class says it all.
        setting: The setting that would cure it, as the SDK spells it, such as "scale=False" or
            "categorical". Alternatives are joined by " or ".
        rows: The first 300 of the rows at fault, counted from zero.
        row_count: How many rows are at fault.
        column: The column at fault.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "",
        setting: str = "",
        rows: Iterable[int] = (),
        row_count: int = 0,
        column: str | None = None,
    ) -> None:
        self.message, self.code, self.setting, self.column = message, code, setting, column
        rows = rows if isinstance(rows, Sized) else list(rows)
        self.rows = tuple(int(row) for row in islice(rows, _MOST_ROWS))
        self.row_count = max(row_count, len(rows))

    def render(
        self, *, unit: str = "row", rows: Iterable[int] | None = None, remedy: str | None = None
    ) -> str:
        """As in "row 3, column 'x': the cause (set scale=False)".

        Another interface gives its own numbers for the rows and its own words for the setting.
        """
        places = []
        if numbers := list(self.rows if rows is None else rows):
            count = max(self.row_count, len(numbers))
            places.append(f"{unit}{'s' * (count > 1)} {listed(numbers, count=count)}")
        if self.column is not None:
            places.append(f"column {shown(self.column)}")
        text = f"{', '.join(places)}: {self.message}" if places else self.message
        if remedy is None:
            remedy = self.setting and f"set {self.setting}"
        return f"{text} ({remedy})" if remedy else text


class MargraveError(Diagnostic, Exception):
    """The base of every error. Its text follows its fields, so `rows` can be renumbered."""

    def __str__(self) -> str:
        return self.render()


class InvalidInput(MargraveError, ValueError):
    """A setting, a name, a label or a cell cannot be used."""


class Malformed(InvalidInput):
    """A message or a model file contradicts itself, or an upload is incomplete."""


class WrongColumns(InvalidInput):
    """The table has the wrong width, or lacks a column of the model."""


class NotFinite(InvalidInput):
    """A cell is infinite."""


class OneClass(InvalidInput):
    """The labels have only one class."""


class NotSeparable(InvalidInput):
    """No hard margin exists. The classes' convex hulls meet in a combination of `rows`."""


class NotConverged(InvalidInput):
    """The solver cannot reach its tolerance with these settings."""


class InUse(InvalidInput):
    """An alias names the version that was to be deleted."""


class IncompatibleVersion(InvalidInput):
    """An alias would move to a version that needs other columns or has another type of label."""


class NotFound(MargraveError):
    """There is no such model, version or alias."""


class LimitExceeded(MargraveError):
    """The request is past one of the server's limits."""


class StoreFull(LimitExceeded):
    """The store has no room."""


class Unauthenticated(MargraveError):
    """The token is missing or wrong."""


class PermissionDenied(Unauthenticated):
    """The token's role or prefix does not allow the call."""


class Unavailable(MargraveError):
    """The server, a worker or the store cannot be reached. A later try may work."""


class StoreMisconfigured(Unavailable):
    """The store refuses the server, or lacks a guarantee that it needs. An operator must act."""


class DeadlineExceeded(MargraveError):
    """The call's deadline passed."""


class DamagedModel(MargraveError):
    """A version's stored file, or an entry of its name's log, is damaged."""


class NewerFormat(MargraveError):
    """A model file or a log entry was written by a newer release. It is not damaged."""


class Cancelled(MargraveError):
    """The caller gave up."""


class Notice(Diagnostic, str):
    """A warning: its rendered text, with the fields of an error."""

    def __new__(cls, message: str, **fields: Any) -> Self:
        return str.__new__(cls, Diagnostic(message, **fields).render())

    @classmethod
    def of(cls, text: str) -> "Notice":
        return text if isinstance(text, Notice) else cls(text)


class MargraveWarning(UserWarning):
    """Something was imputed, left out or is in doubt, and the call went on."""

    @property
    def notice(self) -> Notice:
        return Notice.of(self.args[0])
