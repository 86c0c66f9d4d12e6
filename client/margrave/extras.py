"""The optional parts of the distribution."""

from importlib.util import find_spec

from margrave.errors import MargraveError


class MissingExtra(MargraveError, ImportError):
    """An optional part of Margrave is not installed."""


def require(extra: str, *modules: str) -> None:
    """Raise the command that installs `extra` if one of its modules is absent. Imports nothing."""
    for module in modules:
        if find_spec(module) is None:
            raise MissingExtra(
                f"this needs Margrave's {extra!r} extra, since {module} is not installed. "
                f'In a clone of Margrave, run: pip install ".[{extra}]"'
            )
