"""Sums of Gaussians between projections, on the tiled distances between the rows themselves.

‖p_i − p_j‖² = ‖x_i − x_j‖² − (m_i − m_j)². Rows are often mostly zeros, and projections never are.
"""

import math
from typing import Any

import numpy as np
from numba import float32, float64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Rows
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.kernels.exponential import LOG2_E, exp2
from margrave_server.learn.kernels.lanes import padded
from margrave_server.learn.kernels.tiling import Tiling


def projected_sums(
    queries: tuple[Rows, Floats],
    centres: tuple[Rows, Floats],
    coefficients: Floats,
    sigma: float,
    tolerance: float,
) -> Floats:
    """Σ_j coefficients_j exp(−‖p_i − p_j‖² / 2σ²). Queries and centres are rows and their m."""
    (query_rows, query_heights), (centre_rows, centre_heights) = queries, centres
    tiling, largest = Tiling(None, centre_rows), float(abs(coefficients).max())
    error = _single_error(tiling, centre_heights, sigma) if tolerance else math.inf
    precision = np.float32 if error < tolerance else np.float64
    terms = np.array([centre_heights, coefficients / largest], precision)
    rate = terms.dtype.type(LOG2_E / (2 * sigma**2))

    def sums_at(block: slice) -> NDArray[Any]:
        count = block.stop - block.start
        heights, sums = np.zeros(padded(count), precision), np.zeros(padded(count), precision)
        heights[:count] = query_heights[block]
        for first, tile in tiling.tiles(query_rows[block], precision):
            _add_gaussians(tile, heights, terms[0, first:], terms[1, first:], rate, sums)
        return sums[:count]

    return np.concatenate(tiling.in_blocks(len(query_heights), sums_at), dtype=np.float64) * largest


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
