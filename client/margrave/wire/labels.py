"""Class labels."""

from collections.abc import Sequence

import numpy as np

from margrave.errors import InvalidInput, Malformed
from margrave.specs import Label
from margrave.v1 import table_pb2 as pb

_FIELDS = {bool: "booleans", int: "integers", float: "reals", str: "texts"}


def write_labels(message: pb.Labels, labels: Sequence[Label]) -> None:
    """Fill the list of the labels' type. Mixed numbers travel as reals, and other mixes as text."""
    values = [label.item() if isinstance(label, np.generic) else label for label in labels]
    types = {type(value) for value in values}
    if len(types) == 1 and types <= _FIELDS.keys():
        field = _FIELDS[types.pop()]
    elif types <= {int, float}:
        field = "reals"
    else:
        field, values = "texts", [str(value) for value in values]
    try:
        getattr(message, field).extend(values)
    except ValueError as error:
        raise InvalidInput(f"a label cannot be sent: {error}") from None


def read_labels(message: pb.Labels) -> tuple[Label, ...]:
    """The message's one list. Its codes, if it has any, are positions in this."""
    lists = [values for field in _FIELDS.values() if (values := getattr(message, field))]
    if len(lists) > 1:
        raise Malformed("the labels are of more than one type; set one of their lists")
    return tuple(lists[0]) if lists else ()
