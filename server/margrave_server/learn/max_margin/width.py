"""The kernel's width: a default from the data, and a doubt when it is far too small."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from margrave.errors import InvalidInput
from margrave_server.learn.arrays import Floats, Rows
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.kernels.sums import kernel_sum

_BLOCK_CELLS = 2**16
_PROBES = 32


def default_gamma(examples: Examples) -> float:
    """1 / the summed variance of the columns, which is 1 / d for standardised ones."""
    with np.errstate(over="ignore", invalid="ignore"):
        variance = _total_variance(examples.rows, examples.weights / examples.weights.sum())
    if variance == 0:
        return 1.0
    if not 1e-300 < variance < 1e300:
        raise InvalidInput(
            "the columns' values are too large or too small to square; fit with scale=True"
        )
    return 1 / variance


def is_too_narrow(kernel: Kernel, rows: Rows) -> bool:
    """Whether nine rows in ten are out of an RBF kernel's reach from all but their own copies."""
    count = rows.shape[0]
    probes, ones = rows[np.arange(0, count, count // _PROBES + 1)], np.ones(count)
    reach = kernel_sum(kernel, probes, rows, ones)
    # Σ (√k − k) vanishes only if every value is near 0 or near 1.
    partial = kernel_sum(replace(kernel, gamma=kernel.gamma / 2), probes, rows, ones) - reach
    return bool(np.mean((partial < 0.03) & (reach < count / 2 + 0.01)) >= 0.9)


def _total_variance(rows: Rows, shares: Floats) -> float:
    """Measured from the first row, so that a constant column gives exactly zero."""
    count, width = rows.shape
    if isinstance(rows, csr_array):
        columns, cell_shares = rows.indices, np.repeat(shares, np.diff(rows.indptr))
        full = np.bincount(columns, minlength=width) == count
        values = rows.data - (rows[[0]].toarray()[0] * full)[columns]
        means = np.bincount(columns, cell_shares * values, width)
        absent = (1 - np.bincount(columns, cell_shares, width)) * ~full
        return float(cell_shares @ (values - means[columns]) ** 2 + absent @ means**2)
    step = _BLOCK_CELLS // max(width, 1) + 1
    blocks = [slice(start, start + step) for start in range(0, count, step)]
    mean = rows[0] + sum(shares[block] @ (rows[block] - rows[0]) for block in blocks)
    return float(sum((shares[block] @ (rows[block] - mean) ** 2).sum() for block in blocks))
