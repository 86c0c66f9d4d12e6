"""Products, distances and kernel values between rows and a model's centres.

Each operator is a pass over the rows × centres matrix, so scales and norms go into the products.
"""

from collections.abc import Callable
from itertools import compress

import numpy as np
from numpy.typing import DTypeLike
from scipy.sparse import csr_array, hstack

from margrave_server.learn.arrays import Floats, Rows, dense_if_small
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.service.onnx_export.graph import Graph, Value

# ONNX has no sparse product, and the loop that stands in for it is slow. So a sparse matrix is
# written out in full if that takes at most 8 MiB, or if a twentieth of it is occupied.
_SMALL_CELLS, _CELLS_PER_ENTRY = 2**20, 20
# In an L1 distance, a product with this many values of a column costs as much as its differences.
_FEW_VALUES = 4
# Times any squared distance that float32 inputs can have, this stays finite.
_LARGEST_SCALE = 1e200


def kernel_values(g: Graph, rows: Value, kernel: Kernel, centres: Rows, dtype: DTypeLike) -> Value:
    """(n, centres) in float64. A radial kernel takes its exponential in `dtype`."""
    gamma = float(kernel.gamma)
    match kernel.name:
        case "rbf":
            powers = g.cast(squared_distances(g, rows, centres, -gamma), dtype)
        case "exponential":
            squares = g.cast(squared_distances(g, rows, centres, gamma * gamma), dtype)
            powers = g.Neg(g.Sqrt(g.Abs(squares)))
        case "laplacian":
            powers = _laplacian_powers(g, rows, centres, gamma, dtype)
        case "linear" | "precomputed":
            return products(g, rows, centres)
        case "poly" | "sigmoid":
            inner = g.Add(products(g, rows, gamma * centres), float(kernel.coef0))
            return g.Pow(inner, float(kernel.degree)) if kernel.name == "poly" else g.Tanh(inner)
    return g.cast(g.Exp(powers), np.float64)


def products(g: Graph, rows: Value, centres: Rows) -> Value:
    """(n, centres) x·z."""
    centres = _dense_if_cheap(centres)
    if isinstance(centres, np.ndarray):
        return g.MatMul(rows, centres.T)
    return _sum_over_entries(g, rows, centres, lambda g, x, z: g.Mul(x, z))


def squared_distances(g: Graph, rows: Value, centres: Rows, scale: float) -> Value:
    """(n, centres) scale ‖x − z‖², as the product of (x, ‖x‖², 1) and (−2 z, 1, ‖z‖²)."""
    centres = _dense_if_cheap(centres)
    if isinstance(centres, np.ndarray):
        # Far from the origin, the three terms would cancel.
        origin = centres.mean(axis=0)
        rows, centres = g.Sub(rows, origin), centres - origin
    scale = np.clip(scale, -_LARGEST_SCALE, _LARGEST_SCALE)
    norms = (centres * centres).sum(axis=1)
    parts = [-2 * centres, np.column_stack([np.ones_like(norms), norms])]
    extended = np.hstack(parts) if isinstance(centres, np.ndarray) else csr_array(hstack(parts))
    return products(g, _with_ones(g, rows, g.ReduceSumSquare(rows, [1])), scale * extended)


def _laplacian_powers(
    g: Graph, rows: Value, centres: Rows, gamma: float, dtype: DTypeLike
) -> Value:
    """(n, centres) −γ ‖x − z‖₁, in `dtype`."""
    centres = _dense_if_cheap(centres)
    if isinstance(centres, csr_array):
        beyond = _sum_over_entries(g, rows, centres, _beyond)
        return g.cast(g.Mul(g.Add(beyond, g.ReduceL1(rows, [1])), -gamma), dtype)
    origin = np.median(centres, axis=0)
    rows, columns = g.Mul(g.Sub(rows, origin), gamma), gamma * (centres - origin).T
    levels = [np.unique(column[column != 0]) for column in columns]
    counts = np.array([len(values) for values in levels])
    few, many = counts <= _FEW_VALUES, columns[counts > _FEW_VALUES]

    # A column with few values, such as a one-hot one, is a product with their indicators.
    sources = np.repeat(np.arange(len(columns)), counts * few)
    values = np.concatenate([np.empty(0), *compress(levels, few)])
    indicators = g.cast(-(columns[sources] == values[:, None]).astype(np.int8), np.float64)
    # In the others |x − z| = 2 max(x, z) − x − z, and the last two terms join that product.
    own_terms = g.ReduceSum(g.Where(few, g.Neg(g.Abs(rows)), rows), [1])
    features = _with_ones(g, _beyond(g, g.take(rows, sources), values), own_terms)
    table = g.Concat(indicators, [np.ones(len(centres)), many.sum(axis=0)], axis=0)
    powers = g.cast(g.MatMul(features, table), dtype)
    if few.all():
        return powers

    def maxima(g: Graph, block: Value) -> Value:
        larger = g.Max(g.Unsqueeze(block, [2]), many.astype(dtype))
        return g.MatMul(np.full(len(many), -2, dtype), larger)

    cells = g.cast(g.take(rows, np.flatnonzero(~few)), dtype)
    return g.Add(powers, g.in_blocks(cells, many.size, maxima, dtype))


def _beyond(g: Graph, cells: Value, values: Floats) -> Value:
    """|x − z| − |x|: what a centre's entry adds to the L1 distance from the origin."""
    return g.Sub(g.Abs(g.Sub(cells, values)), g.Abs(cells))


def _with_ones(g: Graph, *parts: Value) -> Value:
    """The parts side by side, and then a column of ones."""
    return g.Pad(g.Concat(*parts, axis=1), [0, 0, 0, 1], 1.0)


def _sum_over_entries(
    g: Graph, rows: Value, centres: csr_array, term: Callable[[Graph, Value, Floats], Value]
) -> Value:
    """(n, centres) the sum over each centre's entries z of `term`, of the row's cell x and z."""

    def sums(g: Graph, block: Value) -> Value:
        cells = g.take(g.Transpose(block), centres.indices, 0)
        running = g.CumSum(g.Pad(term(g, cells, centres.data[:, None]), [1, 0, 0, 0]), 0)
        ends, starts = (g.take(running, at, 0) for at in (centres.indptr[1:], centres.indptr[:-1]))
        return g.Transpose(g.Sub(ends, starts))

    # Each entry takes a run of cells, one from each row. Long runs gain more than the cache would.
    return g.in_blocks(rows, centres.nnz // 8, sums)


def _dense_if_cheap(matrix: Rows) -> Rows:
    return dense_if_small(matrix, max(_SMALL_CELLS, _CELLS_PER_ENTRY * matrix.size))
