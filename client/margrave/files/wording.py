"""Pieces of messages."""

from collections.abc import Sequence


def shown(text: object, most: int = 60) -> str:
    """A user's text as a message quotes it."""
    text = str(text)
    return repr(text if len(text) <= most else f"{text[: most - 1]}…")


def listed(items: list[str], most: int = 5) -> str:
    """The first few items in words, with a count of the rest."""
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def places(unit: str, lines: Sequence[int]) -> str:
    """For example, "line 3" or "rows 3, 4 and 9"."""
    return f"{unit}{'s' * (len(lines) > 1)} {listed([str(line) for line in lines])}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
