"""The client. `margrave.client` documents its methods, and runs them without an event loop."""

import uuid
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave.aio.model import Model, PinnedModel, describe
from margrave.calls import model_files, scores
from margrave.calls.concurrent import AsyncioChannel
from margrave.calls.connection import Connection
from margrave.calls.endpoint import Endpoint, Pem
from margrave.calls.model_files import FilePath
from margrave.calls.notices import warn
from margrave.calls.progress import ProgressOption
from margrave.calls.references import ModelLike
from margrave.calls.scores import PlaneLike
from margrave.calls.uploads import upload
from margrave.defaults import DEFAULT_TIMEOUT
from margrave.embedded import EmbeddedServer
from margrave.inputs.labelled import ColumnKeys, Labelled, read_labelled
from margrave.results.boundary import BoundaryScore
from margrave.results.model import ModelInfo, ModelVersion
from margrave.results.sweep import Sweep, SweepStep
from margrave.specs import MaxMargin, Spec
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.records import build, read_record
from margrave.wire.specs import write_spec


class Client:
    """Made by `connect` or `local`. Enter it with `async with`, or await it and close it later."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.address = connection.endpoint.text

    def __repr__(self) -> str:
        return f"<margrave client of {self.address!r}>"

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._connection.wait_for_server()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.close()

    async def fit(
        self,
        name: str,
        X: Any,
        y: Any,
        spec: Spec | None = None,
        *,
        sample_weight: Any = None,
        ignore: ColumnKeys = (),
        categorical: ColumnKeys = (),
        numeric: ColumnKeys = (),
        folds: int = 0,
        notes: Mapping[str, str] | None = None,
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> PinnedModel:
        header = build(
            pb.FitHeader, name=name, folds=folds, notes=notes, request_id=uuid.uuid4().hex
        )
        write_spec(header.spec, MaxMargin() if spec is None else spec)
        data = await self._read(X, y, sample_weight, ignore, categorical, numeric)
        header.roles.CopyFrom(data.roles)
        (reply,) = await upload(self._connection, "Fit", header, data, progress, timeout)
        model = self._new_version(reply)
        warn(model.info.warnings)
        return model

    async def model(self, reference: str) -> Model:
        return Model(self._connection, reference, await describe(self._connection, reference))

    async def models(self, name: str | None = None) -> list[ModelVersion]:
        request, versions = build(pb.ListModelsRequest, name=name, page_size=1000), []
        while True:
            page = await self._connection.ask("ListModels", request)
            versions += [read_record(version, ModelVersion) for version in page.models]
            if not page.next_page_token:
                return versions
            request.page_token = page.next_page_token

    async def set_alias(self, name: str, alias: str, version: int) -> None:
        request = build(pb.SetAliasRequest, name=name, alias=alias, version=version)
        await self._change("SetAlias", request, repeatable=True)

    async def remove_alias(self, name: str, alias: str) -> None:
        request = build(pb.SetAliasRequest, name=name, alias=alias, remove=True)
        await self._change("SetAlias", request, repeatable=False)

    async def delete_model(self, name: str, version: int) -> None:
        request = build(pb.DeleteModelRequest, name=name, version=version)
        await self._change("DeleteModel", request, repeatable=False)

    async def export_model(
        self, reference: ModelLike, path: FilePath, *, timeout: float | None = None
    ) -> int:
        version, file = await model_files.download(self._connection, reference, timeout)
        await self._connection.offload(lambda: model_files.write(path, file))
        return version

    async def export_bytes(self, reference: ModelLike, *, timeout: float | None = None) -> bytes:
        return (await model_files.download(self._connection, reference, timeout))[1]

    async def import_model(
        self, name: str, path: FilePath | bytes, *, timeout: float | None = None
    ) -> PinnedModel:
        file = await self._connection.offload(lambda: model_files.read(path))
        return self._new_version(await model_files.send(self._connection, name, file, timeout))

    async def boundary_score(
        self,
        X: Any,
        y: Any,
        hyperplane: PlaneLike,
        sigma: float,
        *,
        scale: bool = True,
        sample_weight: Any = None,
        ignore: ColumnKeys = (),
        categorical: ColumnKeys = (),
        numeric: ColumnKeys = (),
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> BoundaryScore:
        data = await self._read(X, y, sample_weight, ignore, categorical, numeric)
        return await scores.score_boundary(
            self._connection, data, hyperplane, sigma, scale, progress, timeout
        )

    async def point_score(
        self,
        X: Any,
        y: Any,
        points: Any,
        sigma: float,
        *,
        scale: bool = True,
        sample_weight: Any = None,
        ignore: ColumnKeys = (),
        categorical: ColumnKeys = (),
        numeric: ColumnKeys = (),
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> NDArray[np.float64]:
        data = await self._read(X, y, sample_weight, ignore, categorical, numeric)
        return await scores.score_points(
            self._connection, data, points, sigma, scale, progress, timeout
        )

    async def sigma_sweep(
        self,
        X: Any,
        y: Any,
        sigmas: Iterable[float] | None = None,
        hyperplanes: Iterable[PlaneLike] = (),
        *,
        best_hyperplane: bool = False,
        scale: bool = True,
        sample_weight: Any = None,
        ignore: ColumnKeys = (),
        categorical: ColumnKeys = (),
        numeric: ColumnKeys = (),
        on_step: Callable[[SweepStep], object] | None = None,
        progress: ProgressOption = False,
        timeout: float | None = None,
    ) -> Sweep:
        data = await self._read(X, y, sample_weight, ignore, categorical, numeric)
        header = scores.sweep_header(data, sigmas, hyperplanes, best_hyperplane, scale)
        return await scores.sweep(self._connection, header, data, on_step, progress, timeout)

    async def _read(self, *arguments: Any) -> Labelled:
        return await self._connection.offload(lambda: read_labelled(*arguments))

    async def _change(self, method: str, request: Any, *, repeatable: bool) -> None:
        reply = await self._connection.ask(method, request, repeatable=repeatable)
        self._connection.note_revision(request.name, reply.revision)

    def _new_version(self, reply: pb.FitResponse | pb.ImportModelResponse) -> PinnedModel:
        self._connection.note_revision(reply.model.name, reply.revision)
        return PinnedModel(self._connection, read_record(reply.model, ModelInfo))


def connect(
    address: str | Iterable[str] | None = None,
    *,
    token: str | None = None,
    tls: bool = False,
    ca: Pem | None = None,
    cert: Pem | None = None,
    key: Pem | None = None,
    allow_cleartext_token: bool = False,
    timeout: float | None = DEFAULT_TIMEOUT,
) -> Client:
    """As `margrave.connect`."""
    endpoint = Endpoint.of(address, token, tls, ca, cert, key, allow_cleartext_token, timeout)
    return Client(Connection(endpoint, AsyncioChannel))


def local(
    store: FilePath | None = None, *, timeout: float | None = DEFAULT_TIMEOUT, **settings: object
) -> Client:
    """As `margrave.local`. Entering or awaiting the client waits for the server to start."""
    server = EmbeddedServer(store, **settings)
    endpoint = Endpoint.of(server.address, token="", timeout=timeout)
    return Client(Connection(endpoint, AsyncioChannel, server))
