"""The kinds of model, and what each can do. No other module tells them apart."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from margrave.specs import Auto, MaxMargin, Parzen, ParzenHyperplane, Spec
from margrave_server.learn.contract import Classifier, Examples, Fitted
from margrave_server.learn.max_margin import settings as max_margin_settings
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.parzen import settings as parzen_settings
from margrave_server.learn.parzen.model import ParzenClassifier

Fit: TypeAlias = Callable[[Any, Examples], Fitted[Classifier]]


@dataclass(frozen=True)
class Kind:
    """One kind of model. The functions that take an argument take its spec.

    Attributes:
        load_fit: Imports the fit. That waits until it is needed, so serving loads no solver.
        check: Refuses settings that no data could make right.
        search_size: How many settings a fit will try.
        why_no_hyperplane: Why it cannot be given a boundary score, or None if it can.
        takes_kernel_matrix: Whether its table holds kernel values, which get no preparation.
        takes_logarithms: Whether very skewed columns reach it as logarithms. They do not where
            its answers must hold in the input's units: a hyperplane's, or a density's.
    """

    spec: type[Spec]
    classifier: type[Classifier]
    load_fit: Callable[[], Fit]
    check: Callable[[Any], None]
    search_size: Callable[[Any], int] = lambda spec: 1
    why_no_hyperplane: Callable[[Any], str | None] = lambda spec: None
    takes_kernel_matrix: Callable[[Any], bool] = lambda spec: False
    takes_logarithms: Callable[[Any], bool] = lambda spec: False

    def fit(self, spec: Spec, examples: Examples) -> Fitted[Classifier]:
        return self.load_fit()(spec, examples)


def _auto() -> Fit:
    from margrave_server.learn.auto import fit

    return fit


def _max_margin() -> Fit:
    from margrave_server.learn.max_margin.fit import fit

    return fit


def _parzen() -> Fit:
    from margrave_server.learn.parzen.fit import fit

    return fit


def _parzen_hyperplane() -> Fit:
    from margrave_server.learn.parzen_hyperplane.fit import fit

    return fit


KINDS = {
    kind.spec.kind: kind
    for kind in (
        Kind(
            Auto,
            MaxMarginClassifier,
            _auto,
            max_margin_settings.check_aims,
            takes_logarithms=lambda spec: True,
        ),
        Kind(
            MaxMargin,
            MaxMarginClassifier,
            _max_margin,
            max_margin_settings.check,
            max_margin_settings.search_size,
            max_margin_settings.why_no_hyperplane,
            takes_kernel_matrix=lambda spec: spec.kernel == "precomputed",
            takes_logarithms=max_margin_settings.has_gamma,
        ),
        Kind(
            Parzen,
            ParzenClassifier,
            _parzen,
            parzen_settings.check,
            why_no_hyperplane=lambda spec: (
                "a Parzen model is the Bayes classifier itself and has no hyperplane; give a "
                "MaxMargin or ParzenHyperplane model, or a Hyperplane"
            ),
        ),
        Kind(
            ParzenHyperplane,
            MaxMarginClassifier,
            _parzen_hyperplane,
            lambda spec: parzen_settings.check_sigma(spec.sigma),
        ),
    )
}
