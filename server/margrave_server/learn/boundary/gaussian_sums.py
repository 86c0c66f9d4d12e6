"""Sums of Gaussians between projections, on the tiled distances between the rows themselves.

‖p_i − p_j‖² = ‖x_i − x_j‖² − (m_i − m_j)². Rows are often mostly zeros, and projections never are.
"""

from typing import Any

import numpy as np
from numba import float32, float64
from numpy.typing import DTypeLike, NDArray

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
    precision: DTypeLike,
) -> Floats:
    """Σ_j coefficients_j exp(−‖p_i − p_j‖² / 2σ²). Queries and centres are rows and their m."""
    (query_rows, query_heights), (centre_rows, centre_heights) = queries, centres
    tiling, largest = Tiling(None, centre_rows), float(abs(coefficients).max())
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
