"""Packed arrays and matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.errors import Malformed
from margrave.v1 import table_pb2 as pb

DTYPES: dict[int, np.dtype[Any]] = {
    pb.DATA_TYPE_UNSPECIFIED: np.dtype("<f8"),
    pb.DATA_TYPE_FLOAT64: np.dtype("<f8"),
    pb.DATA_TYPE_FLOAT32: np.dtype("<f4"),
    pb.DATA_TYPE_INT64: np.dtype("<i8"),
    pb.DATA_TYPE_INT32: np.dtype("<i4"),
    pb.DATA_TYPE_INT16: np.dtype("<i2"),
    pb.DATA_TYPE_UINT8: np.dtype("u1"),
    pb.DATA_TYPE_BOOL: np.dtype("?"),
}
_DATA_TYPES = {dtype: pb.DataType.ValueType(code) for code, dtype in DTYPES.items() if code}


def data_type_of(values: NDArray[Any]) -> pb.DataType.ValueType:
    """The array's own type if the wire has it, and otherwise float64."""
    return _DATA_TYPES.get(values.dtype, pb.DATA_TYPE_FLOAT64)


def pack(values: NDArray[Any], data_type: int) -> NDArray[np.uint8]:
    """The row-major bytes, which are a view of `values` where it already has that form."""
    return np.ascontiguousarray(values, DTYPES[data_type]).ravel().view(np.uint8)


def unpack(what: str, data: bytes, data_type: int) -> NDArray[Any]:
    """A read-only view of packed values."""
    dtype = DTYPES.get(data_type)
    if dtype is None:
        raise Malformed(f"{what} has the unknown data type {data_type}")
    if len(data) % dtype.itemsize:
        raise Malformed(f"{what} has {len(data)} bytes, not a whole number of {dtype.name} values")
    if dtype.kind == "b":
        return np.frombuffer(data, np.uint8).astype(np.bool_)
    return np.frombuffer(data, dtype)


def write_matrix(message: pb.Matrix, values: NDArray[Any], *, packed: bool = True) -> None:
    """Fill `message` in place, which saves protobuf a copy. A 1-D array becomes one column."""
    message.rows, message.columns = len(values), 1 if values.ndim == 1 else values.shape[1]
    if packed:
        message.type = data_type = data_type_of(values)
        message.data = pack(values, data_type).tobytes()
    else:
        message.values.extend(values.ravel().tolist())


def read_matrix(message: pb.Matrix) -> NDArray[Any]:
    """A 2-D array, which may be read-only."""
    data, rows, columns = message.data, message.rows, message.columns
    if data and message.values:
        raise Malformed("the matrix has both packed data and values; send one")
    cells = unpack("the matrix", data, message.type) if data else np.array(message.values)
    if min(rows, columns) < 0 or max(rows, columns) >= 2**31 or rows * columns != len(cells):
        raise Malformed(f"the matrix is declared as {rows} × {columns} but has {len(cells)} cells")
    return cells.reshape(rows, columns)
