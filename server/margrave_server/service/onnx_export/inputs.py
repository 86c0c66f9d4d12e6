"""The graph's inputs: one for each column that is read, or "X" for a matrix without names."""

import numpy as np
from numpy.typing import DTypeLike

from margrave_server.features.faults import column_name
from margrave_server.features.preparation import Preparation
from margrave_server.learn.arrays import Indices
from margrave_server.service.onnx_export.graph import Graph, Value

_OUTPUT_NAMES = ("label", "probabilities", "decisions")


class Inputs:
    """`dtypes` has the type of each input column that is not of `number_type`."""

    def __init__(
        self,
        graph: Graph,
        preparation: Preparation,
        number_type: DTypeLike,
        dtypes: dict[int, DTypeLike],
    ) -> None:
        self.graph, self.number_type, self.rules = graph, number_type, preparation.rules
        self.names, self.step = preparation.names, preparation.step
        self._matrix: Value | None = None
        self._columns: dict[int, Value] = {}
        if not preparation.named and not dtypes:
            self._matrix = graph.input("X", number_type, ["rows", preparation.columns])
            self._width = preparation.columns
            return
        taken = {*_OUTPUT_NAMES, ""}
        for column in preparation.used.tolist():
            name = column_name(self.names, column)
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
            self._columns[column] = graph.input(name, dtypes.get(column, number_type), ["rows", 1])

    @property
    def is_matrix(self) -> bool:
        return self._matrix is not None

    def texts(self, column: int) -> Value:
        """(n,)."""
        return self.graph.take(self._columns[column], 0)

    def numbers(self, columns: Indices) -> Value:
        """(n, columns) as float64."""
        if self._matrix is None:
            cells = self.graph.Concat(*map(self._columns.get, columns.tolist()), axis=1)
        elif len(columns) == self._width:
            cells = self._matrix
        else:
            cells = self.graph.take(self._matrix, columns)
        return self.graph.cast(cells, np.float64)
