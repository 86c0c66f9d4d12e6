"""What surrounds every call at every front end: its token, errors, metrics, log line and trace."""

import asyncio
import logging
import re
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cached_property
from typing import Self, TypeVar

from margrave.errors import LimitExceeded, MargraveError, StoreFull, Unavailable
from margrave_server.service.access import Caller, Role
from margrave_server.service.backend import Backend
from margrave_server.service.model_cache import Served

R = TypeVar("R")

REQUEST_ID_KEY = "x-request-id"
_REQUEST_ID = re.compile(r"[\w.:/=+-]{1,128}", re.ASCII)
_SERVER_FAULTS = ("INTERNAL", "UNAVAILABLE", "DATA_LOSS")
_EVERYTHING, _NOTHING = Caller(Role.MANAGE), Caller(Role.NOBODY)

_log = logging.getLogger(__name__)
current_call: "ContextVar[Call | None]" = ContextVar("call", default=None)


class Method:
    """One kind of call, made once at the start. One that `is_open` has no token and no trace."""

    def __init__(self, backend: Backend, service: str, name: str, *, is_open: bool = False) -> None:
        self.backend, self.service, self.name, self.is_open = backend, service, name, is_open
        self.count = backend.metrics.call_counter(name)


class Call(ABC):
    """One call. A front end subclasses it, and passes it to the service's functions.

    Attributes:
        model, version: What the call is about, once that is known, for its log line and trace.
        tell: Sends a long call's progress and steps. The front ends that have such calls set it.
        predicts: A failure counts among that model's errors.
    """

    tell: Callable[[object], Awaitable[None]]
    caller = _NOTHING
    model, version = "", 0
    predicts = _may_change = False
    _level = logging.DEBUG
    _held: ExitStack | None = None

    def __init__(self, method: Method) -> None:
        self.method, self.backend = method, method.backend
        # For work that need not delay the reply.
        self.afterwards = asyncio.get_running_loop().call_soon

    @property
    @abstractmethod
    def headers(self) -> Mapping[str, str]:
        """With names in lower case."""

    @property
    @abstractmethod
    def peer(self) -> str: ...

    @abstractmethod
    def status_of(self, error: MargraveError | asyncio.CancelledError) -> str:
        """The name of the gRPC status that the metrics and the log give this failure."""

    @cached_property
    def request_id(self) -> str:
        """The caller's, if it sent one that is safe to repeat."""
        given = self.headers.get(REQUEST_ID_KEY, "")
        return given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)

    @property
    def held(self) -> ExitStack:
        """For what the call holds until it ends, such as memory or a place in the queue."""
        self._held = self._held or ExitStack()
        return self._held

    @property
    def reference(self) -> str:
        return f"{self.model}@{self.version}" if self.version else self.model

    def check_token(self) -> None:
        """A stream does this again for each message, since its token may have been changed."""
        if (tokens := self.backend.tokens).guard_calls:
            self.caller = tokens.identify(self.headers.get("authorization", ""), Role.PREDICT)
            if self.model:
                self.caller.require(Role.PREDICT, self.model)
        else:
            self.caller = _EVERYTHING

    def require(self, role: Role, model: str | None = None) -> None:
        """Refuse a caller below `role`, or one that may not use this name or reference."""
        if role is Role.MANAGE:
            self._level = logging.INFO
        self.caller.require(role, model)
        self._may_change |= role is Role.MANAGE

    async def find(self, reference: str, role: Role, min_revision: int = 0) -> Served:
        """The loaded model, for a caller that has `role` and may use it."""
        self.require(role, reference)
        backend, name = self.backend, reference.partition("@")[0]
        catalog, changes = backend.catalog, backend.ledger.changes
        # A change made through another of this server's processes is served at once.
        elsewhere = changes.total - changes.own
        is_current = backend.changes_seen.get(name, 0) == elsewhere
        if not (is_current and (served := catalog.cached(reference, min_revision))):
            try:
                served = await catalog.resolve(reference, min_revision)
                backend.changes_seen[name] = elsewhere
            finally:
                # Only a name that exists is noted, so that callers cannot make up metric labels.
                self.model = name if catalog.histories.known(name).revision else ""
        self.model, self.version = served.name, served.version
        return served

    async def run(self, answer: Callable[[Self], Awaitable[R]]) -> R:
        """Check the token and await `answer`. Any failure but a cancel is a MargraveError."""
        start, method, backend = time.perf_counter(), self.method, self.backend
        current_call.set(self)
        traces = None if method.is_open else backend.traces
        span = traces and traces.start(method.service, method.name, self.headers)
        status, details = "OK", {}
        backend.metrics.in_flight += 1
        try:
            if not method.is_open:
                self.check_token()
            return await answer(self)
        except asyncio.CancelledError as cancel:
            status, self._level = self.status_of(cancel), logging.INFO
            raise
        except Exception as cause:
            error = self._for_caller(cause)
            status, details = self.status_of(error), describe_error(error)
            self._level = logging.WARNING if status in _SERVER_FAULTS else logging.INFO
            raise error from None
        finally:
            seconds = time.perf_counter() - start
            if self._held:
                self._held.close()
            if self._may_change:
                backend.ledger.changes.add(1)
            backend.metrics.in_flight -= 1
            self.afterwards(method.count, status, seconds)
            if status != "OK" and self.predicts and self.model:
                backend.metrics.model(self.model).count_error(self.version, status)
            if traces and span:
                fault = status in _SERVER_FAULTS
                traces.end(span, self.request_id, self.reference, status, is_fault=fault)
            if _log.isEnabledFor(self._level):
                self._write_log(status, seconds, details)

    def _for_caller(self, error: Exception) -> MargraveError:
        if isinstance(error, MargraveError):
            return error
        if isinstance(error, MemoryError):
            return LimitExceeded("the call needs more memory than the server has; send fewer rows")
        _log.error("unexpected fault", exc_info=error)
        return MargraveError(f"the server failed; its log has the cause, under {self.request_id}")

    def _write_log(self, status: str, seconds: float, details: dict[str, str]) -> None:
        fields = {
            "method": self.method.name,
            "code": status,
            "seconds": round(seconds, 6),
            "peer": self.peer,
            "token": self.caller.name,
            "model": self.reference,
        }
        _log.log(self._level, "call", extra={"fields": fields | details})


def describe_error(error: MargraveError) -> dict[str, str]:
    """For the log. A message can quote cells and labels, unless it is about the server's state."""
    message = str(error) if isinstance(error, Unavailable | StoreFull) else ""
    return {"error": type(error).__name__, "error_code": error.code, "detail": message}
