"""The options that choose a kind of model and its settings."""

from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Annotated, Any, Literal

import typer

from margrave.cli.options import numbers
from margrave.errors import InvalidInput
from margrave.specs import (
    ClassValues,
    KernelName,
    MaxMargin,
    Missing,
    Parzen,
    ParzenHyperplane,
    Spec,
)

_KINDS: dict[str, type[Spec]] = {
    "max-margin": MaxMargin,
    "parzen": Parzen,
    "parzen-hyperplane": ParzenHyperplane,
}
_BY_CLASS = "balanced|LABEL=N,..."

_of_all = partial(typer.Option, rich_help_panel="Model")
_of_margin = partial(typer.Option, rich_help_panel="Max-margin models")
_of_parzen = partial(typer.Option, rich_help_panel="Parzen models")


@dataclass(frozen=True)
class Settings:
    """A setting that is None keeps the model's own default."""

    model: Annotated[
        Literal["max-margin", "parzen", "parzen-hyperplane"],
        _of_all(metavar="KIND", help="max-margin, parzen or parzen-hyperplane."),
    ] = "max-margin"
    scale: Annotated[bool, _of_all(help="Standardise numeric columns.")] = True
    missing: Annotated[Missing, _of_all(help="What a gap does, now and later.")] = "fill"
    kernel: Annotated[
        KernelName | None,
        _of_margin(metavar="NAME", help="rbf (the default), linear, poly, sigmoid or precomputed."),
    ] = None
    cost: Annotated[
        str | None,
        _of_margin(
            "-C",
            "--C",
            metavar="X,...",
            help="The price of a margin error; by default 1. inf is the hard margin, and a list "
            "is searched.",
        ),
    ] = None
    gamma: Annotated[
        str | None,
        _of_margin(
            metavar="X,...",
            help="The kernel's inverse width; by default from the data. A list is searched.",
        ),
    ] = None
    degree: Annotated[int | None, _of_margin(help="Of the poly kernel; by default 3.")] = None
    coef0: Annotated[
        float | None, _of_margin(help="The poly or sigmoid kernel's constant; by default 0.")
    ] = None
    class_weight: Annotated[
        str | None, _of_margin(metavar=_BY_CLASS, help="Multiplies C for each class.")
    ] = None
    probability: Annotated[
        bool | None, _of_margin("--probability", help="Calibrate probabilities.")
    ] = None
    tune: Annotated[
        bool | None, _of_margin("--tune", help="Search for C and gamma by cross-validation.")
    ] = None
    tol: Annotated[float | None, _of_margin(help="The solver's tolerance.")] = None
    sigma: Annotated[
        float | None, _of_parzen(help="The Gaussians' width; by default from the data.")
    ] = None
    priors: Annotated[
        str | None, _of_parzen(metavar=_BY_CLASS, help="By default the classes' shares.")
    ] = None

    def spec(self) -> Spec:
        given: dict[str, Any] = {
            "C" if name == "cost" else name: value
            for name, value in asdict(self).items()
            if value is not None and name != "model"
        }
        for name, value in given.items():
            option = f"--{name.replace('_', '-')}"
            kinds = [key for key, kind in _KINDS.items() if name in {f.name for f in fields(kind)}]
            if self.model not in kinds:
                raise InvalidInput(f"{option} is a setting of --model {' or '.join(kinds)}")
            if name in ("C", "gamma"):
                values = numbers(value, option)
                given[name] = values if len(values) > 1 else values[0]
            elif name in ("class_weight", "priors"):
                given[name] = _by_class(value, option)
        return _KINDS[self.model](**given)


def _by_class(text: str, option: str) -> ClassValues:
    if text == "balanced":
        return "balanced"
    if "=" not in text:
        return numbers(text, option)
    pairs = (part.rpartition("=") for part in text.split(","))
    return {label.strip(): numbers(value, option)[0] for label, _, value in pairs}
