"""An estimator owns its model's file, and borrows a place on a server only while it lives."""

import atexit
import threading
import weakref
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

from margrave.calls.forks import claim_grpc, is_unsafe_fork
from margrave.client import Client
from margrave.defaults import DEFAULT_TIMEOUT
from margrave.embedded import EmbeddedServer
from margrave.embedded_client import client_of
from margrave.errors import InUse, MargraveError, NotFound
from margrave.model import Model

NAME = "sklearn-estimator"

_lock = threading.RLock()


class Loan:
    """A model's file, and the version that serves it. Only the file is pickled."""

    def __init__(self, file: bytes) -> None:
        self._file = file
        self._model: Model | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Loan, (self._file,)

    @classmethod
    def of(cls, client: Client, model: Model) -> "Loan":
        loan = cls(b"")
        loan._take(client, model)
        loan._file = client.export_bytes(model)
        return loan

    def model(self, client: Client | None) -> Model:
        if self._model is None:
            client = client or shared_client()
            return self._take(client, client.import_model(NAME, self._file))
        return self._model

    def _take(self, client: Client, model: Model) -> Model:
        with _lock:
            _lender(client).lend(self, model.version)
        self._model = model
        return model


class _Lender:
    """Deletes each version when its loan is collected, the client closes or the process exits."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lent: set[int] = set()
        self._deleting = threading.Lock()
        # The collector can run in any thread, even in one of gRPC's, so it only leaves word here.
        self._returned: SimpleQueue[int | None] = SimpleQueue()
        threading.Thread(target=self._delete_returned, name="margrave-loans", daemon=True).start()
        client.before_close.append(self._recall_all)
        atexit.register(self._recall_all)

    def lend(self, loan: Loan, version: int) -> None:
        self._lent.add(version)
        weakref.finalize(loan, self._returned.put, version).atexit = False

    def _delete_returned(self) -> None:
        while (version := self._returned.get()) is not None:
            self._delete(version)

    def _recall_all(self) -> None:
        if is_unsafe_fork():
            return
        self._returned.put(None)
        for version in list(self._lent):
            self._delete(version)

    def _delete(self, version: int) -> None:
        with self._deleting:
            if version not in self._lent:
                return
            try:
                # A version that someone has given an alias stays, since the server refuses.
                with suppress(InUse, NotFound):
                    self._client.delete_model(NAME, version)
            except MargraveError:
                # Waiting for a lost server once for each version would hold up the exit.
                self._lent.clear()
            self._lent.discard(version)


_lender = cache(_Lender)


def shared_client() -> Client:
    """One temporary server for this process."""
    with _lock:
        return _start_shared()


@cache
def _start_shared() -> Client:
    claim_grpc()
    client = client_of(EmbeddedServer(None, True), DEFAULT_TIMEOUT)
    atexit.register(client.close)
    return client
