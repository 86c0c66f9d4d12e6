"""Why a fit has no answer, and what to do about it."""

import numpy as np

from margrave.errors import MargraveError, NotConverged, NotSeparable
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.kernel_solver.binary import Unsolved
from margrave_server.learn.max_margin.kernel_solver.cache import PairMatrix
from margrave_server.learn.max_margin.kernel_solver.dual import MOST_MASS
from margrave_server.learn.max_margin.kernel_solver.matrix import LEAST_VALUE
from margrave_server.learn.max_margin.kernel_solver.working_sets import Overlapping
from margrave_server.learn.repeats import find_copies

# What else makes a kernel better conditioned, in words and as settings.
_SCALING = "scaled columns", "C or scale=True"
_REMEDIES = {
    "radial": ("a larger gamma", "C or gamma"),
    "poly": ("scaled columns, a smaller gamma or a lower degree", "C or scale=True"),
    "precomputed": ("smaller kernel values", "C"),
}
# A row with less than this share of the largest coefficient is no part of a certificate.
_NEGLIGIBLE = 1e-7
# Pruning is cubic in the rows, and takes about a second at this many.
_MOST_PRUNED = 800


def refuse_contradictions(examples: Examples) -> None:
    """No kernel has a hard margin between two equal rows."""
    firsts, originals = find_copies(examples.rows)
    if len(rows := np.flatnonzero(examples.labels != examples.labels[firsts][originals])):
        raise NotSeparable(
            "there is no hard margin, because these rows are equal but have different labels; "
            "use a finite C",
            code="contradictory_rows",
            setting="C",
            rows=np.sort(examples.origins[[firsts[originals[rows[0]]], rows[0]]]),
        )


def explain(
    failure: Unsolved | Overlapping,
    examples: Examples,
    matrix: PairMatrix,
    kernel: Kernel,
    hard: bool,
) -> MargraveError:
    members = matrix.members
    first, second = (examples.classes[label] for label in np.unique(examples.labels[members]))
    classes = f"classes {first!r:.40} and {second!r:.40}"
    other_C = f"use a {'finite' if hard else 'smaller'} C"
    rescale, setting = _REMEDIES.get("radial" if kernel.is_radial else kernel.name, _SCALING)
    remedy = f"{other_C}, or {rescale}"
    if isinstance(failure, Overlapping):
        return NotConverged(
            f"{classes} overlap, so any hard margin between them is too thin to find in reasonable "
            f"time; {remedy}",
            code="overlapping_classes",
            setting=setting,
        )
    sizes, check = np.abs(failure.coefficients), failure.check
    if check.mass <= MOST_MASS:
        if failure.tol < check.noise:
            remedy = f"rounding alone is about {check.noise:.1g}, so set a larger tol or {remedy}"
            setting = f"tol or {setting}"
        return NotConverged(
            f"the fit of {classes} stopped improving at a violation of {check.violation:.2g}, "
            f"above the tolerance of {failure.tol:.2g}, as it is too ill-conditioned; {remedy}",
            code="ill_conditioned",
            setting=setting,
        )
    if np.abs(matrix.whole.diagonal[members]).max() <= LEAST_VALUE and check.norm_squared >= 0:
        return NotConverged(
            f"the {kernel.name} kernel's values for {classes} are too small to compute with; "
            f"{other_C}, or scale the rows up",
            code="underflow",
            setting="C",
        )
    if check.norm_squared < -100 * check.noise * sizes.sum():
        return NotConverged(
            f"the fit of {classes} has no optimum within reach, because the kernel matrix is not "
            f"positive semi-definite; {other_C}, or another kernel",
            code="indefinite_kernel",
            setting="C or kernel",
        )
    # Distinct rows always have a margin under a radial kernel, however thin.
    if not hard or kernel.is_radial:
        return NotConverged(
            f"the fit of {classes} needs multipliers so large that float64 cannot resolve its "
            f"decisions; {remedy}",
            code="ill_conditioned",
            setting=setting,
        )
    # The dual objective never falls below 0, so ‖w‖² ≤ 2Σ|β|. The convex combinations 2|β|/Σ|β| of
    # the two classes are then within √(8/Σ|β|) of each other, which is now down to rounding.
    return NotSeparable(
        f"there is no hard margin: to within rounding, the convex hulls of {classes} meet in the "
        "kernel's feature space, in a combination of these rows; use a finite C",
        code="hulls_meet",
        setting="C",
        rows=np.sort(examples.origins[members[_certificate(matrix, failure.coefficients)]]),
    )


def _certificate(matrix: PairMatrix, coefficients: Floats) -> Indices:
    """The rows of a vanishing combination, pruned to at most the feature space's rank plus 2."""
    from scipy.optimize import nnls  # Slow to import, and only a failure needs it.

    rows = np.flatnonzero(np.abs(coefficients) > _NEGLIGIBLE * np.abs(coefficients).max())
    if len(rows) > _MOST_PRUNED:
        return rows
    values, vectors = np.linalg.eigh(matrix.gram(rows, np.float64)[:, : len(rows)])
    rank = values > values[-1] / MOST_MASS
    # Weights λ ≥ 0 with Σλyφ = 0, Σλy = 0 and Σλ = 1; a basic solution has the fewest.
    signs = np.sign(coefficients[rows])
    system = np.vstack([vectors[:, rank].T * signs, signs, np.ones(len(rows))])
    try:
        weights, residual = nnls(system, np.eye(len(system))[-1], maxiter=50 * len(rows))
    except RuntimeError:
        return rows
    return rows[weights > _NEGLIGIBLE * weights.max()] if residual < _NEGLIGIBLE else rows
