"""Centres made ready for the tile walk, and the walk itself for any reduction."""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Rows
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.lanes import aligned_empty, lane_count, padded
from margrave_server.learn.kernels.loops import (
    DISTANCE,
    EXPONENTIAL,
    GAUSSIAN,
    LAPLACIAN,
    POWER,
    STRIP,
    TANH,
    Formula,
)
from margrave_server.learn.kernels.points import Layout, Points
from margrave_server.learn.kernels.walks import write_values
from margrave_server.learn.work import checkpoint, in_threads, thread_count

R = TypeVar("R")

_KINDS = {
    "rbf": GAUSSIAN,
    "exponential": EXPONENTIAL,
    "laplacian": LAPLACIAN,
    "poly": POWER,
    "sigmoid": TANH,
}
# It must stay finite in base 2, or a row's distance of zero from itself would give NaN.
_LARGEST_GAMMA = 1e308
# About the second-level cache, where a tile waits for its reader.
_TILE_BYTES = 1 << 19
# The side of a square of a kernel matrix: enough centres to repay transposing the queries.
_SQUARE = 512
# In multiply-adds: less work does not repay waking a thread, and more would delay a cancel.
_LEAST_WORK = 1 << 23
_MOST_WORK = 1 << 30
# Several blocks for each thread even out their speeds, but each block takes turns at the GIL.
_BALANCING_WORK = 1 << 27
# What the exponential and a sparse entry cost, in dense columns.
_FINISH_COST = 10
_SPARSE_COST = 3
# From this many columns, products save more than adding the norms costs. Their rounding error grows
# with a row's squared distance from the origin in kernel widths, which is 1 at the default gamma.
_EXPANDED_WIDTH = 24
_EXPANDED_REACH = 4.0


def blocks(
    count: int, cost: int, most: int = 1 << 14, dtype: DTypeLike = np.float32
) -> list[slice]:
    """Cut `count` queries of `cost` multiply-adds each into whole vectors for `in_threads`."""
    work, threads = count * cost, thread_count()
    wanted = max(min(work // _LEAST_WORK, threads), min(work // _BALANCING_WORK, 4 * threads))
    parts = max(wanted, work // _MOST_WORK, -(-count // max(most, 1)), 1)
    if parts > threads:
        parts += -parts % threads
    size = padded(max(-(-count // parts), 1), dtype)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _formula(kernel: Kernel | None) -> Formula:
    if kernel is None:
        return Formula(DISTANCE, 1.0, 0.0, 1)
    if kernel.name in ("linear", "precomputed"):
        return Formula(POWER, 1.0, 0.0, 1)
    gamma = float(min(kernel.gamma, _LARGEST_GAMMA))
    return Formula(_KINDS[kernel.name], gamma, float(kernel.coef0), int(kernel.degree))


class Tiling:
    """A kernel and its centres. Without a kernel, the values are squared distances.

    Build it once and use it from any number of threads.
    """

    def __init__(self, kernel: Kernel | None, centres: Rows) -> None:
        self.formula = _formula(kernel)
        kind, gamma, *_ = self.formula
        self.layout = Layout.suiting(
            centres, centred=kind <= LAPLACIAN, manhattan=kind == LAPLACIAN
        )
        self.double = self.layout.place(centres)
        self.everyone = np.arange(centres.shape[0])
        entries = len(self.double.values) // max(centres.shape[0], 1)
        self.cost_per_value = entries * (_SPARSE_COST if self.layout.sparse else 1) + _FINISH_COST
        if (
            kind in (GAUSSIAN, EXPONENTIAL)
            and not self.layout.sparse
            and entries >= _EXPANDED_WIDTH
        ):
            squared_radius = float(np.median(self.double.squared_norms))
            reach = squared_radius * (gamma if kind == GAUSSIAN else gamma * gamma)
            self.formula = self.formula._replace(expanded=reach < _EXPANDED_REACH)

    def points(self, dtype: DTypeLike) -> Points:
        return self.double if dtype == np.float64 else self._single

    def centred(self, dtype: DTypeLike) -> Rows:
        """The centres less the layout's origin."""
        values, columns, starts, *_ = self.points(dtype)
        shape = len(self.everyone), len(self.layout.origin)
        if not self.layout.sparse:
            return values.reshape(shape)
        if self.layout.manhattan:
            values, columns = np.where(columns % 2, -values, values), columns // 2
        return csr_array((values, columns, starts), shape)

    @cached_property
    def _single(self) -> Points:
        return self.double.in_single_precision()

    @cached_property
    def panels(self) -> Floats:
        """(count, columns, lanes) dense centres, transposed a vector's worth at a time."""
        count, width, lanes = len(self.everyone), self.double.width, lane_count(np.float64)
        panels = -(-count // lanes)
        rows = np.pad(self.double.values, (0, (panels * lanes - count) * width))
        out = aligned_empty(len(rows), np.float64).reshape(panels, width, lanes)
        out[:] = rows.reshape(panels, lanes, width).transpose(0, 2, 1)
        return out

    def in_blocks(
        self, count: int, work: Callable[[slice], R], most: int = 256, dtype: DTypeLike = np.float32
    ) -> list[R]:
        """Call `work` on consecutive blocks of up to `most` of `count` queries, in threads."""
        return in_threads(
            work, blocks(count, self.cost_per_value * len(self.everyone), most, dtype)
        )

    def tiles(
        self, queries: Rows, dtype: DTypeLike = np.float64, *, bare: bool = False
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        """For a block of queries, (first, tile) with tile[j, i] = k(queries[i], centre first + j).

        A tile is C-ordered, has spare columns up to a whole number of vectors, and is overwritten
        by the next. If `bare`, it has the distances that the kernel is a function of.
        """
        asked, centres = self.layout.place(queries), self.points(dtype)
        if dtype == np.float32:
            asked = asked.in_single_precision()
        everyone, formula = np.arange(queries.shape[0]), self.formula._replace(bare=bare)
        columns = padded(max(len(everyone), 1), dtype)
        height = max(_TILE_BYTES // (columns * centres.values.itemsize * STRIP), 4) * STRIP
        tile = aligned_empty(min(height, len(self.everyone)) * columns, dtype).reshape(-1, columns)
        for first in range(0, len(self.everyone), height):
            checkpoint()
            used = self.everyone[first : first + height]
            write_values(formula, asked, everyone, centres, used, tile, self.everyone, 0)
            yield first, tile[: len(used)]


def kernel_matrix(
    kernel: Kernel | None, rows: Rows, others: Rows | None = None, dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """C-ordered K[i, j] = k(rows[i], others[j]), filled in threads. `others` defaults to `rows`.

    Without a kernel, the values are squared distances.
    """
    tiling = Tiling(kernel, rows)
    left = right = tiling.points(dtype)
    if others is not None:
        right = tiling.layout.place(others)
        right = right.in_single_precision() if dtype == np.float32 else right
    height, width = rows.shape[0], len(right.squared_norms)
    out = aligned_empty(height * width, dtype).reshape(height, width)

    def fill(corner: tuple[int, int]) -> None:
        top, first = corner
        used, asked = (
            tiling.everyone[top : top + _SQUARE],
            np.arange(width)[first : first + _SQUARE],
        )
        write_values(tiling.formula, right, asked, left, used, out, used, first)
        if others is None and first > top:
            across, down = slice(first, first + _SQUARE), slice(top, top + _SQUARE)
            out[across, down] = out[down, across].T

    corners = product(range(0, height, _SQUARE), range(0, width, _SQUARE))
    in_threads(fill, [(top, first) for top, first in corners if others is not None or first >= top])
    return out
