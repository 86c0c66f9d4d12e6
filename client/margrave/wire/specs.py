"""Model settings. An absent field takes the default of its dataclass."""

from dataclasses import fields
from typing import Any, get_args

import numpy as np

from margrave.errors import InvalidInput, Malformed
from margrave.specs import ClassValues, MaxMargin, Spec
from margrave.v1 import spec_pb2 as pb
from margrave.wire.arguments import misfit
from margrave.wire.labels import read_labels, write_labels

_KINDS: dict[str, type[Spec]] = {kind.kind: kind for kind in get_args(Spec)}
_CANDIDATES = "_candidates"


def write_spec(message: pb.Spec, spec: Spec) -> None:
    if not isinstance(spec, Spec):
        kinds = ", ".join(f"{kind.__name__}()" for kind in _KINDS.values())
        raise InvalidInput(f"the model must be one of {kinds}, not {spec!r}")
    settings = getattr(message, spec.kind)
    settings.SetInParent()
    for field in fields(spec):
        value = getattr(spec, field.name)
        try:
            if value is not None:
                _write_setting(settings, field.name.lower(), value)
        except (TypeError, ValueError, AttributeError):
            raise misfit(settings, field.name, value) from None


def _write_setting(settings: Any, name: str, value: Any) -> None:
    if isinstance(target := getattr(settings, name), pb.ClassValues):
        _write_class_values(target, value)
    elif np.ndim(value) == 0:
        setattr(settings, name, value.item() if isinstance(value, np.generic) else value)
    elif len(value):
        getattr(settings, name + _CANDIDATES).extend(value)
    else:
        raise ValueError


def _write_class_values(message: pb.ClassValues, values: ClassValues) -> None:
    if isinstance(values, str):
        message.rule = values
    elif hasattr(values, "items"):
        # A pandas series is no Mapping, but it too goes by label.
        by_label = dict(values.items())
        write_labels(message.classes, list(by_label))
        message.values.extend(by_label.values())
    else:
        message.values.extend(values)


def read_spec(message: pb.Spec) -> Spec:
    kind = message.WhichOneof("kind") or MaxMargin.kind
    names = {field.name.lower(): field.name for field in fields(_KINDS[kind])}
    settings: dict[str, Any] = {}
    for field, value in getattr(message, kind).ListFields():
        name = names[field.name.removesuffix(_CANDIDATES)]
        if name in settings:
            raise Malformed(f"{name} has both one value and candidates; send one")
        if isinstance(value, pb.ClassValues):
            settings[name] = _read_class_values(name, value)
        else:
            settings[name] = tuple(value) if field.name.endswith(_CANDIDATES) else value
    return _KINDS[kind](**settings)


def _read_class_values(name: str, message: pb.ClassValues) -> Any:
    if message.rule:
        return message.rule
    if not (classes := read_labels(message.classes)):
        return tuple(message.values)
    if len(classes) != len(message.values):
        raise Malformed(f"{name} has {len(classes)} classes but {len(message.values)} values")
    return dict(zip(classes, message.values, strict=True))
