"""The kinds of model and their settings. The server checks the values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

Label: TypeAlias = bool | int | float | str
KernelName: TypeAlias = Literal["rbf", "linear", "poly", "sigmoid", "precomputed"]
Missing: TypeAlias = Literal["fill", "error"]
# By label, or in the order of the sorted classes. "balanced" gives each class the same total.
ClassValues: TypeAlias = Mapping[Any, float] | Sequence[float] | Literal["balanced"]


@dataclass(frozen=True)
class MaxMargin:
    """A support vector machine: minimise ½‖w‖² + C Σ hinge, with an unpenalised bias.

    Attributes:
        C: The price of a margin error. `math.inf` is the hard margin; a list is searched.
        gamma: The kernel's inverse width. None takes it from the data; a list is searched.
        degree: The polynomial kernel's degree.
        coef0: The constant in the polynomial and sigmoid kernels.
        class_weight: Multiplies C for each class.
        probability: Calibrate probabilities on out-of-fold decisions.
        tune: Search around C and gamma by cross-validation.
        tol: The largest violation of the optimality conditions. None suits it to the problem.
        scale: Standardise numeric columns.
        missing: Whether a gap is filled or refused, in the fit and in predictions.
    """

    kind: ClassVar[str] = "max_margin"

    kernel: KernelName = "rbf"
    C: float | Sequence[float] = 1.0
    gamma: float | Sequence[float] | None = None
    degree: int = 3
    coef0: float = 0.0
    class_weight: ClassValues | None = None
    probability: bool = False
    tune: bool = False
    tol: float | None = None
    scale: bool = True
    missing: Missing = "fill"


@dataclass(frozen=True)
class Parzen:
    """Bayes' rule on class densities that are means of Gaussians on the rows.

    Attributes:
        sigma: The Gaussians' width, in prepared units. None chooses it by leave-one-out.
        priors: The classes' prior probabilities. None takes their shares of the rows.
    """

    kind: ClassVar[str] = "parzen"

    sigma: float | None = None
    priors: ClassValues | None = None
    scale: bool = True
    missing: Missing = "fill"


@dataclass(frozen=True)
class ParzenHyperplane:
    """The hyperplane with the least error under the Parzen density.

    Attributes:
        sigma: The Gaussians' width, in prepared units. None chooses it by cross-validation.
    """

    kind: ClassVar[str] = "parzen_hyperplane"

    sigma: float | None = None
    scale: bool = True
    missing: Missing = "fill"


Spec: TypeAlias = MaxMargin | Parzen | ParzenHyperplane
