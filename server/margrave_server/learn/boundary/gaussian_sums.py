"""Sums of Gaussians between projections, on the tiled distances between the rows themselves.

‖p_i − p_j‖² = ‖x_i − x_j‖² − (m_i − m_j)². Rows are often mostly zeros, and projections never are.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Rows
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.exponential import LOG2_E, exp2
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.lanes import padded
from margrave_server.learn.kernels.tiling import Tiling


class Side(NamedTuple):
    """The queries or the centres: rows, their m and, in a feature space, its kernel and k(x, x)."""

    rows: Rows
    heights: Floats
    kernel: Kernel | None = None
    diagonal: Floats = np.zeros(0)


def projected_sums(
    queries: Side,
    centres: Side,
    coefficients: Floats,
    sigma: float,
    tolerance: float,
) -> Floats:
    """Σ_j coefficients_j exp(−‖p_i − p_j‖² / 2σ²), with the log of a term off by `tolerance`."""
    kernel = centres.kernel
    tiling, largest = Tiling(kernel, centres.rows), float(abs(coefficients).max())
    error = _single_error(tiling, centres.heights, sigma) if tolerance and not kernel else math.inf
    precision = np.float32 if error < tolerance else np.float64
    terms = np.array([centres.heights, coefficients / largest], precision)
    rate = terms.dtype.type(LOG2_E / (2 * sigma**2))

    def sums_at(block: slice) -> NDArray[Any]:
        count = block.stop - block.start
        heights, sums = np.zeros(padded(count), precision), np.zeros(padded(count), precision)
        heights[:count] = queries.heights[block]
        for first, tile in tiling.tiles(queries.rows[block], precision):
            if kernel:
                tile *= -2
                tile += centres.diagonal[first : first + len(tile), None]
                tile[:, :count] += queries.diagonal[block]
            _add_gaussians(tile, heights, terms[0, first:], terms[1, first:], rate, sums)
        return sums[:count]

    sums = tiling.in_blocks(len(queries.heights), sums_at)
    return np.concatenate(sums, dtype=np.float64) * largest


def _single_error(tiling: Tiling, centre_heights: Floats, sigma: float) -> float:
    """The most by which single precision can change the log of a term at one of the centres."""
    if not 1e-15 < sigma < 1e15:
        return math.inf
    entries = int(np.diff(tiling.double.starts).max())
    reach = float(tiling.double.squared_norms.max() + (centre_heights**2).max()) / sigma**2
    return 2.0**-24 * (4 * (entries + 4) * reach + len(centre_heights) + 16)


@compiled(
    *(
        [reads(real, 2), reads(real), reads(real), reads(real), real, writes(real)]
        for real in (float32, float64)
    )
)
def _add_gaussians(
    tile: NDArray[Any],
    query_heights: NDArray[Any],
    centre_heights: NDArray[Any],
    coefficients: NDArray[Any],
    rate: Any,
    sums: NDArray[Any],
) -> None:
    for centre in range(len(tile)):
        height, coefficient = centre_heights[centre], coefficients[centre]
        for query in range(tile.shape[1]):
            rise = query_heights[query] - height
            sums[query] += coefficient * exp2(-rate * abs(tile[centre, query] - rise * rise))
