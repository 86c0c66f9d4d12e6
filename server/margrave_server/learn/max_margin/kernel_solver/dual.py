"""The dual problem of one pair of classes.

In coefficients β = label × multiplier: maximise y·β − ½ βᵀKβ, with Σβ = 0 and each β within its
bounds. The gradient is g = y − Kβ. At the optimum no coefficient that can rise has a larger
gradient than one that can fall, and the largest such excess is the violation.
"""

from dataclasses import dataclass

import numpy as np
from numba import float64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads


@dataclass(slots=True, eq=False)
class Dual:
    """Some or all of a pair's variables. `places` are their positions within the pair."""

    places: Indices
    lower: Floats
    upper: Floats
    coefficients: Floats
    gradient: Floats

    def __len__(self) -> int:
        return len(self.places)

    def take(self, chosen: Indices) -> "Dual":
        return Dual(
            self.places[chosen],
            self.lower[chosen],
            self.upper[chosen],
            self.coefficients[chosen],
            self.gradient[chosen],
        )

    def free(self) -> NDArray[np.bool_]:
        return (self.lower < self.coefficients) & (self.coefficients < self.upper)

    def extremes(self) -> tuple[float, float]:
        """The largest gradient that can rise, and the least that can fall."""
        return _extremes(self.gradient, self.coefficients, self.lower, self.upper)

    def bias(self) -> float:
        free = self.gradient[self.free()]
        return float(free.mean()) if len(free) else sum(self.extremes()) / 2


@compiled([reads(float64)] * 4)
def _extremes(
    gradient: Floats, coefficients: Floats, lower: Floats, upper: Floats
) -> tuple[float, float]:
    top, bottom = -np.inf, np.inf
    for k in range(len(gradient)):
        slope = gradient[k]
        rising = slope if coefficients[k] < upper[k] else -np.inf
        falling = slope if coefficients[k] > lower[k] else np.inf
        top = rising if rising > top else top
        bottom = falling if falling < bottom else bottom
    return top, bottom
