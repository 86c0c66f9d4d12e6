"""Scores of a model on labelled rows, and of points against them, as a worker computes them."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from margrave.errors import InvalidInput
from margrave.results.evaluation import Evaluation
from margrave.specs import Parzen
from margrave.wording import counted
from margrave_server.features.labels import match_labels
from margrave_server.features.preparation import Prepared
from margrave_server.features.table import LabelledTable
from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Output
from margrave_server.learn.evaluation import evaluate
from margrave_server.learn.kinds import KINDS
from margrave_server.learn.work import report
from margrave_server.service.cross_validation import EVALUATED_OUTPUTS
from margrave_server.service.limits import job_limits
from margrave_server.service.model import Model, Prediction, check_prepared
from margrave_server.service.requests import PointRequest
from margrave_server.service.training_data import prepare, row_weights


@dataclass(frozen=True, eq=False)
class PointScores:
    scores: Floats
    warnings: tuple[str, ...]


def evaluate_model(model: Model, version: int, data: LabelledTable) -> Iterator[Evaluation]:
    """A label that the model has never seen counts as an error, and gets a row of the matrix."""
    report("predicting")
    weights = row_weights(data)
    classes, truth = match_labels(data.labels, model.info.classes)
    prediction = model.predict(data.table, model.classifier.outputs & EVALUATED_OUTPUTS)
    figures = evaluate(classes, truth, prediction.answers, weights)
    warnings = []
    if unknown := classes[len(model.info.classes) :]:
        warnings.append(f"the model has never seen the labels {reprlib.repr(list(unknown))}")
    warnings += _repairs(prediction)
    yield replace(figures, version=version, warnings=tuple(warnings))


def score_points(request: PointRequest) -> Iterator[PointScores]:
    spec, parzen = Parzen(sigma=request.sigma), KINDS[Parzen.kind]
    parzen.check(spec)
    preparation, examples = prepare(request.data, request.roles, scale=request.scale)
    if len(examples.classes) != 2:
        raise InvalidInput(f"a point score needs two classes, not {len(examples.classes)}")
    check_prepared(preparation, request.points.shape[0], job_limits.get())
    report("scoring")
    classifier = parzen.fit(spec, examples).classifier
    points = preparation.apply(request.points)
    scores = classifier.predict(points.rows, Output.POINT_SCORES).point_scores
    assert scores is not None
    repairs = (f"among the points, {repair}" for repair in _repairs(points))
    yield PointScores(scores, (*preparation.warnings, *repairs))


def _repairs(counts: Prediction | Prepared) -> Iterator[str]:
    if counts.filled_gaps:
        yield f"{counted(counts.filled_gaps, 'gap')} had to be filled"
    if counts.unseen_categories:
        yield f"{counted(counts.unseen_categories, 'cell')} held an unseen category"
