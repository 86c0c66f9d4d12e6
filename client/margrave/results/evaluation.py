"""Predictions compared with known labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from margrave.specs import Label


@dataclass(frozen=True)
class ClassFigures:
    """How well one class is predicted."""

    rows: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Figures on labelled rows. `confusion` has true classes down and predicted ones across."""

    classes: tuple[Label, ...]
    rows: int
    accuracy: float
    balanced_accuracy: float
    baseline_accuracy: float
    confusion: NDArray[np.int64]
    per_class: tuple[ClassFigures, ...]
    auc: float | None = None
    log_loss: float | None = None
    folds: int = 0
    version: int = 0
    warnings: tuple[str, ...] = ()
