"""Hyperplanes, and their scores against the Bayes boundary."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False, init=False)
class Hyperplane:
    """The points x with w·x + b = 0. The second class is on the positive side."""

    w: NDArray[np.float64]
    b: float

    def __init__(self, w: ArrayLike, b: float) -> None:
        object.__setattr__(self, "w", np.array(w, dtype=np.float64).ravel())
        object.__setattr__(self, "b", float(np.asarray(b).item()))


@dataclass(frozen=True, eq=False)
class BoundaryScore:
    """The largest value of p(x) |P(first | x) − P(second | x)| on a hyperplane. Lower is better.

    Attributes:
        log_score: The natural log of the largest value found; -inf for a score of zero.
        log_upper_bound: The true log score is proven to be no larger.
        point: Where the value was found. None in feature space, or for a score of zero.
        margin: The distance to the nearest row, in prepared units.
        critical_distance: The distance to the nearest row that no mirror image cancels, if any.
        balanced: Whether all the nearest rows cancel.
        separates: Whether the plane has one class on each side, whichever way its normal points.
        hyperplane: The plane that was scored. None in feature space.
        normalised: False in feature space, where the Gaussian's normaliser is left out.
    """

    sigma: float
    log_score: float
    log_upper_bound: float
    point: NDArray[np.float64] | None
    margin: float
    critical_distance: float | None
    balanced: bool
    separates: bool
    hyperplane: Hyperplane | None
    normalised: bool
    warnings: tuple[str, ...] = ()
