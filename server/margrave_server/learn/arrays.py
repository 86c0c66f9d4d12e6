"""The array types that the numerics pass around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy.sparse import csr_array, issparse

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
# Finite float64 rows: C-ordered and perhaps read-only, or CSR with sorted indices and no repeats.
Rows: TypeAlias = Floats | csr_array


def suits_sparse(density: float, width: int) -> bool:
    """Whether rows with this share of nonzero cells are faster to work on as CSR.

    The kernel sum and the linear solver both break even near 30%, and on a few dozen columns a
    dense row costs too little for sparsity to matter.
    """
    return bool(width > 32 and density <= 0.3)


def as_dense(rows: Rows) -> Floats:
    return rows if isinstance(rows, np.ndarray) else rows.toarray()


def dense_if_small(rows: Rows, cells: int) -> Rows:
    """For the kernel sum, which finds a few rows' zeros faster than SciPy can handle a matrix."""
    if isinstance(rows, csr_array) and rows.shape[0] * rows.shape[1] <= cells:
        return rows.toarray()
    return rows


def require_array(name: str, array: Any, dtype: DTypeLike, *shape: int | None) -> None:
    """Check a stored array's type, shape (None: any length) and finiteness.

    Compiled loops do not check bounds, so a record that can come from an imported file calls this
    in `__post_init__`.
    """
    if (
        array.dtype != dtype
        or array.ndim != len(shape)
        or any(
            wanted not in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
        )
    ):
        raise ValueError(f"{name} is {array.dtype} {array.shape}, not {np.dtype(dtype)} {shape}")
    if issparse(array):
        array.check_format(full_check=True)
    if not np.isfinite(array.data if issparse(array) else array).all():
        raise ValueError(f"{name} is not finite")


def require_indices(name: str, array: Indices, bound: int, *shape: int | None) -> None:
    """Check, as `require_array` does, that a stored array holds positions below `bound`."""
    require_array(name, array, np.int64, *shape)
    if array.size and not 0 <= array.min() <= array.max() < bound:
        raise ValueError(f"{name} points outside 0 to {bound - 1}")
