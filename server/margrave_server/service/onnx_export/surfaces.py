"""Each kind of decision surface as nodes."""

from functools import partial, singledispatch

import numpy as np
from scipy.sparse import csr_array

from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.tiling import kernel_matrix
from margrave_server.learn.max_margin.approximate.cells import Cells
from margrave_server.learn.max_margin.approximate.partition import Partition
from margrave_server.learn.planes import Planes
from margrave_server.service.onnx_export.graph import Graph, Value, not_expressible
from margrave_server.service.onnx_export.kernels import kernel_values, products

_PROBES = 16


@singledispatch
def decide(surface: object, graph: Graph, rows: Value, tolerance: float) -> Value:
    """(n, functions) the surface's `pair_decisions`, to within about `tolerance`."""
    raise not_expressible(f"a surface of {type(surface).__name__}")


@decide.register
def _planes(surface: Planes, graph: Graph, rows: Value, tolerance: float) -> Value:
    return graph.Add(graph.MatMul(rows, surface.normals), surface.biases)


@decide.register
def _expansion(surface: KernelExpansion, graph: Graph, rows: Value, tolerance: float) -> Value:
    dtype = np.float32 if _single_error(surface) < tolerance else np.float64

    def sums(g: Graph, block: Value) -> Value:
        values = kernel_values(g, block, surface.kernel, surface.centres, dtype)
        return products(g, values, csr_array(surface.coefficients.T))

    return graph.Add(graph.in_blocks(rows, surface.centres.shape[0], sums), surface.biases)


def _single_error(surface: KernelExpansion) -> float:
    """About the most that float32 exponentials move a decision. They are nine times as fast.

    Each term is off by a random share of about 2⁻²⁴. Over 2,000 rows of each of ten models, the
    largest error was 1.2 to 2.6 times the spread that this gives at a few of the centres.
    """
    if not (surface.kernel.is_radial and surface.coefficients.nnz):
        return 0.0
    probes = surface.centres[:: surface.centres.shape[0] // _PROBES + 1]
    values = kernel_matrix(surface.kernel, probes, surface.centres)
    if surface.kernel.name == "laplacian":
        # Its distances are float32 too, and round in proportion to the centres' L1 norms.
        values *= np.maximum(surface.kernel.gamma * surface.tiling.double.squared_norms, 1)
    return 2 * 2.0**-24 * float(np.sqrt((values**2 @ surface.coefficients**2).max()))


@decide.register
def _cells(surface: Cells, graph: Graph, rows: Value, tolerance: float) -> Value:
    def add_cell(expansion: KernelExpansion, members: Value, total: Value, g: Graph) -> Value:
        decisions = decide(expansion, g, g.GatherND(rows, members), tolerance)
        return g.ScatterND(total, members, decisions, reduction="add")

    g = graph
    total = g.Expand(0.0, g.Concat(g.Shape(rows, end=1), [len(surface.biases)], axis=0))
    for partition, expansions in zip(surface.partitions, surface.expansions, strict=True):
        if len(expansions) == 1:
            total = g.Add(total, decide(expansions[0], g, rows, tolerance))
            continue
        cells = _route(g, rows, partition)
        for cell, expansion in enumerate(expansions):
            members = g.Transpose(g.NonZero(g.Equal(cells, cell)))
            is_used = g.Greater(g.Size(members), 0)
            total = g.update_if(is_used, total, partial(add_cell, expansion, members, total))
    return g.Add(g.Div(total, float(len(surface.partitions))), surface.biases)


def _route(graph: Graph, rows: Value, partition: Partition) -> Value:
    """(n,) each row's cell. All rows go down the tree together, one level at a time."""
    g, children = graph, partition.children
    is_above = g.Greater(products(g, rows, partition.normals), partition.offsets)
    next_steps = g.Where(is_above, children[:, 1], children[:, 0])
    reached, level = g.take(next_steps, [0]), children[0]
    while (level >= 0).any():
        step = g.GatherElements(next_steps, g.Max(reached, 0), axis=1)
        reached = g.Where(g.Less(reached, 0), reached, step)
        level = np.unique(children[level[level >= 0]])
    return g.Sub(-1, g.take(reached, 0))
