"""Choose a max-margin model's kernel, feature weights and C by cross-validation, and fit it.

Every candidate has the squared hinge, which ranks overlapping classes better than the hinge does.
The constants were chosen on the development tables of benchmarks/quality.py.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import entr

from margrave.errors import Notice
from margrave.specs import Auto, KernelName, MaxMargin
from margrave_server.learn.contract import Examples, Fitted, Output
from margrave_server.learn.folds import split
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin import fit as max_margin
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.max_margin.feature_weights import (
    Metric,
    by_input_column,
    learn_metric,
    refine_metric,
    rounded,
)
from margrave_server.learn.max_margin.model import MaxMarginClassifier
from margrave_server.learn.max_margin.samples import SAMPLE_ROWS, at_most, distinct, neighbourhoods
from margrave_server.learn.max_margin.settings import is_thresholded
from margrave_server.learn.max_margin.squared_hinge.validation import Outcome, Validation, trials
from margrave_server.learn.max_margin.width import default_gamma
from margrave_server.learn.work import parallel_map, step

# The most rows whose float32 kernel matrix is kept whole. Past them, the fit is approximate.
EXACT_ROWS = 16_384
# The first ridge 1 / (2 C), over the rows' variance in feature space. It is best on noisy tables.
_FIRST_RIDGE = 4.0
# The loss is flat near its best C, so coarse steps lose little.
_C_STEP, _MOST_STEPS, _LEAST_GAIN = 4.0, 8, 0.003
# Another kernel must beat the laplacian by this factor. On noisy tables the two tie in the folds,
# and the laplacian then does better on new rows.
_HANDICAP = 1.015
# Sparse rows of this many columns are words or rare categories, where a plane may be best.
_WIDE = 1000
# The smooth rbf kernel wins only on clean problems such as images, where the log loss is under
# this share of a constant's. It then does best at about twice its default gamma.
_NEARLY_SEPARABLE, _RBF_FACTOR = 0.1, 2.0

_NO_FOLDS = Notice(
    "no rows can be held out, so the settings are a cautious guess and the probabilities come from "
    "the training rows",
    code="no_search",
)


class _Candidate(NamedTuple):
    metric: Metric
    outcome: Outcome


def fit(spec: Auto, examples: Examples) -> Fitted[MaxMarginClassifier]:
    examples = distinct(examples)
    weighted, _ = max_margin.weigh_classes(spec, examples)
    count, width = examples.rows.shape
    large, wide = count > EXACT_ROWS, isinstance(examples.rows, csr_array) and width >= _WIDE
    # Each stage's time, in units of the first.
    fitting = count / 60_000 if large else 0.2 + (count / 10_000) ** 2
    adapting, trying = (0.7 if large else 0.0), (1.5 * fitting if wide else 0.0)
    total = 1 + adapting + trying + fitting

    with step(1 / total, "choosing a kernel"):
        candidates = _compare_kernels(spec, weighted)
    if large:
        with step(adapting / total, "adapting to cells"):
            candidates = _adapt_to_cells(spec, weighted, _best(candidates).metric)
    if wide:
        with step(trying / total, "trying a plane"):
            candidates = _add_linear(spec, weighted, candidates)
    best = _best(candidates)
    with step(fitting / total):
        chosen = replace(_settings(best, examples), probability=True, **vars(spec))
        fitted = max_margin.fit(chosen, replace(examples, feature_weights=best.metric.scales))
    tried = trials([one.outcome for one in candidates], best.outcome)
    unchecked = () if large or split(examples) else (_NO_FOLDS,)
    return replace(fitted, trials=tried, warnings=(*fitted.warnings, *unchecked))


def _best(candidates: list[_Candidate]) -> _Candidate:
    def rank(candidate: _Candidate) -> list[float]:
        factor = 1 if candidate.metric.kernel.name == "laplacian" else _HANDICAP
        return [factor * loss for loss in candidate.outcome.rank]

    return min(candidates, key=rank)


def _settings(candidate: _Candidate, examples: Examples) -> MaxMargin:
    (kernel, scales), outcome = candidate
    return MaxMargin(
        kernel=kernel.name,
        C=outcome.C,
        gamma=outcome.trial.gamma,
        loss="squared_hinge",
        feature_weights=by_input_column(scales, examples),
        approximate=len(examples) > EXACT_ROWS and kernel.name != "linear",
    )


def _validation(spec: Auto, sample: Examples, *, one_fold: bool = False) -> Validation:
    scoring = spec.scoring or "log_loss"
    return Validation(sample, scoring, thresholded=is_thresholded(spec), one_fold=one_fold)


def _compare_kernels(spec: Auto, examples: Examples) -> list[_Candidate]:
    pool = at_most(examples, 2 * EXACT_ROWS)
    validation = _validation(spec, at_most(pool))
    names: list[KernelName] = ["laplacian", "exponential"]
    with step(0.85):
        laplacian, exponential = parallel_map(_try_kernel, (pool, validation), names)
    base_loss = entr(pool.class_totals() / pool.weights.sum()).sum()
    clean = min(one.outcome.log_loss for one in exponential) < _NEARLY_SEPARABLE * base_loss
    # The rbf kernel decays fastest with distance, so it does worst on later rows that drift.
    if not clean or pool.timestamps is not None or pool.order is not None:
        return laplacian + exponential
    scales = exponential[0].metric.scales
    gamma = default_gamma("rbf", replace(pool, rows=scale_columns(pool.rows, scales)))
    rbf = _search_C(validation, Metric(Kernel("rbf", rounded(_RBF_FACTOR * gamma)), scales))
    return laplacian + exponential + rbf


def _try_kernel(shared: tuple[Examples, Validation], name: KernelName) -> list[_Candidate]:
    pool, validation = shared
    with step(0.5):
        metric = learn_metric(name, pool)
    with step(0.5):
        return _search_C(validation, metric)


def _adapt_to_cells(spec: Auto, examples: Examples, metric: Metric) -> list[_Candidate]:
    """The rows of a cell lie closer together than a sample's, which changes the best settings."""
    # Weights are learnt only for the other two kernels; rbf uses the exponential one's.
    with step(0.5):
        metric = metric if metric.kernel.name == "rbf" else refine_metric(metric, examples)
    with step(0.5):
        return _search_C(_validation(spec, neighbourhoods(examples, metric.scales)), metric)


