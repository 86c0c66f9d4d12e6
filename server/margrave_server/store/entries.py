"""The entries of a name's log, as they are stored: renaming a field here changes the format.

A reader ignores a key that it does not know, so a later release may add keys. To change what an
entry means, it must use a new action or a higher "format".
"""

import hashlib
import json
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, TypeAdapter, ValidationError

_FORMAT = 2
_ACTIONS = ("fit", "alias", "delete")


@dataclass(frozen=True, kw_only=True)
class _Change:
    """`created` is the time, and `actor` the name of the caller's token."""

    request_id: str = ""
    created: str = ""
    actor: str = ""


@dataclass(frozen=True, kw_only=True)
class Stored(_Change):
    """A fit or an import made a version. `summary` is what a listing shows of it."""

    action: Literal["fit"] = "fit"
    version: int
    file: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    kind: str
    size: int
    imported: bool = False
    summary: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Aliased(_Change):
    """An alias was pointed at a version, or with None removed."""

    action: Literal["alias"] = "alias"
    alias: str
    version: int | None
    rollback: bool = False


@dataclass(frozen=True, kw_only=True)
class Deleted(_Change):
    action: Literal["delete"] = "delete"
    version: int


@dataclass(frozen=True)
class Newer:
    """An entry that only a newer release understands. `alias` is one that it mentions."""

    alias: str


@dataclass(frozen=True)
class Damaged:
    """An entry that is missing, or is not what was written."""


Change: TypeAlias = Stored | Aliased | Deleted
Entry: TypeAlias = Change | Newer | Damaged

_CHANGE: TypeAdapter[Change] = TypeAdapter(Annotated[Change, Field(discriminator="action")])


def encode(change: Change) -> bytes:
    keys = {"format": _FORMAT, **vars(change)}
    return json.dumps(keys | {"checksum": _checksum(keys)}, separators=(",", ":")).encode()


def decode(data: bytes) -> tuple[Entry, bool]:
    """The entry, and whether a checksum vouches for it. Format 1 has none."""
    try:
        keys = json.loads(data)
        checksum, action, format_ = (
            keys.pop("checksum", None),
            keys["action"],
            keys.get("format", 1),
        )
        is_newer = format_ > _FORMAT
    except (ValueError, TypeError, KeyError, AttributeError):
        return Damaged(), False
    verified = checksum == _checksum(keys)
    if not verified and (checksum is not None or format_ == _FORMAT):
        return Damaged(), False
    if not is_newer:
        try:
            return _CHANGE.validate_python(keys), verified
        except ValidationError:
            # Without a checksum, an action that is nearly a known one is a damaged one.
            if not verified and get_close_matches(str(action), _ACTIONS):
                return Damaged(), False
    return Newer(str(keys.get("alias", ""))), verified


def _checksum(keys: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(keys, sort_keys=True).encode()).hexdigest()[:16]
