"""The long calls, as the serving process sees them: quick checks, then a worker, then the store.

Each yields `Progress` at least every few seconds, and its results. Closing one stops its work.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from margrave.errors import InvalidInput, LimitExceeded
from margrave.results.boundary import BoundaryScore, Hyperplane
from margrave.results.evaluation import Evaluation
from margrave.results.model import ModelInfo
from margrave.results.progress import Progress
from margrave.results.sweep import SweepStep, SweepSummary
from margrave_server.features.table import LabelledTable
from margrave_server.learn.arrays import Floats
from margrave_server.learn.kinds import KINDS
from margrave_server.service.backend import Backend
from margrave_server.service.model import Model
from margrave_server.service.requests import (
    BoundaryRequest,
    FitRequest,
    PointRequest,
    SweepRequest,
)

P = ParamSpec("P")
E = TypeVar("E")

_HEARTBEAT_SECONDS = 2.0
_MOST_NOTE_CHARACTERS = 16 * 2**10


@dataclass(frozen=True)
class FitResult:
    info: ModelInfo
    revision: int


def _with_heartbeat(
    job: Callable[P, AsyncGenerator[Progress | E]],
) -> Callable[P, AsyncGenerator[Progress | E]]:
    """Repeat the latest progress whenever the job has been silent for a while."""

    @wraps(job)
    async def beating(*args: P.args, **kwargs: P.kwargs) -> AsyncGenerator[Progress | E]:
        latest = Progress("starting")
        async with aclosing(job(*args, **kwargs)) as events:
            while True:
                coming = asyncio.ensure_future(anext(events, None))
                try:
                    while not (await asyncio.wait([coming], timeout=_HEARTBEAT_SECONDS))[0]:
                        yield latest
                finally:
                    if coming.cancel():
                        with suppress(asyncio.CancelledError):
                            await coming
                if (event := coming.result()) is None:
                    return
                latest = event if isinstance(event, Progress) else latest
                yield event

    return beating


@_with_heartbeat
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


@_with_heartbeat
async def evaluate(
    backend: Backend, reference: str, data: LabelledTable
) -> AsyncGenerator[Progress | Evaluation]:
    served = await backend.catalog.resolve(reference)
    arguments = served.model, served.version, data
    async with _run(backend, "evaluate:evaluate_model", data, *arguments) as events:
        async for event in events:
            yield event


@_with_heartbeat
async def boundary(
    backend: Backend, request: BoundaryRequest[str]
) -> AsyncGenerator[Progress | BoundaryScore]:
    plane: Any = await _load_plane(backend, request.plane)
    loaded = replace(request, plane=plane)
    async with _run(backend, "boundary:score_boundary", request.data, loaded) as events:
        async for event in events:
            yield event


@_with_heartbeat
async def point_scores(
    backend: Backend, request: PointRequest
) -> AsyncGenerator[Progress | Floats]:
    async with _run(backend, "evaluate:score_points", request.data, request) as events:
        async for event in events:
            yield event


@_with_heartbeat
async def sweep(
    backend: Backend, request: SweepRequest[str]
) -> AsyncGenerator[Progress | SweepStep | SweepSummary]:
    planes: Any = tuple([await _load_plane(backend, plane) for plane in request.planes])
    loaded = replace(request, planes=planes)
    async with _run(backend, "sweep:sweep", request.data, loaded) as events:
        async for event in events:
            yield event


def _run(
    backend: Backend, job: str, data: LabelledTable, *arguments: object
) -> "aclosing[AsyncGenerator[Any]]":
    backend.limits.check("classes", len(set(data.labels.values)), "distinct labels")
    return aclosing(backend.pool.run(f"margrave_server.service.{job}", *arguments))


async def _load_plane(backend: Backend, plane: str | Hyperplane) -> Model | Hyperplane:
    return (await backend.catalog.resolve(plane)).model if isinstance(plane, str) else plane


def _check_fit(backend: Backend, request: FitRequest) -> None:
    spec, kind = request.spec, KINDS[request.spec.kind]
    if spec.missing not in ("fill", "error"):
        raise InvalidInput(f"missing must be 'fill' or 'error', not {spec.missing[:40]!r}")
    kind.check(spec)
    backend.limits.check("search_size", kind.search_size(spec), "settings to search")
    if request.folds < 0 or request.folds == 1:
        raise InvalidInput(f"folds must be 2 or more, or 0 for none, not {request.folds}")
    backend.limits.check("folds", request.folds)
    if sum(len(key) + len(note) + 1 for key, note in request.notes.items()) > _MOST_NOTE_CHARACTERS:
        raise LimitExceeded(f"a model's notes have at most {_MOST_NOTE_CHARACTERS:,} characters")
