"""Which max-margin settings are valid, and which values of C and gamma they ask to search."""

import math
import reprlib
from collections.abc import Sequence
from typing import get_args

from margrave.errors import InvalidInput
from margrave.specs import Auto, FeatureWeights, KernelName, Loss, MaxMargin, Scoring

# What `tune=True` multiplies the given or default value by.
_C_FACTORS = (0.1, 1.0, 10.0, 100.0, 1000.0)
# Where there is no gamma, only C can smooth the model.
_LONE_C_FACTORS = (0.001, 0.01, *_C_FACTORS)
_GAMMA_FACTORS = (1 / 16, 1 / 4, 1.0, 4.0, 16.0)

_HIGHEST_DEGREE = 100
# The other scorings do not depend on a threshold.
_LABEL_SCORINGS = ("accuracy", "balanced_accuracy", "f1")


def check(spec: MaxMargin) -> None:
    """Raise InvalidInput for a setting that no data could make right."""
    _check_choice("kernel", spec.kernel, get_args(KernelName))
    _check_choice("loss", spec.loss, get_args(Loss))
    check_aims(spec)
    check_feature_weights(spec.feature_weights)
    for C in _listed("C", spec.C):
        if not C > 0:
            raise InvalidInput(f"C must be above zero, or infinite for a hard margin, not {C:g}")
        if math.inf == C and not has_feature_space(spec):
            kernel = "sigmoid kernel" if spec.kernel == "sigmoid" else "poly kernel with coef0 < 0"
            raise InvalidInput(
                f"the {kernel} has no feature space, so it has no hard margin; use a finite C"
            )
    if spec.loss == "squared_hinge" and not has_feature_space(spec):
        raise InvalidInput(
            f"this {spec.kernel} kernel is not an inner product, which the squared hinge needs",
            setting="loss='hinge'",
        )
    if spec.loss == "squared_hinge" and isinstance(spec.C, Sequence) and math.inf in spec.C:
        raise InvalidInput("a search with the squared hinge takes finite values of C")
    if spec.kernel == "precomputed" and spec.feature_weights is not None:
        raise InvalidInput("a precomputed kernel has no columns for feature weights to multiply")
    if spec.kernel == "precomputed" and spec.approximate:
        raise InvalidInput(
            "a precomputed kernel has no columns by which to cut the rows into cells"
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


def check_aims(spec: Auto | MaxMargin) -> None:
    if spec.scoring is not None:
        _check_choice("scoring", spec.scoring, get_args(Scoring))
    if isinstance(spec.threshold, str):
        _check_choice("threshold", spec.threshold, _LABEL_SCORINGS, "a probability or ")
    elif spec.threshold is not None and not 0 < spec.threshold < 1:
        raise InvalidInput(f"threshold must be between 0 and 1, not {spec.threshold:g}")


def check_feature_weights(weights: FeatureWeights | None) -> None:
    if isinstance(weights, str):
        _check_choice("feature_weights", weights, ("learn",), "numbers by column or ")
    elif weights and not all(0 <= weight <= 1e100 for weight in weights.values()):
        raise InvalidInput("every value of feature_weights must be from 0 to 1e100")


def _check_choice(setting: str, value: str, choices: Sequence[str], other: str = "") -> None:
    if value not in choices:
        listed = f"one of {', '.join(choices)}" if len(choices) > 1 else repr(choices[0])
        raise InvalidInput(f"{setting} must be {other}{listed}, not {reprlib.repr(value)}")


def why_no_hyperplane(spec: MaxMargin) -> str | None:
    if spec.approximate and has_gamma(spec):
        return "an approximate model has no single hyperplane to score; fit an exact one"
    if not has_feature_space(spec):
        return (
            f"this model's {spec.kernel} kernel is not an inner product, so it has no feature "
            "space in which to score a hyperplane; fit it with the rbf kernel, or poly with "
            "coef0 of 0 or more"
        )
    return None


def has_feature_space(spec: MaxMargin) -> bool:
    """Whether the kernel is an inner product. Without one there is no margin or duality gap."""
    return spec.kernel != "sigmoid" and not (
        spec.kernel == "poly" and spec.coef0 < 0 and spec.degree > 1
    )


def is_thresholded(spec: Auto | MaxMargin) -> bool:
    """Whether the threshold will be chosen from held-out predictions."""
    return isinstance(spec.threshold, str)


def has_squared_hinge(spec: MaxMargin, C: float) -> bool:
    """At a hard margin the two losses are one problem, and the hinge's solvers take it."""
    return spec.loss == "squared_hinge" and math.isfinite(C)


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
