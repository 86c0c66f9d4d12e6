"""Model names, aliases and references, and how a name becomes a folder."""

import re
import reprlib

from margrave.errors import InvalidInput

LATEST = "latest"
PROMOTED = "prod"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_SPELLING = "1 to 100 ASCII letters, digits, '_', '-' and '.'"


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def check_name(name: str) -> None:
    if not is_name(name):
        raise InvalidInput(
            f"{reprlib.repr(name)} is not a model name: use {_SPELLING}, "
            "starting with a letter or digit"
        )


def check_alias(alias: str) -> None:
    if not is_name(alias) or alias[0].isdigit() or alias == LATEST:
        raise InvalidInput(
            f"{reprlib.repr(alias)} is not an alias: use {_SPELLING}, "
            f"starting with a letter, and not {LATEST!r}"
        )


def split_reference(reference: str) -> tuple[str, str]:
    """The name, and the version number, alias or "latest" after "@" if there is one."""
    name, at, selector = reference.partition("@")
    check_name(name)
    if at and not is_name(selector):
        raise InvalidInput(f"after '{name}@' comes a version number, an alias or {LATEST!r}")
    return name, selector


def folder_of(name: str) -> str:
    """Capitals are marked, so that names stay apart on file systems that ignore case."""
    return re.sub("[A-Z]", lambda capital: "!" + capital[0].lower(), name)


def name_of(folder: str) -> str:
    return re.sub("!([a-z])", lambda marked: marked[1].upper(), folder)
