"""Several models on one table, each compared with the first."""

import math
from collections.abc import Iterator, Sequence

from margrave.errors import InvalidInput, Notice
from margrave.results.comparison import Comparison, Difference
from margrave.results.evaluation import Evaluation
from margrave_server.features.table import LabelledTable
from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import counts_of
from margrave_server.learn.intervals import half_width, influences
from margrave_server.learn.work import step
from margrave_server.service import jobs
from margrave_server.service.calls import Call
from margrave_server.service.evaluate import EVALUATED_OUTPUTS, evaluate_rows
from margrave_server.service.model import Model
from margrave_server.service.training_data import scored_rows

# They are all in the worker's memory at once.
_MOST_MODELS = 16
# The scorings that are compared, by their names in an `Evaluation`.
_SCORINGS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "auc": "roc_auc",
    "average_precision": "average_precision",
    "log_loss": "log_loss",
}


async def compare(call: Call, references: Sequence[str], data: LabelledTable) -> Comparison:
    if not 2 <= len(references) <= _MOST_MODELS:
        raise InvalidInput(f"a comparison needs 2 to {_MOST_MODELS} models, not {len(references)}")
    versions = []
    for reference in references:
        served = await jobs.load(call, reference)
        outputs = served.model.classifier.outputs & EVALUATED_OUTPUTS
        served.model.check_growth(data.table.shape[0], outputs, call.backend.limits)
        versions.append((served.name, served.version, served.model))
    return await jobs.run(call, data, _compare, versions, data)


def _compare(versions: list[tuple[str, int, Model]], data: LabelledTable) -> Iterator[Comparison]:
    names = tuple(f"{name}@{version}" for name, version, _ in versions)
    evaluations: list[Evaluation] = []
    baseline: dict[str, Floats] = {}
    differences, warnings = [], []
    for name, (_, version, model) in zip(names, versions, strict=True):
        rows = scored_rows(data, model)
        weights, counts = rows.weights, counts_of(rows.weights)
        if baseline and len(baseline["accuracy"]) != len(weights):
            raise InvalidInput(f"{names[0]} and {name} disagree on which labels are missing values")
        with step(1 / len(versions)):
            figures, predictions = evaluate_rows(model, version, rows)
        own = {
            metric: influences(scoring, rows.truth, predictions, weights)
            for metric, scoring in _SCORINGS.items()
            if getattr(figures, metric) is not None
        }
        for metric in (metric for metric in baseline if metric in own):
            change = getattr(figures, metric) - getattr(evaluations[0], metric)
            half = half_width(baseline[metric], own[metric], weights, counts)
            # The other figures are shares, which cannot differ by more than 1.
            most = math.inf if metric == "log_loss" else 1.0
            low, high = max(change - half, -most), min(change + half, most)
            differences.append(Difference(name, metric, change, low, high))
        baseline = baseline or own
        evaluations.append(figures)
        for notice in map(Notice.of, figures.warnings):
            warnings.append(Notice(**vars(notice) | {"message": f"{name}: {notice.message}"}))
    yield Comparison(names, tuple(evaluations), tuple(differences), tuple(warnings))
