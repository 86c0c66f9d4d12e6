"""Everything that one call can say about some rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(eq=False, slots=True)
class Prediction:
    """The answers of one version. An output that was not asked for is None.

    Attributes:
        classes: The labels in sorted order, which is the order of the per-class columns.
        positions: Each row's label, as a position in `classes`.
        filled_gaps: How many gaps were filled.
        unseen_categories: How many cells held a category that the fit never saw.
    """

    version: int
    classes: NDArray[Any]
    positions: NDArray[np.int32]
    filled_gaps: int
    unseen_categories: int
    decisions: NDArray[np.float64] | None = None
    probabilities: NDArray[np.float64] | None = None
    log_densities: NDArray[np.float64] | None = None
    point_scores: NDArray[np.float64] | None = None

    @property
    def labels(self) -> NDArray[Any]:
        return self.classes.take(self.positions)
