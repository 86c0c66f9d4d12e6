"""Scores of a model on labelled rows, and of points against them, as a worker computes them."""

import reprlib
from collections.abc import Iterator
from dataclasses import replace

from margrave.errors import InvalidInput
from margrave.results.evaluation import Evaluation
from margrave.specs import Parzen
from margrave_server.features.labels import match_labels
from margrave_server.features.table import LabelledTable
from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Output
from margrave_server.learn.evaluation import evaluate
from margrave_server.learn.kinds import KINDS
from margrave_server.learn.work import report
from margrave_server.service.cross_validation import EVALUATED_OUTPUTS
from margrave_server.service.limits import job_limits
from margrave_server.service.model import Model, check_prepared
from margrave_server.service.requests import PointRequest
from margrave_server.service.training_data import prepare, row_weights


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
    if prediction.filled_gaps:
        warnings.append(f"{prediction.filled_gaps:,} gaps were filled")
    if prediction.unseen_categories:
        warnings.append(f"{prediction.unseen_categories:,} cells had a category that is new")
    yield replace(figures, version=version, warnings=tuple(warnings))


def score_points(request: PointRequest) -> Iterator[Floats]:
    spec, parzen = Parzen(sigma=request.sigma), KINDS[Parzen.kind]
    parzen.check(spec)
    preparation, examples = prepare(request.data, request.roles, scale=request.scale)
    if len(examples.classes) != 2:
        raise InvalidInput(f"a point score needs two classes, not {len(examples.classes)}")
    check_prepared(preparation, request.points.shape[0], job_limits.get())
    report("scoring")
    classifier = parzen.fit(spec, examples).classifier
    answers = classifier.predict(preparation.apply(request.points).rows, Output.POINT_SCORES)
    assert answers.point_scores is not None
    yield answers.point_scores
