"""Tensors of the Open Inference Protocol, to tables and from arrays."""

import math
import reprlib
import struct
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.errors import InvalidInput, Malformed
from margrave.results.model import ModelInfo
from margrave.v1 import inference_pb2 as pb
from margrave_server.features.table import Column, NumberColumn, Table, TextColumn
from margrave_server.learn.work import checkpoint
from margrave_server.rpc.typed_rows import number_texts
from margrave_server.service.limits import Limits

# Each type's packed form, and its list among the contents. FP16 can only travel packed.
_TYPES = {
    "BOOL": ("u1", "bool_contents"),
    "INT8": ("i1", "int_contents"),
    "INT16": ("<i2", "int_contents"),
    "INT32": ("<i4", "int_contents"),
    "INT64": ("<i8", "int64_contents"),
    "UINT8": ("u1", "uint_contents"),
    "UINT16": ("<u2", "uint_contents"),
    "UINT32": ("<u4", "uint_contents"),
    "UINT64": ("<u8", "uint64_contents"),
    "FP16": ("<f2", ""),
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
    "BYTES": ("O", "bytes_contents"),
}
# In raw contents, this comes before each text.
_LENGTH = struct.Struct("<I")
_TEXTS_PER_CHECKPOINT = 2**14


def read_inputs(request: pb.ModelInferRequest, info: ModelInfo, limits: Limits) -> Table:
    inputs, raws = request.inputs, request.raw_input_contents
    if not inputs:
        raise Malformed("the request has no inputs")
    if raws and len(raws) != len(inputs):
        raise Malformed(f"there are {len(inputs)} inputs but {len(raws)} raw contents")
    limits.check("columns", len(inputs))
    arrays = [
        _read_tensor(tensor, raws[position] if raws else None, limits)
        for position, tensor in enumerate(inputs)
    ]
    names, first = tuple(tensor.name for tensor in inputs), arrays[0]
    if len(arrays) == 1 and not (first.size == len(first) and _has_column(info, names[0])):
        if first.ndim == 1:
            first = first[:, None] if info.columns == 1 else first[None, :]
        limits.check_shape(*first.shape)
        if not first.shape[1]:
            raise InvalidInput("the input has no columns")
        if first.dtype != object:
            return Table(first)
        return Table(
            tuple(_column(names[0], cells) for cells in first.T)
            if len(first)
            else np.empty(first.shape)
        )
    for name, array in zip(names, arrays, strict=True):
        if array.shape not in ((len(first),), (len(first), 1)):
            raise InvalidInput(
                f"each of several inputs is one column, of the shape [{len(first)}] like the "
                f"first, but {reprlib.repr(name)} is {list(array.shape)}"
            )
    limits.check("rows", len(first))
    return Table(tuple(map(_column, names, map(np.ravel, arrays))), names)


def add_output(
    reply: pb.ModelInferResponse, name: str, datatype: str, values: NDArray[Any], *, raw: bool
) -> None:
    """For BYTES, `values` holds bytes objects."""
    tensor = reply.outputs.add(name=name, datatype=datatype, shape=values.shape)
    packed, field = _TYPES[datatype]
    if not raw:
        getattr(tensor.contents, field).extend(values.ravel().tolist())
    elif datatype == "BYTES":
        framed = {text: _LENGTH.pack(len(text)) + text for text in set(values)}
        reply.raw_output_contents.append(b"".join(map(framed.__getitem__, values)))
    else:
        reply.raw_output_contents.append(values.astype(packed, copy=False).tobytes())


def _has_column(info: ModelInfo, name: str) -> bool:
    return info.named_columns and any(feature.name == name for feature in info.features)


def _column(name: str, values: NDArray[Any]) -> Column:
    if values.dtype != object:
        return NumberColumn(values)
    # Texts repeat, so only the distinct ones are decoded.
    checkpoint()
    codes, texts = number_texts(values.tolist())
    try:
        return TextColumn(codes, tuple(map(bytes.decode, texts)))
    except UnicodeDecodeError:
        raise InvalidInput(f"the input {reprlib.repr(name)} has text that is not UTF-8") from None


def _read_tensor(tensor: pb.InferTensor, raw: bytes | None, limits: Limits) -> NDArray[Any]:
    """A vector or a matrix. Text comes as an array of bytes objects."""
    checkpoint()
    what, datatype = f"the input {reprlib.repr(tensor.name)}", tensor.datatype
    if datatype not in _TYPES:
        raise InvalidInput(f"{what} is of none of the types {', '.join(_TYPES)}")
    if len(tensor.shape) not in (1, 2) or min(tensor.shape) < 0:
        raise InvalidInput(f"{what} needs the shape [rows, columns], or that of one row or column")
    shape = tuple(tensor.shape)
    if len(shape) == 2:
        limits.check_shape(*shape)
    packed, field = _TYPES[datatype]
    lists = {each.name: values for each, values in tensor.contents.ListFields()}
    if lists.keys() - ({field} if raw is None else set()):
        raise Malformed(f"{what} has contents that do not suit its type, or beside raw contents")
    if datatype == "BYTES":
        texts = lists.get(field, ()) if raw is None else _split_texts(what, raw, math.prod(shape))
        values = np.fromiter(texts, object, len(texts))
    elif raw is None:
        values = np.array(lists.get(field, ()))
    elif len(raw) % np.dtype(packed).itemsize:
        raise Malformed(f"{what} has {len(raw)} bytes, not a whole number of {datatype} values")
    else:
        values = np.frombuffer(raw, packed)
    if len(values) != math.prod(shape):
        raise Malformed(f"{what} has the shape {list(shape)} but {len(values)} elements")
    return (values.astype(np.bool_) if datatype == "BOOL" else values).reshape(shape)


def _split_texts(what: str, raw: bytes, count: int) -> list[bytes]:
    texts: list[bytes] = []
    end, read_length, width = 0, _LENGTH.unpack_from, _LENGTH.size
    # Contents that end too soon are refused here or, if between texts, for their shape.
    with suppress(struct.error):
        while left := count - len(texts):
            checkpoint()
            for _ in range(min(left, _TEXTS_PER_CHECKPOINT)):
                start = end + width
                end = start + read_length(raw, end)[0]
                texts.append(raw[start:end])
    if end != len(raw):
        raise Malformed(f"{what} is not {count} texts, each after its length in four bytes")
    return texts
