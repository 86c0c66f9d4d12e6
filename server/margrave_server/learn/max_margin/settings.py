"""Which max-margin settings are valid, and which values of C and gamma they ask to search."""

import math
import reprlib
from collections.abc import Sequence
from typing import get_args

from margrave.errors import InvalidInput
from margrave.specs import KernelName, MaxMargin

# What `tune=True` multiplies the given or default value by.
_C_FACTORS = (0.1, 1.0, 10.0, 100.0, 1000.0)
# Where there is no gamma, only C can smooth the model.
_LONE_C_FACTORS = (0.001, 0.01, *_C_FACTORS)
_GAMMA_FACTORS = (1 / 16, 1 / 4, 1.0, 4.0, 16.0)

_HIGHEST_DEGREE = 100


def check(spec: MaxMargin) -> None:
    """Raise InvalidInput for a setting that no data could make right."""
    if spec.kernel not in (names := get_args(KernelName)):
        raise InvalidInput(
            f"kernel must be one of {', '.join(names)}, not {reprlib.repr(spec.kernel)}"
        )
    for C in _listed("C", spec.C):
        if not C > 0:
            raise InvalidInput(f"C must be above zero, or infinite for a hard margin, not {C:g}")
        if math.inf == C and not has_feature_space(spec):
            kernel = "sigmoid kernel" if spec.kernel == "sigmoid" else "poly kernel with coef0 < 0"
            raise InvalidInput(
                f"the {kernel} has no feature space, so it has no hard margin; use a finite C"
            )
    for gamma in () if spec.gamma is None else _listed("gamma", spec.gamma):
        if not 0 < gamma < math.inf:
            raise InvalidInput(
                f"gamma must be finite and above zero, not {gamma:g}; leave it out to have it "
                "taken from the data"
            )
    if not 1 <= spec.degree <= _HIGHEST_DEGREE:
        raise InvalidInput(f"degree must be from 1 to {_HIGHEST_DEGREE}, not {spec.degree}")
    if not math.isfinite(spec.coef0):
        raise InvalidInput(f"coef0 must be finite, not {spec.coef0:g}")
    if spec.tol is not None and not 0 < spec.tol <= 1:
        raise InvalidInput(f"tol must be above zero and at most 1, not {spec.tol:g}")


def has_feature_space(spec: MaxMargin) -> bool:
    """Whether the kernel is an inner product. Without one there is no margin or duality gap."""
    return spec.kernel != "sigmoid" and not (
        spec.kernel == "poly" and spec.coef0 < 0 and spec.degree > 1
    )


def has_gamma(spec: MaxMargin) -> bool:
    return spec.kernel not in ("linear", "precomputed")


def is_searched(spec: MaxMargin) -> bool:
    return spec.tune or isinstance(spec.C, Sequence) or isinstance(spec.gamma, Sequence)


def candidates(spec: MaxMargin, default_gamma: float) -> tuple[list[float], list[float]]:
    """The values of C and of gamma to try, rising. A kernel without gamma gets one placeholder."""

    def around(given: float | Sequence[float], factors: Sequence[float]) -> list[float]:
        if isinstance(given, Sequence):
            return sorted(set(map(float, given)))
        values = [given * factor for factor in factors if spec.tune]
        return [value for value in values if 0 < value < math.inf] or [given]

    if not has_gamma(spec):
        return around(spec.C, _LONE_C_FACTORS), [1.0]
    return around(spec.C, _C_FACTORS), around(spec.gamma or default_gamma, _GAMMA_FACTORS)


def search_size(spec: MaxMargin) -> int:
    """How many settings a fit will try."""
    return math.prod(map(len, candidates(spec, 1.0)))


def _listed(setting: str, given: float | Sequence[float]) -> Sequence[float]:
    if not isinstance(given, Sequence):
        return (given,)
    if not given:
        raise InvalidInput(f"{setting} is an empty list; give at least one value")
    return given
