"""Warnings about a trained model that is valid but of little use."""

import math
from collections.abc import Iterator

import numpy as np

from margrave.errors import Notice
from margrave.specs import MaxMargin
from margrave_server.learn.contract import Examples
from margrave_server.learn.max_margin import settings
from margrave_server.learn.max_margin.trained import Trained
from margrave_server.learn.max_margin.width import is_too_narrow
from margrave_server.learn.planes import Planes

# Enough to measure a share of nineteen in twenty to within half a point.
_SAMPLE_ROWS = 2000


def diagnose(spec: MaxMargin, trained: Trained, examples: Examples) -> Iterator[Notice]:
    """The examples' rows are those that the surface takes."""
    if settings.is_searched(spec) and not trained.trials:
        yield Notice(
            "no class has two distinct rows to cross-validate, so there was no search",
            code="no_search",
        )
    if unsolved := [trial.C for trial in trained.trials if not trial.rows]:
        yield Notice(
            f"the search left out {len(unsolved)} of {len(trained.trials)} settings, with C of "
            f"{unsolved[0]:g} or more, for which the solver found no solution",
            code="unsolved_settings",
        )
    # The default gamma keeps most rows within reach, and too narrow a kernel makes every distinct
    # row a support vector, so most fits need no test.
    chosen = trained.kernel.is_radial and (spec.gamma is not None or spec.tune)
    suspect = chosen and trained.solver.support_vectors >= len(examples) / 2
    if suspect and is_too_narrow(trained.kernel, examples.rows):
        yield Notice(
            f"the kernel is too narrow to generalise: at a gamma of {trained.kernel.gamma:.3g} the "
            "rows are out of each other's reach, so new rows will all get one label; use a smaller "
            "gamma, or leave it out",
            code="narrow_kernel",
        )
    if spec.kernel == "linear" and _is_flat(trained, examples):
        yield Notice(
            "no plane does better than a constant, so w is zero, or zero but for rare columns: "
            "nearly every row gets the same decision, and its probability is about the base rate",
            code="zero_weights",
            setting="class_weight='balanced' or loss='squared_hinge'" * (spec.loss == "hinge"),
        )


def _is_flat(trained: Trained, examples: Examples) -> bool:
    """Whether nineteen rows in twenty, of every class, get one decision from a linear model."""
    if trained.solver.margin == math.inf:
        return True
    if not isinstance(trained.surface, Planes) or len(examples.classes) > 2:
        return False
    sample = np.arange(0, len(examples), len(examples) // _SAMPLE_ROWS + 1)
    labels, weights = examples.labels[sample], examples.weights[sample]
    decisions = trained.surface.pair_decisions(examples.rows[sample])[:, 0]
    rising = np.sort(decisions)
    same = np.abs(decisions - rising[len(rising) // 2]) <= 1e-6 * (rising[-1] - rising[0])
    return bool((np.bincount(labels, weights * same) >= 0.95 * np.bincount(labels, weights)).all())
