"""The client. `margrave.client` runs the same methods without an event loop."""

import os
import uuid
from collections.abc import Generator, Iterable, Mapping
from typing import Any, Self, Unpack

from margrave.aio.model import Model, PinnedModel, describe
from margrave.aio.scores import ScoringClient
from margrave.calls import model_files
from margrave.calls.concurrent import AsyncioChannel
from margrave.calls.connection import Connection
from margrave.calls.endpoint import Endpoint, Pem
from margrave.calls.model_files import FilePath
from margrave.calls.notices import warn
from margrave.calls.progress import ProgressOption
from margrave.calls.references import ModelLike, reference_of
from margrave.calls.uploads import upload
from margrave.defaults import DEFAULT_TIMEOUT
from margrave.embedded import EmbeddedServer
from margrave.errors import InvalidInput
from margrave.inputs.options import ColumnOptions, LabelOptions, check_options
from margrave.results.comparison import Comparison
from margrave.results.display import Listing
from margrave.results.model import Change, ModelInfo, ModelVersion
from margrave.specs import DEFAULT, Spec
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.records import build, read_record
from margrave.wire.specs import write_spec


class Client(ScoringClient):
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
        """End the running calls, and stop the server if it is an embedded one."""
        await self._connection.close()

    async def fit(
        self,
        name: str,
        X: Any,
        y: Any,
        spec: Spec | None = None,
        *,
        sample_weight: Any = None,
        folds: int = 0,
        notes: Mapping[str, str] | None = None,
        source: str = "",
        progress: ProgressOption = False,
        timeout: float | None = None,
        **columns: Unpack[ColumnOptions],
    ) -> PinnedModel:
        """Fit a model, store it as a new version of `name`, and return it pinned to that version.

        Args:
            X: An array, a data frame, a sparse matrix, a dict of columns, or a list of rows or of
                dicts.
            y: A label for each row, or the name of a column of X. So is `sample_weight`.
            spec: The kind of model and its settings; by default `Auto()`.
            folds: Also cross-validate, into `model.info.cross_validation`. 1 holds out a fifth.
            notes: Any text to keep with the model, in `model.info.notes`.
            source: The name of the file that the rows came from, for the model's history.
            progress: True for a bar, or a function that takes each `Progress`.
            timeout: Seconds for the whole call. By default there is no limit.
            columns: `ignore`, `categorical`, `numeric`, `text`, `missing_values`, `groups`,
                `order_by` and the rest of `margrave.ColumnOptions`.
        """
        header = build(
            pb.FitHeader,
            name=name,
            folds=folds,
            notes=notes,
            source=source,
            request_id=uuid.uuid4().hex,
        )
        write_spec(header.spec, DEFAULT if spec is None else spec)
        data = await self._read(X, y, sample_weight, columns)
        header.roles.CopyFrom(data.roles)
        (reply,) = await upload(self._connection, "Fit", header, data, progress, timeout)
        model = self._new_version(reply)
        warn(model.info.warnings)
        return model

    async def model(self, reference: str) -> Model:
        """The model that "name", "name@3", "name@alias" or "name@latest" names at each call.

        A bare name means its alias "prod", or its newest version if it has never had that alias.
        """
        return Model(self._connection, reference, await describe(self._connection, reference))

    async def models(self, name: str | None = None) -> list[ModelVersion]:
        """The stored versions of one name or of all, by name and then by number."""
        pages = await self._pages("ListModels", build(pb.ListModelsRequest, name=name))
        return Listing(read_record(each, ModelVersion) for page in pages for each in page.models)

    async def history(self, name: str) -> list[Change]:
        """Every fit, import, move of an alias and deletion under a name, oldest first."""
        pages = await self._pages("GetHistory", build(pb.GetHistoryRequest, name=name))
        return Listing(read_record(each, Change) for page in pages for each in page.changes)

    async def set_alias(self, name: str, alias: str, version: int, *, force: bool = False) -> None:
        """Only `force` moves it to a version that needs other columns or has other label types."""
        request = build(pb.SetAliasRequest, name=name, alias=alias, version=version, force=force)
        await self._change("SetAlias", request, repeatable=True)

    async def remove_alias(self, name: str, alias: str) -> None:
        request = build(pb.SetAliasRequest, name=name, alias=alias, remove=True)
        await self._change("SetAlias", request, repeatable=False)

    async def rollback(self, name: str, alias: str = "prod", *, force: bool = False) -> int:
        """Return an alias to the version that it named before, and give that version."""
        request = build(pb.RollbackRequest, name=name, alias=alias, force=force)
        request.request_id = uuid.uuid4().hex
        return int((await self._change("Rollback", request, repeatable=True)).version)

    async def delete_model(self, name: str, version: int) -> None:
        """Delete one version, unless an alias names it."""
        request = build(pb.DeleteModelRequest, name=name, version=version)
        await self._change("DeleteModel", request, repeatable=False)

    async def prune(self, name: str, keep: int, *, dry_run: bool = False) -> list[int]:
        """Delete all but the `keep` newest versions and those with an alias. Gives the deleted."""
        request = build(pb.PruneModelsRequest, name=name, keep=keep, dry_run=dry_run)
        return list((await self._change("PruneModels", request, repeatable=False)).versions)

    async def export_model(
        self, reference: ModelLike, path: FilePath, *, timeout: float | None = None
    ) -> int:
        """Save a version's file, which holds training rows, and return the version.

        A path that ends in ".onnx" gets an ONNX graph, and any other Margrave's own format.
        """
        onnx = os.fspath(path).lower().endswith(".onnx")
        version, file = await model_files.download(self._connection, reference, onnx, timeout)
        await self._connection.offload(lambda: model_files.write(path, file))
        return version

    async def export_bytes(
        self, reference: ModelLike, *, onnx: bool = False, timeout: float | None = None
    ) -> bytes:
        """The contents of a version's file."""
        return (await model_files.download(self._connection, reference, onnx, timeout))[1]

    async def import_model(
        self, name: str, path: FilePath | bytes | Any, *, timeout: float | None = None
    ) -> PinnedModel:
        """Store an exported file, its contents, or a scikit-learn SVM as a new version of `name`.

        The SVM is a fitted `SVC` or `LinearSVC`, alone or in a pipeline behind a `StandardScaler`
        or a `MinMaxScaler`. Only its numbers are sent.
        """
        return self._new_version(await model_files.send(self._connection, name, path, timeout))

    async def compare(
        self,
        models: Iterable[ModelLike],
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        progress: ProgressOption = False,
        timeout: float | None = None,
        **labels: Unpack[LabelOptions],
    ) -> Comparison:
        """Evaluate models on the same labelled rows, with an interval for each difference."""
        if isinstance(models, str) or not isinstance(models, Iterable):
            raise InvalidInput("models must be a list of two or more models or references")
        check_options(labels, LabelOptions)
        task = build(pb.CompareTask, models=[reference_of(model) for model in models])
        data = await self._read(X, y, sample_weight, labels)
        header = pb.ScoreHeader(compare=task)
        (reply,) = await upload(self._connection, "Score", header, data, progress, timeout)
        comparison = read_record(reply.comparison, Comparison)
        warn(comparison.warnings)
        return comparison

    async def _pages(self, method: str, request: Any) -> list[Any]:
        request.page_size = 1000
        pages = [await self._connection.ask(method, request)]
        while token := pages[-1].next_page_token:
            request.page_token = token
            pages.append(await self._connection.ask(method, request))
        return pages

    async def _change(self, method: str, request: Any, *, repeatable: bool) -> Any:
        ask = self._connection.ask if repeatable else self._connection.ask_once
        reply = await ask(method, request)
        self._connection.note_revision(request.name, reply.revision)
        return reply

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