def _add_linear(spec: Auto, examples: Examples, kernels: list[_Candidate]) -> list[_Candidate]:
    """Score a linear model on all the rows, and the best kernel again if it had only a sample.

    A sample would miss most of the rare words and categories.
    """
    sampled = len(examples) > SAMPLE_ROWS
    validation = _validation(spec, examples, one_fold=sampled)
    with step(0.4):
        planes = _search_C(validation, Metric(Kernel("linear"), np.ones(examples.rows.shape[1])))
    if not (sampled and validation.folds):
        return kernels + planes
    metric, outcome = best = _best(kernels)
    training = replace(validation.folds[0].training.of(examples), feature_weights=metric.scales)
    with step(0.6):
        classifier = max_margin.fit(_settings(best, examples), training).classifier
        decisions = classifier.predict(examples.rows, Output.DECISIONS).decisions
    assert decisions is not None
    scored = validation.score(metric.kernel, outcome.C, decisions.reshape(1, len(examples), -1))
    return [_Candidate(metric, scored), *planes]


def _search_C(validation: Validation, metric: Metric) -> list[_Candidate]:
    """Raise C for as long as the log loss falls, or else lower it. Each solve starts the next."""
    examples, (kernel, scales) = validation.examples, metric
    solver = validation.solver(kernel, replace(examples, rows=scale_columns(examples.rows, scales)))
    C = 0.5 / (_FIRST_RIDGE * (solver.variance or 1.0) * validation.observation_weight)
    # Rows that the model has seen would always ask for a larger C.
    most = _MOST_STEPS if validation.folds else 1
    path: list[Outcome] = []
    for factor in (_C_STEP, 1 / _C_STEP):
        while len(path) < most:
            best = min(path, key=lambda outcome: outcome.log_loss, default=None)
            C = rounded(best.C * factor if best else C)
            if not solver.descends(C) and best:
                break
            path.append(validation.score(kernel, C, solver.decisions(C)))
            if best and path[-1].log_loss > best.log_loss * (1 - _LEAST_GAIN):
                break
        if min(path, key=lambda outcome: outcome.log_loss) is not path[0]:
            break
    return [_Candidate(metric, outcome) for outcome in path]
