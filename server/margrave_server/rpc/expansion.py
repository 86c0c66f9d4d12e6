"""A guard against messages that grow when they are parsed.

An empty nested message is two bytes on the wire and about eighty in memory, and protobuf holds the
GIL while it parses. So the fields of a large message are counted first, skipping their contents.
"""

from functools import cache
from typing import Any

from margrave.errors import LimitExceeded, Malformed
from margrave_server.learn.work import checkpoint

_NESTED_BYTES, _FIELD_BYTES = 80, 16
# Twice the default limit on a message, which allows about a million nested parts.
_MOST_BYTES = 2**27
# No message of this size can pass that limit.
HARMLESS_BYTES = 2 * _MOST_BYTES // (_NESTED_BYTES + _FIELD_BYTES)

_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


def check_expansion(data: bytes, descriptor: Any) -> None:
    """`descriptor` is that of the message's type."""
    memory, at, end, nested = 0, 0, len(data), _nested_types(descriptor)
    outer: list[tuple[int, dict[int, Any]]] = []
    while at < end or outer:
        if at >= end:
            at, (end, nested) = end, outer.pop()
            continue
        tag, at = _varint(data, at)
        memory += _FIELD_BYTES
        if (form := tag & 7) == _DELIMITED:
            length, at = _varint(data, at)
            if inner := nested.get(tag >> 3):
                outer.append((end, nested))
                end, nested = min(at + length, end), _nested_types(inner)
                memory += _NESTED_BYTES
            else:
                at += length
        elif form == _VARINT:
            at = _varint(data, at)[1]
        else:
            at += _FIXED_WIDTHS.get(form, 0)
        checkpoint()
        if memory > _MOST_BYTES:
            raise LimitExceeded(
                "the message has millions of separate parts; send its rows in several messages, "
                "or packed as 'dense', 'sparse' or 'columns'"
            )


@cache
def _nested_types(descriptor: Any) -> dict[int, Any]:
    return {field.number: field.message_type for field in descriptor.fields if field.message_type}


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number that begins at `at`, and the position after it."""
    value = shift = 0
    while at < len(data) and shift < 64:
        byte = data[at]
        at += 1
        if byte < 128:
            return value | byte << shift, at
        value |= (byte & 127) << shift
        shift += 7
    raise Malformed("the message is not valid protobuf")
