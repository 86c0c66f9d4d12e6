"""Class labels as positions. No text is a gap or a number here: "NA" and "01" are classes."""

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from margrave.errors import InvalidInput
from margrave.specs import Label
from margrave.spelling import fold
from margrave.wording import SHOWN
from margrave_server.features.faults import row_list
from margrave_server.features.rules import Rules, category_key
from margrave_server.features.table import LabelColumn
from margrave_server.learn.arrays import Indices

_RULES = Rules()


def encode_labels(labels: LabelColumn) -> tuple[tuple[Label, ...], Indices]:
    """The sorted classes, and each row's position among them."""
    codes = np.maximum(labels.codes, -1, dtype=np.int64)
    used = np.bincount(codes + 1, minlength=len(labels.values) + 1)[1:].tolist()
    present = {value for value, count in zip(labels.values, used, strict=True) if count}
    classes = tuple(sorted(filter(_is_label, present)))
    places = {label: place for place, label in enumerate(classes)}
    positions = np.array([*(places.get(value, -1) for value in labels.values), -1])[codes]
    if len(missing := np.flatnonzero(positions < 0)):
        raise InvalidInput(
            f"the label is missing or not finite in {row_list(missing)}; label such rows or "
            "remove them",
            rows=missing[:SHOWN],
        )
    return classes, positions


def match_labels(
    labels: LabelColumn, classes: tuple[Label, ...]
) -> tuple[tuple[Label, ...], Indices]:
    """The classes with any unseen labels after them, and each row's position among those.

    Failing an equal class, a label takes the only one with its spelling but for case and spaces.
    Between text and numbers, it then takes the only one with its value.
    """
    given, positions = encode_labels(labels)
    keys: list[Callable[[Label], Hashable]] = [lambda label: label, _spelling]
    if given and isinstance(given[0], str) != isinstance(classes[0], str):
        keys.append(_value)
    lookups = [(key, _unambiguous([key(label) for label in classes])) for key in keys]
    known, places = list(classes), []
    for label in given:
        found = (lookup[key(label)] for key, lookup in lookups if key(label) in lookup)
        places.append(next(found, len(known)))
        if places[-1] == len(known):
            known.append(label)
    return tuple(known), np.array(places, np.int64)[positions]


def _is_label(value: Label) -> bool:
    return bool(value.strip()) if isinstance(value, str) else math.isfinite(value)


def _spelling(label: Label) -> str:
    return fold(label) if isinstance(label, str) else category_key(str(label))


def _value(label: Label) -> float | None:
    return _RULES.value(fold(label)) if isinstance(label, str) else label


def _unambiguous(keys: Sequence[Hashable]) -> dict[Hashable, int]:
    firsts = {key: place for place, key in reversed(list(enumerate(keys)))}
    lasts = {key: place for place, key in enumerate(keys)}
    return {key: place for key, place in firsts.items() if lasts[key] == place}
