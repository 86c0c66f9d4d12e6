"""The error for a caller's argument that does not fit its field of a message."""

import reprlib

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from margrave.errors import InvalidInput

_REMEDIES = {
    FieldDescriptor.CPPTYPE_STRING: "; give text",
    FieldDescriptor.CPPTYPE_DOUBLE: "; give a number",
    FieldDescriptor.CPPTYPE_INT32: "; give a whole number",
    FieldDescriptor.CPPTYPE_INT64: "; give a whole number",
    FieldDescriptor.CPPTYPE_BOOL: "; give True or False",
}


def misfit(message: Message, name: str, value: object) -> InvalidInput:
    remedy = _REMEDIES.get(message.DESCRIPTOR.fields_by_name[name.lower()].cpp_type, "")
    return InvalidInput(f"{name} cannot be {reprlib.repr(value)}{remedy}")
