"""Held-out figures for a whole fit: each fold redoes the preparation and any search."""

from dataclasses import dataclass, fields, replace

import numpy as np

from margrave.errors import InvalidInput, Notice
from margrave.results.evaluation import Evaluation, FoldFigures
from margrave.specs import Spec
from margrave.wording import counted
from margrave_server.features.preparation import Preparation
from margrave_server.features.reshape import take
from margrave_server.features.table import Table
from margrave_server.learn.contract import Examples, Predictions
from margrave_server.learn.evaluation import evaluate
from margrave_server.learn.folds import FOLDS, Fold, Part, split, split_method, untested
from margrave_server.learn.kinds import KINDS
from margrave_server.learn.voting import join_predictions
from margrave_server.learn.work import parallel_map
from margrave_server.service.evaluate import EVALUATED_OUTPUTS, never_predicted
from margrave_server.service.training_data import prepare_fold


@dataclass(frozen=True)
class _Refit:
    """What every fold needs: the table as it came, and the examples without their prepared rows."""

    spec: Spec
    table: Table
    preparation: Preparation
    examples: Examples


def cross_validate(
    spec: Spec, table: Table, preparation: Preparation, examples: Examples, count: int
) -> tuple[Evaluation | None, tuple[Notice, ...]]:
    """The figures, if there are any, and warnings. A fold that fails does not cost the model.

    A `count` of 1 holds out a fifth of the rows, once.
    """
    folds = split(examples, count if count > 1 else FOLDS)[:count]
    if not folds:
        message = "there are too few distinct rows, groups or times to cross-validate"
        return None, (Notice(message, code="no_cross_validation"),)
    refit = _Refit(spec, table, preparation, replace(examples, rows=np.empty((len(examples), 0))))
    try:
        predictions = parallel_map(_predict_held_out, refit, folds)
    except InvalidInput as error:
        message = f"there are no cross-validated figures, because in one fold {error.message}"
        return None, (Notice(message, code="no_cross_validation", setting=error.setting),)

    parts = [fold.held_out for fold in folds]
    figures = _evaluate(examples, Part.joined(parts), join_predictions(predictions), curves=True)
    per_fold = [
        _evaluate(examples, *one, curves=False) for one in zip(parts, predictions, strict=True)
    ]
    figures = replace(
        figures,
        folds=len(folds),
        split=split_method(examples),
        per_fold=tuple(
            FoldFigures(*(getattr(one, field.name) for field in fields(FoldFigures)))
            for one in per_fold
        ),
    )
    notices = never_predicted(figures, spec)
    if rows := int(untested(examples, folds).counts.sum()):
        left_out = f"left out {counted(rows, 'row')}, of classes too small to hold out"
        notices.insert(0, Notice(f"cross-validation {left_out}", code="class_not_tested"))
    return figures, tuple(notices)


def _predict_held_out(refit: _Refit, fold: Fold) -> Predictions:
    training = fold.training.of(refit.examples)
    preparation, training = prepare_fold(refit.preparation, refit.table, training, refit.spec)
    classifier = KINDS[refit.spec.kind].fit(refit.spec, training).classifier
    unseen = take(refit.table, refit.examples.origins[fold.held_out.positions])
    return classifier.predict(
        preparation.apply(unseen).rows, classifier.outputs & EVALUATED_OUTPUTS
    )


def _evaluate(
    examples: Examples, part: Part, predictions: Predictions, *, curves: bool
) -> Evaluation:
    truth, weights = examples.labels[part.positions], part.weights(examples)
    return evaluate(examples.classes, truth, predictions, weights, part.counts, curves=curves)
