"""What a reader gives: batches of cells, and where in the file each row was."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

Lines: TypeAlias = NDArray[np.int64]
# A SciPy CSR array. Only the LIBSVM reader imports SciPy.
Sparse: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class CellBatch:
    """Consecutive rows.

    Attributes:
        cells: Text as the file spelt it, or a Parquet file's own types. An empty cell is null.
        lines: Each row's line in the file, counted from one.
        sparse: A LIBSVM file's features, at the indices written. `cells` then holds the labels.
    """

    cells: pl.DataFrame
    lines: Lines
    sparse: Sparse | None = None

    def __len__(self) -> int:
        return len(self.lines)

    def filter(self, keep: NDArray[np.bool_]) -> Self:
        if keep.all():
            return self
        sparse = None if self.sparse is None else self.sparse[keep]
        return replace(self, cells=self.cells.filter(keep), lines=self.lines[keep], sparse=sparse)

    def filled(self) -> NDArray[np.bool_]:
        """Whether each row has any cell."""
        if self.sparse is not None or 0 in self.cells.null_count().row(0):
            return np.ones(len(self), dtype=np.bool_)
        return self.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()


@dataclass(frozen=True, eq=False)
class Source:
    """An open file. It has at least one batch, which may be empty.

    Attributes:
        has_header: False if the columns go by position: "0", "1" and so on.
        unit: What `CellBatch.lines` counts.
        delimiter: Set for delimited text.
        points_are_decimal: The format has true numbers, and nothing suggests a locale with decimal
            commas, so 1.234 is a fraction.
        index_columns: Columns that hold a data frame's row names.
    """

    batches: Iterator[CellBatch]
    has_header: bool = True
    unit: str = "line"
    delimiter: str | None = None
    points_are_decimal: bool = False
    index_columns: tuple[str, ...] = ()
