"""The table of model kinds."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from margrave.specs import MaxMargin, Parzen, ParzenHyperplane, Spec
from margrave_server.learn.contract import Classifier, Examples, Fitted
from margrave_server.learn.max_margin import settings as max_margin_settings
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.parzen import settings as parzen_settings
from margrave_server.learn.parzen.model import ParzenClassifier
from margrave_server.learn.parzen_hyperplane import settings as parzen_hyperplane_settings
from margrave_server.learn.parzen_hyperplane.model import ParzenHyperplaneClassifier


@dataclass(frozen=True)
class Kind:
    """`check` refuses bad settings, and `search_size` counts the settings that a fit will try."""

    spec: type[Spec]
    classifier: type[Classifier]
    check: Callable[[Any], None]
    search_size: Callable[[Any], int] = lambda spec: 1

    @property
    def fit_module(self) -> str:
        """Given by name, so that the serving process loads no solver."""
        return f"margrave_server.learn.{self.spec.kind}.fit"

    def fit(self, spec: Spec, examples: Examples) -> Fitted[Classifier]:
        fitted: Fitted[Classifier] = pkgutil.resolve_name(f"{self.fit_module}:fit")(spec, examples)
        return fitted


KINDS = {
    kind.spec.kind: kind
    for kind in (
        Kind(
            MaxMargin,
            MaxMarginClassifier,
            max_margin_settings.check,
            max_margin_settings.search_size,
        ),
        Kind(Parzen, ParzenClassifier, parzen_settings.check),
        Kind(ParzenHyperplane, ParzenHyperplaneClassifier, parzen_hyperplane_settings.check),
    )
}
