"""Putting large arrays into a serialised message with one copy, where protobuf would make four.

A serialised message is its fields one after another, so fields can be added to the end of one.
"""

from typing import Any, TypeAlias

from numpy.typing import NDArray

# Runs of bytes that are yet to be joined.
Parts: TypeAlias = list[bytes | NDArray[Any]]

_LENGTH_DELIMITED = 2


def field(number: int, parts: Parts) -> Parts:
    """The field, numbered below 16, that holds these bytes or the message that they make."""
    head, length = bytearray([number << 3 | _LENGTH_DELIMITED]), sum(map(len, parts))
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    head.append(length)
    return [bytes(head), *parts]


def join(parts: Parts) -> bytes:
    return b"".join(parts)  # type: ignore[arg-type]
