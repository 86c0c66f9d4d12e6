"""Cut the space by hyperplanes into cells that hold about equally many rows."""

from dataclasses import dataclass

import numpy as np
from numba import float64, int64
from scipy.sparse import csr_array

from margrave_server.learn.arrays import (
    Floats,
    Indices,
    Rows,
    as_dense,
    dense_if_small,
    require_array,
)
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.work import checkpoint

# The cuts are placed by this many rows for each cell, which evens the cells to about a sixth.
_ROWS_PER_CELL = 96
# A cut's direction comes from so few rows and steps that it differs from partition to partition.
_DIRECTION_ROWS, _POWER_STEPS = 64, 2
# Sparse rows are made dense 8 MB at a time. A sample of up to 64 MB is too, and is cut faster so.
_BLOCK_CELLS, _DENSE_SAMPLE_CELLS = 2**20, 2**23


@dataclass(frozen=True, eq=False)
class Partition:
    """A binary tree of cuts. A row goes to a cut's second child where row · normal > offset.

    Attributes:
        normals: (cuts, d).
        children: (cuts, 2). A later cut's number or, for the cell c, −1 − c.
    """

    normals: csr_array
    offsets: Floats
    children: Indices

    def __post_init__(self) -> None:
        cuts = len(self.offsets)
        require_array("offsets", self.offsets, np.float64, None)
        require_array("normals", self.normals, np.float64, cuts, None)
        require_array("children", self.children, np.int64, cuts, 2)
        is_cut = (np.arange(cuts)[:, None] < self.children) & (self.children < cuts)
        if not (is_cut | ((-1 - cuts <= self.children) & (self.children < 0))).all():
            raise ValueError("the cuts do not form a tree")

    @classmethod
    def of(
        cls, rows: Rows, scales: Floats, shuffled: Indices, cells: int, seed: int
    ) -> "Partition":
        """Cut the scaled rows into this many cells, or fewer if they tie.

        `shuffled` orders the rows by their values, so that their own order does not matter.
        """
        random = np.random.default_rng(seed)
        size = min(cells * _ROWS_PER_CELL, len(shuffled))
        columns, values = [np.empty(0, np.int64)], [np.empty(0)]
        offsets: list[float] = []
        children: list[list[int]] = []
        leaves = iter(range(cells))

        def cut(sample: Rows, parts: int) -> int:
            checkpoint()
            if parts > 1 and sample.shape[0] > 1:
                normal = _widest_direction(sample[:_DIRECTION_ROWS], random)
                heights = sample @ normal
                levels = np.unique(heights)
                # Rounding must not decide the side of a row that the sample has.
                middles = (levels[1:] + levels[:-1])[np.diff(levels) > 1e-9 * np.ptp(levels)] / 2
                if len(middles):
                    wanted = np.quantile(heights, parts // 2 / parts)
                    offset, number = middles[np.abs(middles - wanted).argmin()], len(offsets)
                    columns.append(np.flatnonzero(normal))
                    values.append(normal[columns[-1]])
                    offsets.append(offset)
                    children.append([])
                    above = heights > offset
                    upper = int(np.clip(round(parts * above.mean()), 1, parts - 1))
                    children[number] = [
                        cut(sample[~above], parts - upper),
                        cut(sample[above], upper),
                    ]
                    return number
            return -1 - next(leaves)

        chosen = scale_columns(rows[random.choice(shuffled, size, replace=False)], scales)
        cut(dense_if_small(chosen, _DENSE_SAMPLE_CELLS), cells)
        entries = np.concatenate(values), np.concatenate(columns), np.cumsum([*map(len, columns)])
        normals = csr_array(entries, (len(offsets), rows.shape[1]))
        return cls(normals, np.array(offsets, float), np.array(children, np.int64).reshape(-1, 2))

    def members(self, rows: Rows, scales: Floats | None = None) -> dict[int, Indices]:
        """For each cell in turn that has any rows, their positions. Unscaled rows need `scales`."""
        count, width = rows.shape
        cells, normals = np.zeros(count, np.int64), self.normals
        normals = normals if scales is None else csr_array(scale_columns(normals, scales))
        columns, starts = normals.indices.astype(np.int64), normals.indptr.astype(np.int64)
        size = _BLOCK_CELLS // max(width, 1) + 1
        for start in range(0, count, size) if len(self.offsets) else ():
            dense = as_dense(rows if count <= size else rows[start : start + size])
            out = cells[start : start + size]
            _route(
                dense, np.asarray(normals.data), columns, starts, self.offsets, self.children, out
            )
        order = np.argsort(cells, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        return {int(cells[part[0]]): part for part in parts if len(part)}


def _widest_direction(rows: Rows, random: np.random.Generator) -> Floats:
    """Near the first principal component, by power iteration."""
    mixture = np.asarray(random.standard_normal(rows.shape[0]))
    for _ in range(_POWER_STEPS):
        direction = (mixture - mixture.mean()) @ rows
        direction /= max(np.abs(direction).max(initial=0), 1e-300)
        mixture = rows @ direction
    return np.asarray(direction)


@compiled(
    [
        *(reads(float64, 2), reads(float64), reads(int64), reads(int64)),
        *(reads(float64), reads(int64, 2), writes(int64)),
    ],
    serving=True,
    exact=True,
)
def _route(
    rows: Floats,
    values: Floats,
    columns: Indices,
    starts: Indices,
    offsets: Floats,
    children: Indices,
    cells: Indices,
) -> None:
    for row in range(len(rows)):
        cut = 0
        while cut >= 0:
            height = 0.0
            for at in range(starts[cut], starts[cut + 1]):
                height += values[at] * rows[row, columns[at]]
            cut = children[cut, 1 if height > offsets[cut] else 0]
        cells[row] = -1 - cut
