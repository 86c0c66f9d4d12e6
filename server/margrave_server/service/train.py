"""The fit, as a worker runs it."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pickle import PickleBuffer

from margrave.errors import Notice
from margrave.results.model import ModelInfo
from margrave_server.learn.explanation.reference import Reference
from margrave_server.learn.kinds import KINDS
from margrave_server.learn.work import report, step
from margrave_server.service.class_settings import in_class_order
from margrave_server.service.cross_validation import cross_validate
from margrave_server.service.digest import data_digest
from margrave_server.service.model import Model
from margrave_server.service.requests import FitRequest
from margrave_server.service.training_data import prepare

# For work that needs no fitted model. Much of a fit keeps only one core busy.
_beside = ThreadPoolExecutor(1, thread_name_prefix="beside-fit")


def train(request: FitRequest) -> Iterator[tuple[ModelInfo, PickleBuffer]]:
    """Yield the model's description and its file, in a form that leaves the worker uncopied."""
    # The rows are freed before the file is made, and the model before it is sent.
    model = _fit(request)
    del request
    info, file = model.info, model.to_file()
    del model
    yield info, PickleBuffer(file)


def _fit(request: FitRequest) -> Model:
    spec, kind = request.spec, KINDS[request.spec.kind]
    preparation, examples = prepare(
        request.data,
        request.roles,
        scale=spec.scale,
        missing=spec.missing,
        precomputed=kind.takes_kernel_matrix(spec),
        curved=kind.takes_logarithms(spec),
        feature_weights=getattr(spec, "feature_weights", None),
    )
    spec = in_class_order(spec, examples.classes)
    digest = _beside.submit(data_digest, request.data)
    reference = _beside.submit(Reference.of, examples)
    # A fold's fit has fewer rows than the whole, and takes about this share of its time.
    own_share = 1 / (1 + 0.7 * request.folds)
    with step(own_share):
        report("fitting")
        fitted = kind.fit(spec, examples)
    held_out, notices = None, tuple[Notice, ...]()
    if request.folds:
        with step(1 - own_share, "cross-validating"):
            table = request.data.table
            held_out, notices = cross_validate(spec, table, preparation, examples, request.folds)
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
        warnings=(*preparation.warnings, *fitted.warnings, *notices),
        source=request.source,
        digest=digest.result(),
        cost_per_row=fitted.classifier.cost_per_row,
        notes=dict(sorted(request.notes.items())),
    )
    return Model(info, preparation, fitted.classifier, reference.result())
