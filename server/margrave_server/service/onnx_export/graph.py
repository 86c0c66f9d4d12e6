"""Builds a graph by calling operators: `graph.Add(x, 1.0)` adds a node and gives its output."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from margrave.errors import InvalidInput

# The first with StringSplit and StringConcat.
_OPSETS = {"": 20, "ai.onnx.ml": 4}
_IR_VERSION = 9
# Protocol buffers end at 2 GiB.
_MOST_BYTES = 2**31 - 2**24
# From 2**15 to 2**19 is equally fast on one thread, and larger blocks share out better.
_BLOCK_CELLS = 2**18

_Shape: TypeAlias = Sequence[int | str | None]


@dataclass(frozen=True)
class Value:
    """A tensor of the graph. Any other argument of an operator becomes a constant."""

    name: str


def not_expressible(what: str, **fields: Any) -> InvalidInput:
    return InvalidInput(f"ONNX cannot express {what}", code="not_in_onnx", **fields)


class Graph:
    """Python's floats become float64, and its integers int64."""

    def __init__(self, outer: "Graph | None" = None) -> None:
        self._root: Graph = outer._root if outer else self
        self._numbers: Iterator[int] = outer._numbers if outer else count()
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._bytes = 0

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self.node, operator)

    def node(
        self, operator: str, *arguments: Any, name: str = "", outputs: int = 1, **attributes: Any
    ) -> Value:
        """The first of its `outputs`."""
        inputs = ["" if each is None else self._value(each).name for each in arguments]
        made = [self._new_name(operator) for _ in range(outputs)]
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else ""
        self._nodes.append(
            helper.make_node(operator, inputs, made, name or made[0], None, domain, **attributes)
        )
        return Value(made[0])

    def input(self, name: str, dtype: DTypeLike, shape: _Shape) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, _type(dtype), shape))
        return Value(name)

    def output(self, name: str, value: Value, dtype: DTypeLike, shape: _Shape) -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _type(dtype), shape))

    def cast(self, value: Any, dtype: DTypeLike) -> Value:
        return self.Cast(value, to=_type(dtype))

    def take(self, value: Value, places: Any, axis: int = 1) -> Value:
        return self.Gather(value, np.asarray(places, np.int64), axis=axis)

    def look_up(self, value: Value, table: dict[Any, int], default: int) -> Value:
        """Each text's or float64's integer."""
        keys, integers = np.array(list(table), object), np.array([*table.values()], np.int64)
        return self.LabelEncoder(
            value,
            keys_tensor=numpy_helper.from_array(
                keys if isinstance(keys[0], str) else keys.astype(np.float64)
            ),
            values_tensor=numpy_helper.from_array(integers),
            default_tensor=numpy_helper.from_array(np.array([default])),
        )

    def in_blocks(
        self,
        rows: Value,
        cells_per_row: int,
        body: "Callable[[Graph, Value], Value]",
        dtype: DTypeLike = np.float64,
    ) -> Value:
        """`body` of a matrix, on so few rows at a time that its work stays in the cache."""
        g, inner = self, Graph(self)
        block = inner.input(self._new_name("block"), dtype, [None, None])
        inner.output(self._new_name("result"), body(inner, block), dtype, [None, None])
        # The blocks are equal, so the last is padded. ONNX Runtime cannot scan zero rows.
        count, most = g.Shape(rows, end=1), _BLOCK_CELLS // max(cells_per_row, 1) + 1
        last = g.Max(g.Sub(count, 1), 0)
        blocks = g.Add(g.Div(last, most), 1)
        height = g.Add(g.Div(last, blocks), 1)
        padded = g.Pad(rows, g.Mul(g.Sub(g.Mul(blocks, height), count), [0, 0, 1, 0]))
        stacked = g.Reshape(padded, g.Concat(blocks, height, [-1], axis=0))
        results = g.Scan(stacked, num_scan_inputs=1, body=inner._graph("each_block"))
        return g.Slice(g.Flatten(results, axis=2), [0], count)

    def update_if(self, condition: Value, old: Value, body: "Callable[[Graph], Value]") -> Value:
        """A float64 matrix from `body`, which runs only if the condition holds, or else `old`."""
        then, otherwise = Graph(self), Graph(self)
        for branch, value in ((then, body(then)), (otherwise, old)):
            branch.output(self._new_name("result"), value, np.float64, [None, None])
        return self.If(
            condition, then_branch=then._graph("then"), else_branch=otherwise._graph("otherwise")
        )

    def to_bytes(self, metadata: dict[str, str]) -> bytes:
        opsets = [helper.make_opsetid(*each) for each in _OPSETS.items()]
        model = helper.make_model(
            self._graph("model"),
            opset_imports=opsets,
            ir_version=_IR_VERSION,
            producer_name="Margrave",
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())

    def _graph(self, name: str) -> onnx.GraphProto:
        return helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants)

    def _value(self, argument: Any) -> Value:
        if isinstance(argument, Value):
            return argument
        array, root = np.asarray(argument), self._root
        root._bytes += array.nbytes
        if root._bytes > _MOST_BYTES:
            raise not_expressible("a model of over 2 GiB in one file")
        name = self._new_name("constant")
        array = array.astype(object) if array.dtype.kind == "U" else array
        root._constants.append(numpy_helper.from_array(array, name))
        return Value(name)

    def _new_name(self, what: str) -> str:
        return f"margrave/{what}_{next(self._numbers)}"


def _type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
