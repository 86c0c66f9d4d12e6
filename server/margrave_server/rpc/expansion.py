"""A guard against messages that grow when they are parsed.

An empty nested message is two bytes on the wire and about eighty in memory, and protobuf holds the
GIL while it parses. So the fields of a large message are counted first, skipping their contents.
"""

from typing import Any

from margrave.errors import LimitExceeded, Malformed
from margrave_server.learn.work import checkpoint

_NESTED_BYTES, _FIELD_BYTES = 80, 16
_MOST_BYTES = 2**27
# No message of this size can pass that limit.
HARMLESS_BYTES = 2 * _MOST_BYTES // (_NESTED_BYTES + _FIELD_BYTES)

_TAG_END = 2**32
_VARINT, _DELIMITED = 0, 2
_FIXED_WIDTHS = {1: 8, 5: 4}


def check_expansion(data: bytes, descriptor: Any) -> None:
    """`descriptor` is that of the message's type."""
    memory, pending = 0, [(0, len(data), descriptor)]
    while pending:
        at, end, descriptor = pending.pop()
        fields = descriptor.fields_by_number
        while at < end:
            checkpoint()
            tag, at = _varint(data, at)
            if (form := tag & 7) == _DELIMITED:
                length, start = _varint(data, at)
                at = start + length
                if tag < _TAG_END and (field := fields.get(tag >> 3)) and field.message_type:
                    pending.append((start, min(at, end), field.message_type))
                    memory += _NESTED_BYTES
            elif form == _VARINT:
                at = _varint(data, at)[1]
            else:
                at += _FIXED_WIDTHS.get(form, 0)
            memory += _FIELD_BYTES
            if memory > _MOST_BYTES:
                raise LimitExceeded(
                    "the message has millions of separate parts; send its rows in several "
                    "messages, or packed as 'dense', 'sparse' or 'columns'"
                )


def _varint(data: bytes, start: int) -> tuple[int, int]:
    """The number that begins at `start`, and the position after it."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * count
        if byte < 128:
            return value, start + count + 1
    raise Malformed("the message is not valid protobuf")
