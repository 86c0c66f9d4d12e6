"""Fit a max-margin model: weigh the classes and columns, train, and set the threshold."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from margrave.errors import InvalidInput, Notice
from margrave.results.model import Trial
from margrave.specs import Auto, ClassValues, KernelName, MaxMargin
from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Examples, Fitted
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import cellwise, hinge, settings
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.max_margin.diagnostics import diagnose
from margrave_server.learn.max_margin.feature_weights import (
    by_input_column,
    learn_metric,
    refine_metric,
)
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.max_margin.samples import at_most, distinct, neighbourhoods
from margrave_server.learn.max_margin.squared_hinge import train as squared_hinge
from margrave_server.learn.max_margin.trained import Trained
from margrave_server.learn.max_margin.width import default_gamma
from margrave_server.learn.planes import Planes
from margrave_server.learn.scoring import best_threshold
from margrave_server.learn.work import advise_if_slow, step

# For progress reports: about the share of a fit that learning weights, or a sampled search, takes.
_CHOOSING_SHARE = 0.3
_FASTER = Notice(
    "an approximate fit is nearly linear in the rows", code="slow_fit", setting="approximate=True"
)


def fit(spec: MaxMargin, examples: Examples) -> Fitted[MaxMarginClassifier]:
    # The exact hinge lists every copy of a row among its support vectors, as LIBSVM does.
    if spec.loss == "squared_hinge" or spec.approximate:
        examples = distinct(examples)
    weighted, class_weight = weigh_classes(spec, examples)
    spec = replace(spec, class_weight=class_weight, probability=spec.has_probabilities)
    # The linear solvers already scale with the rows, and a single cell would be the exact model.
    in_cells = spec.approximate and settings.has_gamma(spec) and len(examples) > cellwise.CELL_ROWS
    scales = None if spec.feature_weights is None else examples.feature_weights
    learning = _CHOOSING_SHARE if spec.feature_weights == "learn" else 0.0
    if learning:
        with step(learning, "learning feature weights"):
            name: KernelName = "laplacian" if spec.kernel == "laplacian" else "exponential"
            metric = learn_metric(name, distinct(weighted))
            metric = refine_metric(metric, weighted) if in_cells else metric
        scales = metric.scales
        gamma = spec.gamma or (metric.kernel.gamma if name == spec.kernel else None)
        spec = replace(spec, gamma=gamma, feature_weights=by_input_column(scales, examples))
    with step(1 - learning):
        trained = (_train_in_cells if in_cells else _train)(spec, weighted, scales)

    threshold = _threshold(spec, trained, examples)
    resolved = replace(
        spec,
        C=trained.C,
        gamma=trained.kernel.gamma if settings.has_gamma(spec) else None,
        tune=False,
        tol=trained.tolerance,
        threshold=threshold,
    )
    classifier = _classifier(trained, scales, float(logit(threshold or 0.5)))
    return Fitted(classifier, resolved, trained.solver, trained.trials, trained.warnings)


def weigh_classes(
    spec: Auto | MaxMargin, examples: Examples
) -> tuple[Examples, ClassValues | None]:
    """The examples with the class weights in their own, and those weights by label."""
    if spec.threshold is not None and len(examples.classes) > 2:
        raise InvalidInput(
            f"a threshold divides two classes, but there are {len(examples.classes)}",
            setting="class_weight='balanced'",
        )
    if spec.class_weight is None:
        return examples, None
    totals = examples.class_totals()
    weights = examples.per_class(spec.class_weight, balanced=totals.mean() / totals)
    if not 1e-200 <= weights.min() <= weights.max() <= 1e200:
        raise InvalidInput("every value of class_weight must be from 1e-200 to 1e200")
    by_label = dict(zip(examples.classes, weights.tolist(), strict=True))
    return replace(examples, weights=examples.weights * weights[examples.labels]), by_label


def _train(spec: MaxMargin, examples: Examples, scales: Floats | None) -> Trained:
    examples, Cs, gammas = _scaled_with_candidates(spec, examples, scales)
    if settings.has_gamma(spec):
        advise_if_slow(_FASTER)
    squared = settings.has_squared_hinge(spec, max(Cs))
    trained = (squared_hinge.train if squared else hinge.train)(spec, examples, Cs, gammas)
    return replace(trained, warnings=tuple(diagnose(spec, trained, examples)))


def _train_in_cells(spec: MaxMargin, examples: Examples, scales: Floats | None) -> Trained:
    """A search is exact, on a sample of neighbourhoods."""
    scales = np.ones(examples.rows.shape[1]) if scales is None else scales
    if spec.gamma is None:
        *_, gammas = _scaled_with_candidates(replace(spec, tune=False), at_most(examples), scales)
        spec = replace(spec, gamma=gammas[0])
    (C, *_), (gamma, *_) = settings.candidates(spec, 1.0)
    kernel = Kernel(spec.kernel, gamma, spec.degree, spec.coef0)
    trials: tuple[Trial, ...] = ()
    searching = _CHOOSING_SHARE if settings.is_searched(spec) else 0.0
    if searching:
        with step(searching):
            sample = neighbourhoods(examples, scales)
            found = _train(replace(spec, probability=False), sample, scales)
        kernel, C, trials = found.kernel, found.C, found.trials
    with step(1 - searching):
        return replace(cellwise.train(spec, examples, scales, kernel, C), trials=trials)


def _scaled_with_candidates(
    spec: MaxMargin, examples: Examples, scales: Floats | None
) -> tuple[Examples, list[float], list[float]]:
    if scales is not None:
        examples = replace(examples, rows=scale_columns(examples.rows, scales))
    needs_default = spec.gamma is None and settings.has_gamma(spec)
    gamma = default_gamma(spec.kernel, examples) if needs_default else 1.0
    return examples, *settings.candidates(spec, gamma)


def _threshold(spec: MaxMargin, trained: Trained, examples: Examples) -> float | None:
    """It is chosen without the class weights, which are not part of any scoring."""
    if not isinstance(spec.threshold, str):
        return spec.threshold
    assert trained.scaling
    held_out, chances = trained.scaling.held_out, trained.scaling.chances
    assert chances is not None
    truth = examples.labels[held_out.positions]
    return best_threshold(spec.threshold, truth, chances, held_out.weights(examples))


def _classifier(trained: Trained, scales: Floats | None, log_odds: float) -> MaxMarginClassifier:
    surface, dual_coef, inverse_temperature = trained.surface, trained.dual_coef, None
    if scaling := trained.scaling:
        surface = surface.rescaled(scaling.slopes, scaling.offsets - log_odds)
        dual_coef, inverse_temperature = scaling.slopes[0] * dual_coef, scaling.inverse_temperature
    if scales is not None and isinstance(surface, Planes):
        surface, scales = Planes(surface.normals * scales[:, None], surface.biases), None
    return MaxMarginClassifier(
        surface,
        trained.support,
        dual_coef,
        inverse_temperature,
        trained.one_vs_rest,
        scales,
        log_odds,
    )
