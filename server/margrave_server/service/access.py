"""Who may do what: bearer tokens, their roles, and the names that they are limited to."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from margrave.errors import InvalidInput, PermissionDenied, Unauthenticated

_OPTION = re.compile(r"name=[\w.@:/+-]{1,100}|prefix=[\w.-]{1,100}", re.ASCII)


class Role(IntEnum):
    """Each may do all that those before it may."""

    NOBODY = 0
    METRICS = 1
    PREDICT = 2
    MANAGE = 3


@dataclass(frozen=True)
class Caller:
    """`name` is the token's, if it has one. It may use only models whose names have `prefix`."""

    role: Role
    name: str = ""
    prefix: str = ""

    def require(self, role: Role, model: str | None = None, action: str = "do this") -> None:
        """`model` is a name or a reference."""
        if self.role < role:
            raise PermissionDenied(
                f"this token may only predict, describe and list models; to {action}, use one "
                "with the manage role",
                code="role",
            )
        if model is not None and not model.startswith(self.prefix):
            raise PermissionDenied(
                f"this token may use only models whose names start with {self.prefix!r}",
                code="prefix",
            )


@dataclass(frozen=True)
class TokenSource:
    """Lines of tokens: the value of `flag`, or the file that it names."""

    flag: str
    role: Role
    lines: str | Path


class Tokens:
    """Tokens are looked up by their digests, so the time taken says nothing about them."""

    def __init__(self, sources: Sequence[TokenSource] = ()) -> None:
        self._sources = sources
        self.roles = {source.role for source in sources}
        # Without a token for calls, everyone may do everything.
        self.guard_calls = not self.roles <= {Role.METRICS}
        self.reload()

    def reload(self) -> None:
        """Read the files again. If one is unusable, this raises and the tokens stay as they are."""
        callers: dict[bytes, Caller] = {}
        for source in self._sources:
            if not (found := list(_read(source))):
                raise InvalidInput(f"{source.flag} is empty")
            for token, caller in found:
                if callers.setdefault(_digest(token), caller) != caller:
                    raise InvalidInput(
                        f"{source.flag} repeats a token with another role, name or prefix"
                    )
        self._callers = callers

    def identify(self, authorization: str, least: Role) -> Caller:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("this server needs a token: send 'authorization: Bearer TOKEN'")
        caller = self._callers.get(_digest(token.strip()))
        if caller is None or caller.role < least:
            raise Unauthenticated("the token is not one that this server accepts")
        return caller


def _read(source: TokenSource) -> Iterator[tuple[str, Caller]]:
    for token, *words in filter(None, map(str.split, _lines(source.lines))):
        options = dict(word.split("=") for word in words if _OPTION.fullmatch(word))
        is_token = token.isascii() and token.isprintable() and not _OPTION.fullmatch(token)
        if not is_token or len(options) != len(words):
            raise InvalidInput(
                f"{source.flag}: a token is printable ASCII, without spaces, and only "
                "name=NAME and prefix=PREFIX may follow it"
            )
        yield token, Caller(source.role, **options)


def _lines(source: str | Path) -> list[str]:
    """A file's comments are left out, or a token that was commented out would work with its "#"."""
    if isinstance(source, str):
        return source.splitlines()
    try:
        lines = source.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise InvalidInput(f"{str(source)!r} cannot be read: {error.strerror}") from None
    return [line for line in lines if not line.lstrip().startswith("#")]


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
