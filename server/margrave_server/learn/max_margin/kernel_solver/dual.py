"""The dual problem of one pair of classes: where a solve starts, and how its end is checked.

In coefficients β = label × multiplier: maximise y·β − ½ βᵀKβ, with Σβ = 0 and each β within its
bounds. The gradient is g = y − Kβ. At the optimum no coefficient that can rise has a larger
gradient than one that can fall, and the largest such excess is the violation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import float64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes

METHOD = "working-set SMO"
# The mass Σ|β| k(x, x) at which float64's rounding of a decision reaches a few thousandths.
MOST_MASS = 1e13
# The violation at β = 0.
STARTING_VIOLATION = 2.0
# A gradient's rounding error, as a share of the mass.
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
# The duality gap may be this many times the tolerance, as a share of the objective.
_GAP_ALLOWANCE = 10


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
        return extremes(self.gradient, self.coefficients, self.lower, self.upper)


class KKTCheck(NamedTuple):
    """How near some coefficients are to the optimality (KKT) conditions.

    Attributes:
        mass: Σ|β| k(x, x).
        noise: About how much float64 rounds a gradient.
        goal: The violation to aim for next; zero when the tolerance is met, for the gap too.
    """

    bias: float
    norm_squared: float
    objective: float
    duality_gap: float
    violation: float
    mass: float
    noise: float
    goal: float


@compiled([reads(float64)] * 4)
def extremes(
    gradient: Floats, coefficients: Floats, lower: Floats, upper: Floats
) -> tuple[float, float]:
    """The largest gradient that can rise, and the least that can fall."""
    top, bottom = -np.inf, np.inf
    for k in range(len(gradient)):
        slope = gradient[k]
        rising = slope if coefficients[k] < upper[k] else -np.inf
        falling = slope if coefficients[k] > lower[k] else np.inf
        top = rising if rising > top else top
        bottom = falling if falling < bottom else bottom
    return top, bottom


@compiled([writes(float64), reads(float64), float64], exact=True)
def rescale(coefficients: Floats, bounds: Floats, norm_squared: float) -> None:
    """Turn an earlier solution into its best multiple within new bounds."""
    total, most = 0.0, np.inf
    for k in range(len(bounds)):
        if coefficients[k]:
            total += abs(coefficients[k])
            most = min(most, bounds[k] / abs(coefficients[k]))
    times = min(most, total / norm_squared if norm_squared > 0 else 1.0)
    for k in range(len(bounds)):
        coefficients[k] *= times
        if abs(coefficients[k]) > bounds[k] * (1 - _ROUNDING):
            coefficients[k] = bounds[k] if coefficients[k] > 0 else -bounds[k]


@compiled([*[reads(float64)] * 6, float64], exact=True)
def check_kkt(
    gradient: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    bounds: Floats,
    sizes: Floats,
    tol: float,
) -> KKTCheck:
    """`bounds` price the hinge losses, and `sizes` are |k(x, x)|."""
    top, bottom = extremes(gradient, coefficients, lower, upper)
    free = free_sum = total = mass = norm_squared = 0.0
    for k in range(len(gradient)):
        total += abs(coefficients[k])
        mass += abs(coefficients[k]) * sizes[k]
        norm_squared += abs(coefficients[k]) - coefficients[k] * gradient[k]
        if lower[k] < coefficients[k] < upper[k]:
            free, free_sum = free + 1, free_sum + gradient[k]
    bias = free_sum / free if free else (top + bottom) / 2
    noise, objective = _ROUNDING * (1 + mass), norm_squared / 2
    for k in range(len(gradient)):
        # 1 − y f(x). A shortfall within rounding is none, however large C is.
        shortfall = gradient[k] - bias if upper[k] > 0 else bias - gradient[k]
        if shortfall > noise and bounds[k] < np.inf:
            objective += bounds[k] * shortfall
    violation, gap = max(top - bottom, 0.0), abs(objective - (total - norm_squared / 2))
    excess = gap / (_GAP_ALLOWANCE * tol * abs(objective))
    if not (violation <= tol and mass <= MOST_MASS):
        goal = tol
    elif excess > 1 and violation > noise:
        goal = max(violation / excess, noise) / 2
    else:
        goal = 0.0
    return KKTCheck(bias, norm_squared, objective, gap, violation, mass, noise, goal)
