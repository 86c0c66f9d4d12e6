"""The model file: a tree of records as JSON, with its arrays, behind a version and a checksum.

docs/architecture.md describes the format. Nothing in a file is ever run.
"""

import hashlib
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pydantic_core
import safetensors.numpy
from numpy.typing import NDArray
from scipy.sparse import csr_array

FORMAT_VERSION = 1

_MAGIC = b"MARGRAVE"
_HEADER = struct.Struct("<8sQ32s")
_TREE = "model.json"
_PLAIN = frozenset({str, int, float, bool, type(None)})

Arrays = dict[str, NDArray[Any]]


def pack(records: Mapping[str, object]) -> bytes:
    arrays: Arrays = {}
    tree = {name: _flatten(record, name, arrays) for name, record in records.items()}
    arrays[_TREE] = np.frombuffer(json.dumps(tree).encode(), np.uint8)
    body = safetensors.numpy.save(arrays)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, hashlib.sha256(body).digest()) + body


def unpack(data: bytes) -> Any:
    """The tree, with a dict for each record. Raises ValueError if the file is not whole."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise ValueError("it does not start like a Margrave model file")
    _, version, checksum = _HEADER.unpack_from(data)
    if version != FORMAT_VERSION:
        raise ValueError(f"it has format {version}, and this release reads format {FORMAT_VERSION}")
    body = data[_HEADER.size :]
    if hashlib.sha256(body).digest() != checksum:
        raise ValueError("its checksum does not match, so it was cut short or changed")
    arrays = safetensors.numpy.load(body)
    return _inflate(pydantic_core.from_json(arrays[_TREE].tobytes()), arrays)


def _flatten(value: Any, path: str, arrays: Arrays) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.ndarray):
        arrays[path] = np.ascontiguousarray(value)
        return {"$array": path}
    if isinstance(value, csr_array):
        parts = (value.data, value.indices, value.indptr, value.shape)
        return {"$csr": _flatten(parts, path, arrays)}
    if isinstance(value, Mapping):
        # JSON keys are text, and labels need not be.
        return {"$pairs": _flatten(list(value.items()), path, arrays)}
    if is_dataclass(value):
        names = (field.name for field in fields(value))
        return {name: _flatten(getattr(value, name), f"{path}.{name}", arrays) for name in names}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_flatten(item, f"{path}.{place}", arrays) for place, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def _inflate(value: Any, arrays: Arrays) -> Any:
    match value:
        case {"$array": path}:
            # Each array is used once, so that a small file cannot stand for a large model.
            return arrays.pop(path)
        case {"$csr": parts}:
            data, indices, row_starts, shape = _inflate(parts, arrays)
            return csr_array((data, indices, row_starts), shape=shape)
        case {"$pairs": pairs}:
            return dict(_inflate(pairs, arrays))
        case dict():
            return {name: _inflate(item, arrays) for name, item in value.items()}
        case list():
            return tuple(_inflate(item, arrays) for item in value)
        case int() if not -(2**63) <= value < 2**63:
            raise ValueError("it has a whole number past 64 bits")
    return value
