"""Pieces of messages, for the SDK, the command line and the server."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import islice

from margrave.spelling import fold

SHOWN = 5
# A suggestion compares the name with each of the others, which is slow.
_MOST_COMPARED = 2000
_LONGEST_COMPARED = 100


def shown(text: object, most: int = 60) -> str:
    """A user's text as a message quotes it."""
    text = str(text)
    return repr(text if len(text) <= most else f"{text[: most - 1]}…")


def listed(items: Sequence[object], most: int = SHOWN, *, count: int | None = None) -> str:
    """The first few of `count` items, as in "1, 2 and 7" or "1, 2, 3, 4, 5 and 95 more"."""
    words = [str(item) for item in items[:most]]
    if more := (count or len(items)) - len(words):
        words.append(f"{more:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def places(unit: str, lines: Sequence[int]) -> str:
    """For example, "line 3" or "rows 3, 4 and 9"."""
    return f"{unit}{'s' * (len(lines) > 1)} {listed(lines)}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def nearest(wanted: str, names: Iterable[str]) -> str | None:
    """The name that a mistyped one most likely means."""
    folded = {fold(name)[:_LONGEST_COMPARED]: name for name in islice(names, _MOST_COMPARED)}
    near = get_close_matches(fold(wanted)[:_LONGEST_COMPARED], folded, n=1)
    return folded[near[0]] if near else None
