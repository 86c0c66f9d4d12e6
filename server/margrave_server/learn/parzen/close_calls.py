"""One row at a time, in extended precision, where rounding would decide the answer."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows

Extended = NDArray[np.longdouble]

_BLOCK_CELLS = 1 << 18


def squared_distances(centres: Rows, row: Rows) -> Extended:
    """(n,) from the one row of `row`, by direct differences."""
    point = csr_array(row) if isinstance(centres, csr_array) else csr_array(row).toarray()
    point = point.astype(np.longdouble)
    step = _BLOCK_CELLS // (point.size + 1) + 1
    parts = []
    for start in range(0, centres.shape[0], step):
        block = centres[start : start + step]
        if isinstance(block, csr_array):
            steps = block - csr_array(np.ones((block.shape[0], 1))) @ point
        else:
            steps = block - point
        parts.append((steps * steps).sum(axis=1))
    return np.concatenate(parts)


def relative_log_sums(
    distances: Extended, labels: Indices, weights: Floats, gamma: float
) -> Floats:
    """(k,) log Σ w exp(−γ (d − least d)) over each class, or -inf where that underflows."""
    terms = weights * np.exp(((distances.min() - distances) * gamma).astype(np.float64))
    return np.log(np.bincount(labels, terms))


def log_signed_sum(distances: Extended, signed_weights: Floats, gamma: float) -> float:
    """log |Σ w exp(−γ d)|. Equal distances cancel first, and the rest may be far smaller."""
    order = np.argsort(distances)
    distances, weights = distances[order], signed_weights[order].astype(np.longdouble)
    starts = np.flatnonzero(np.diff(distances, prepend=-1))
    net = np.add.reduceat(weights, starts)
    left = np.abs(net) > np.finfo(np.float64).eps * np.add.reduceat(np.abs(weights), starts)
    if not left.any():
        return -np.inf
    distances, net = distances[starts][left], net[left]
    powers = (distances[0] - distances) * gamma
    # Near 1, an exponential's digits are in its difference from 1.
    near = powers > -1
    total = (
        net[near].sum() + net[near] @ np.expm1(powers[near]) + net[~near] @ np.exp(powers[~near])
    )
    return float(np.log(np.abs(total)) - distances[0] * gamma)
