"""The blocking client: the asyncio client's own code, run on a transport that never suspends."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave import aio
from margrave.calls.blocking import BlockingChannel, run
from margrave.calls.connection import Connection
from margrave.calls.endpoint import Endpoint, Pem
from margrave.calls.model_files import FilePath
from margrave.calls.progress import ProgressOption
from margrave.calls.references import ModelLike
from margrave.calls.scores import PlaneLike
from margrave.defaults import DEFAULT_TIMEOUT
from margrave.embedded import EmbeddedServer
from margrave.inputs.labelled import ColumnKeys
from margrave.model import Model
from margrave.results.boundary import BoundaryScore
from margrave.results.model import ModelVersion
from margrave.results.sweep import Sweep, SweepStep
from margrave.specs import Spec


class Client:
    """Made by `connect` or `local`. Threads may share one.

    `X` is an array, a data frame, a sparse matrix, a dict of columns, or a list of rows or of
    dicts. `y` and `sample_weight` have a value for each row, or name a column of X. `ignore`,
    `categorical` and `numeric` list columns by label or position. `progress` is True for a bar, or
    a function that takes a `Progress`. Calls that upload rows have no deadline unless given a
    `timeout`.
    """

    def __init__(self, endpoint: Endpoint, server: EmbeddedServer | None = None) -> None:
        self._endpoint = endpoint
        self._client = aio.Client(Connection(endpoint, BlockingChannel, server))
        self.address = self._client.address
        # Last uses of the connection, which `close` makes first.
        self.before_close: list[Callable[[], object]] = []

    def __repr__(self) -> str:
        return repr(self._client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __deepcopy__(self, _: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process connects anew. Pickles get saved and shared, so they hold no secret."""
        return _reconnect, (self._endpoint.without_secrets(),)

    def close(self) -> None:
        """End the running calls, and stop the server if it is an embedded one."""
        _reconnect.cache_clear()
        try:
            while self.before_close:
                self.before_close.pop()()
        finally:
            run(self._client.close())

    def fit(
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
    ) -> Model:
        """Fit a model, store it as a new version of `name`, and return it pinned to that version.

        Args:
            spec: The kind of model and its settings; by default `MaxMargin()`.
            folds: With 2 or more, also cross-validate, into `model.info.cross_validation`.
            notes: Any text to keep with the model, in `model.info.notes`.
        """
        fitting = self._client.fit(
            name,
            X,
            y,
            spec,
            sample_weight=sample_weight,
            ignore=ignore,
            categorical=categorical,
            numeric=numeric,
            folds=folds,
            notes=notes,
            progress=progress,
            timeout=timeout,
        )
        return Model(self, run(fitting))

    def model(self, reference: str) -> Model:
        """The model that "name", "name@3", "name@alias" or "name@latest" names at each call.

        A bare name means its alias "prod" if it has one, and otherwise its newest version.
        """
        return Model(self, run(self._client.model(reference)))

    def models(self, name: str | None = None) -> list[ModelVersion]:
        """The stored versions of one name or of all, by name and then by number."""
        return run(self._client.models(name))

    def set_alias(self, name: str, alias: str, version: int) -> None:
        run(self._client.set_alias(name, alias, version))

    def remove_alias(self, name: str, alias: str) -> None:
        run(self._client.remove_alias(name, alias))

    def delete_model(self, name: str, version: int) -> None:
        """Delete one version, unless an alias names it."""
        run(self._client.delete_model(name, version))

    def export_model(
        self, reference: ModelLike, path: FilePath, *, timeout: float | None = None
    ) -> int:
        """Save a version's file, which holds training rows, and return the version."""
        return run(self._client.export_model(reference, path, timeout=timeout))

    def export_bytes(self, reference: ModelLike, *, timeout: float | None = None) -> bytes:
        """The contents of a version's file."""
        return run(self._client.export_bytes(reference, timeout=timeout))

    def import_model(
        self, name: str, path: FilePath | bytes, *, timeout: float | None = None
    ) -> Model:
        """Store an exported file, or its contents, as a new version of `name`."""
        return Model(self, run(self._client.import_model(name, path, timeout=timeout)))

    def boundary_score(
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
        """How far a `Hyperplane`, or a model's, is from the rows' Bayes boundary."""
        scoring = self._client.boundary_score(
            X,
            y,
            hyperplane,
            sigma,
            scale=scale,
            sample_weight=sample_weight,
            ignore=ignore,
            categorical=categorical,
            numeric=numeric,
            progress=progress,
            timeout=timeout,
        )
        return run(scoring)

    def point_score(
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
        """At each point, the log of p(x) |P(first | x) − P(second | x)| under the rows' density."""
        scoring = self._client.point_score(
            X,
            y,
            points,
            sigma,
            scale=scale,
            sample_weight=sample_weight,
            ignore=ignore,
            categorical=categorical,
            numeric=numeric,
            progress=progress,
            timeout=timeout,
        )
        return run(scoring)

    def sigma_sweep(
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
        """Leave-one-out figures, and the scores of `hyperplanes`, at each Parzen width.

        Args:
            sigmas: In prepared units; by default a falling range taken from the data.
            best_hyperplane: Also find the best-scoring separating plane at each width.
            on_step: Hears each step as it is finished.
        """
        sweeping = self._client.sigma_sweep(
            X,
            y,
            sigmas,
            hyperplanes,
            best_hyperplane=best_hyperplane,
            scale=scale,
            sample_weight=sample_weight,
            ignore=ignore,
            categorical=categorical,
            numeric=numeric,
            on_step=on_step,
            progress=progress,
            timeout=timeout,
        )
        return run(sweeping)


@cache
def _reconnect(endpoint: Endpoint) -> Client:
    """One client for each server, however many tasks a worker process unpickles."""
    return Client(endpoint.with_default_token())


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
    """A client of a running server. The first call opens the connection.

    Args:
        address: "host:port", or several; by default MARGRAVE_SERVER, or else "127.0.0.1:50051".
            Calls take turns over them, and over all the addresses of a DNS name.
        token: A bearer token; by default MARGRAVE_TOKEN.
        tls: Encrypt, trusting the system's authorities. Giving `ca` or `cert` implies it.
        ca: The authority to trust instead, as a PEM file's path or contents.
        cert: This client's certificate, for mutual TLS.
        key: That certificate's private key.
        allow_cleartext_token: Send the token beyond this machine even without TLS.
        timeout: Seconds for a look-up, or for each message of a prediction. None is no limit.
    """
    return Client(Endpoint.of(address, token, tls, ca, cert, key, allow_cleartext_token, timeout))
