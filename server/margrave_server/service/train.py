"""The fit, as a worker runs it."""

from collections.abc import Iterator
from pickle import PickleBuffer

from margrave.results.model import ModelInfo
from margrave_server.learn.kinds import KINDS
from margrave_server.learn.work import report
from margrave_server.service.class_settings import in_class_order
from margrave_server.service.cross_validation import cross_validate
from margrave_server.service.model import Model
from margrave_server.service.requests import FitRequest
from margrave_server.service.training_data import prepare


def train(request: FitRequest) -> Iterator[tuple[ModelInfo, PickleBuffer]]:
    """Yield the model's description and its file, in a form that leaves the worker uncopied."""
    spec = request.spec
    preparation, examples = prepare(
        request.data,
        request.roles,
        scale=spec.scale,
        missing=spec.missing,
        precomputed=getattr(spec, "kernel", None) == "precomputed",
    )
    spec = in_class_order(spec, examples.classes)
    report("fitting")
    fitted = KINDS[spec.kind].fit(spec, examples)
    held_out, doubts = cross_validate(
        spec, request.data.table, preparation, examples, request.folds
    )
    info = ModelInfo(
        spec=fitted.spec,
        classes=examples.classes,
        rows=len(examples),
        columns=preparation.columns,
        named_columns=preparation.named,
        features=preparation.describe(),
        solver=fitted.solver,
        trials=fitted.trials,
        cross_validation=held_out,
        warnings=(*preparation.warnings, *fitted.warnings, *doubts),
        notes=dict(sorted(request.notes.items())),
    )
    yield info, PickleBuffer(Model(info, preparation, fitted.classifier).to_file())
