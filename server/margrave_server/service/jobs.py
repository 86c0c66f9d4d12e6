"""The long calls, as the serving process sees them: quick checks, then a worker, then the store.

Each yields its `Progress` and its results. Closing one stops its work.
"""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

from margrave.errors import InvalidInput, LimitExceeded
from margrave.results.boundary import BoundaryScore, Hyperplane
from margrave.results.evaluation import Evaluation
from margrave.results.model import ModelInfo
from margrave.results.progress import Progress
from margrave.results.sweep import SweepStep, SweepSummary
from margrave_server.features.table import LabelledTable, Table, TextColumn
from margrave_server.learn.kinds import KINDS
from margrave_server.service.backend import Backend
from margrave_server.service.cross_validation import EVALUATED_OUTPUTS
from margrave_server.service.evaluate import PointScores, evaluate_model
from margrave_server.service.model import INSTANT_COST, Model, check_prepared
from margrave_server.service.requests import (
    BoundaryRequest,
    FitRequest,
    PointRequest,
    SweepRequest,
)

# An evaluation of fewer multiply-adds, some 25 ms of them, is no more of a load than a prediction,
# and is over before a worker could rebuild a large model. Answers and texts count as this many.
_QUICK_COST, _ANSWER_COST, _TEXT_COST = 10**9, 5_000, 100_000
_MOST_NOTE_CHARACTERS = 16 * 2**10


@dataclass(frozen=True)
class FitResult:
    info: ModelInfo
    revision: int


async def fit(backend: Backend, request: FitRequest) -> AsyncGenerator[Progress | FitResult]:
    _check_fit(backend, request)
    if earlier := await backend.catalog.already_stored(request.name, request.request_id):
        yield FitResult(*earlier)
        return
    async with _run(backend, "train:train", request.data, request) as events:
        async for event in events:
            if isinstance(event, Progress):
                yield event
            else:
                info, file = event
    backend.limits.check("bytes", len(file), "bytes of model")
    yield FitResult(*await backend.catalog.add(request.name, info, file, request.request_id))


async def evaluate(
    backend: Backend, reference: str, data: LabelledTable
) -> AsyncGenerator[Progress | Evaluation]:
    served = await backend.catalog.resolve(reference)
    model, rows = served.model, data.table.shape[0]
    model.check_growth(rows, model.classifier.outputs & EVALUATED_OUTPUTS, backend.limits)
    arguments = model, served.version, data
    if (cost := _evaluation_cost(model, data.table)) <= _QUICK_COST:
        _check_labels(backend, data)
        work = evaluate_model(*arguments)
        yield next(work) if cost <= INSTANT_COST else await asyncio.to_thread(next, work)
        return
    async with _run(backend, "evaluate:evaluate_model", data, *arguments) as events:
        async for event in events:
            yield event


async def boundary(
    backend: Backend, request: BoundaryRequest[str]
) -> AsyncGenerator[Progress | BoundaryScore]:
    plane: Any = await _load_plane(backend, request.plane, request.data)
    loaded = replace(request, plane=plane)
    async with _run(backend, "boundary:score_boundary", request.data, loaded) as events:
        async for event in events:
            yield event


async def point_scores(
    backend: Backend, request: PointRequest
) -> AsyncGenerator[Progress | PointScores]:
    async with _run(backend, "evaluate:score_points", request.data, request) as events:
        async for event in events:
            yield event


async def sweep(
    backend: Backend, request: SweepRequest[str]
) -> AsyncGenerator[Progress | SweepStep | SweepSummary]:
    planes: Any = [await _load_plane(backend, plane, request.data) for plane in request.planes]
    loaded = replace(request, planes=tuple(planes))
    async with _run(backend, "sweep:sweep", request.data, loaded) as events:
        async for event in events:
            yield event


def _run(
    backend: Backend, job: str, data: LabelledTable, *arguments: object
) -> "aclosing[AsyncGenerator[Any]]":
    _check_labels(backend, data)
    runner, function = f"{__package__}.limits:run_within", f"{__package__}.{job}"
    return aclosing(backend.pool.run(runner, backend.limits, function, *arguments))


def _evaluation_cost(model: Model, table: Table) -> int:
    row_cost = model.classifier.cost_per_row + _ANSWER_COST * len(model.info.classes)
    columns = table.cells if isinstance(table.cells, tuple) else ()
    texts = sum(len(column.texts) for column in columns if isinstance(column, TextColumn))
    return table.shape[0] * row_cost + _TEXT_COST * (texts + len(columns))


def _check_labels(backend: Backend, data: LabelledTable) -> int:
    """The number of distinct labels, which must be within the limit."""
    backend.limits.check("classes", count := len(set(data.labels.values)), "distinct labels")
    return count


async def _load_plane(
    backend: Backend, plane: str | Hyperplane, data: LabelledTable
) -> Model | Hyperplane:
    if isinstance(plane, Hyperplane):
        return plane
    model = (await backend.catalog.resolve(plane)).model
    check_prepared(model.preparation, data.table.shape[0], backend.limits)
    return model


def _check_fit(backend: Backend, request: FitRequest) -> None:
    spec, kind = request.spec, KINDS[request.spec.kind]
    if spec.missing not in ("fill", "error"):
        raise InvalidInput(f"missing must be 'fill' or 'error', not {spec.missing[:40]!r}")
    kind.check(spec)
    backend.limits.check("search_size", kind.search_size(spec), "settings to search")
    if request.folds < 0 or request.folds == 1:
        raise InvalidInput(f"folds must be 2 or more, or 0 for none, not {request.folds}")
    backend.limits.check("folds", request.folds)
    if request.folds:
        answers = request.data.table.shape[0] * _check_labels(backend, request.data)
        backend.limits.check("bytes", 8 * answers, "bytes of held-out answers")
    if sum(len(key) + len(note) + 1 for key, note in request.notes.items()) > _MOST_NOTE_CHARACTERS:
        raise LimitExceeded(f"a model's notes have at most {_MOST_NOTE_CHARACTERS:,} characters")
