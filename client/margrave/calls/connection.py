"""Calls that choose an address, keep a deadline, try again and fail with Margrave's errors."""

import math
import time
from collections.abc import Callable, Hashable, Iterable
from itertools import count
from numbers import Real
from random import SystemRandom
from typing import Any

import grpc
from google.protobuf.message import Message

from margrave.calls.endpoint import Endpoint
from margrave.calls.forks import claim_grpc, is_unsafe_fork
from margrave.calls.transport import HEALTH_CHECK, Channel
from margrave.embedded import EmbeddedServer
from margrave.errors import Cancelled, DeadlineExceeded, InvalidInput, MargraveError, Unavailable
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.failures import from_status, is_from_server

# How long to keep trying. A server that has answered before is probably restarting.
_PATIENCE_AT_FIRST = 2.0
_PATIENCE = 8.0
# Exponential backoff, which starts low since a restart on loopback is over in moments.
_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 0.5
# A job that keeps killing its worker or its server must not be sent round all the replicas.
_MOST_RUNS = 3
# What gRPC itself reports when a connection breaks or a server stops.
_BROKEN = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.UNKNOWN,
}

# The caller's own seeded sequence is left alone.
_random = SystemRandom()


class Connection:
    """Safe to share between threads, if its channels are."""

    def __init__(
        self, endpoint: Endpoint, kind: type[Channel], server: EmbeddedServer | None = None
    ) -> None:
        self.endpoint = endpoint
        self.server = server
        self.sleep, self.offload = kind.sleep, kind.offload
        self.has_answered = False
        self.channels = [kind(endpoint, address) for address in endpoint.addresses]
        self.turns = count(_random.randrange(len(self.channels)))
        # Each name's last change through this connection, which no later prediction may miss.
        self.revisions: dict[str, int] = {}
        self._closed = False

    def note_revision(self, name: str, revision: int) -> None:
        self.revisions[name] = max(revision, self.revisions.get(name, 0))

    def check_usable(self) -> None:
        claim_grpc()
        if self._closed:
            raise Cancelled("the client is closed") from None

    async def wait_for_server(self) -> None:
        if self.server and not self.server.is_ready:
            try:
                await self.offload(self.server.wait_until_ready)
            except BaseException:
                self.server.process.kill()
                raise

    async def close(self) -> None:
        if self._closed or is_unsafe_fork():
            return
        self._closed = True
        for channel in self.channels:
            await channel.close()
        if self.server:
            await self.offload(self.server.stop)

    async def ask(self, method: str, request: Message, timeout: float | None = None) -> Any:
        """`unary` for messages."""
        reply = await self.unary(method, request.SerializeToString(), timeout)
        return getattr(pb, f"{method}Response").FromString(reply)

    async def ask_once(self, method: str, request: Message) -> Any:
        """For a request that must not be repeated. A health check first finds a live address."""
        attempts = Attempts(self, self.endpoint.timeout)
        while True:
            channel = attempts.channel()
            try:
                await channel.unary(HEALTH_CHECK, b"", attempts.seconds_left(), None)
            except (grpc.RpcError, ValueError) as failure:
                if not isinstance(failure, grpc.RpcError) or failure.code() in _BROKEN:
                    await attempts.recover(failure)
                    continue
            try:
                data = request.SerializeToString()
                reply = await channel.unary(method, data, attempts.seconds_left(), None)
            except (grpc.RpcError, ValueError) as failure:
                raise attempts.explain(failure)[0] from None
            return getattr(pb, f"{method}Response").FromString(reply)

    async def unary(
        self, method: str, request: bytes, timeout: float | None, key: Hashable = None
    ) -> bytes:
        """One request and its reply, within the default timeout unless another is given."""
        attempts = Attempts(self, self.endpoint.timeout if timeout is None else timeout)
        while True:
            try:
                channel = attempts.channel()
                reply = await channel.unary(method, request, attempts.seconds_left(), key)
            except (grpc.RpcError, ValueError) as failure:
                await attempts.recover(failure)
            else:
                self.has_answered = True
                return reply

    async def exchange(
        self,
        method: str,
        requests: Callable[[], Iterable[bytes]],
        timeout: float | None,
        hear: Callable[[Any, list[Any]], None] = lambda reply, kept: kept.append(reply),
    ) -> list[Any]:
        """Stream the requests. Returns the replies that `hear` kept, of the last try only."""
        attempts = Attempts(self, timeout, most_runs=_MOST_RUNS)
        while True:
            stream = attempts.channel().stream(method, attempts.seconds_left())
            kept: list[Any] = []
            try:
                stream.send(requests())
                stream.send(None)
                while (reply := await stream.receive()) is not None:
                    attempts.note_reply()
                    hear(reply, kept)
                return kept
            except (grpc.RpcError, ValueError) as error:
                failure = error
            finally:
                stream.cancel()
            await attempts.recover(failure)


class Attempts:
    """The tries of one call."""

    def __init__(
        self, connection: Connection, timeout: float | None, most_runs: float = math.inf
    ) -> None:
        if timeout is not None and not (isinstance(timeout, float | Real) and timeout >= 0):
            raise InvalidInput(f"a timeout is a number of seconds or None, not {timeout!r}")
        self._connection = connection
        self._timeout = timeout
        # gRPC reads a deadline centuries away as one that has passed.
        self._deadline = None if timeout is None or timeout > 1e8 else time.monotonic() + timeout
        self._runs_left = most_runs
        self._turn = next(connection.turns)
        self._failures = 0
        self._failing_since = 0.0
        self._heard = False

    def channel(self) -> Channel:
        self._connection.check_usable()
        return self._connection.channels[self._turn % len(self._connection.channels)]

    def seconds_left(self) -> float | None:
        return None if self._deadline is None else max(self._deadline - time.monotonic(), 0.0)

    def note_reply(self) -> None:
        self._connection.has_answered = self._heard = True
        self._failures = 0

    async def recover(self, failure: Any) -> None:
        """Wait until the next try is due, or raise the error that the caller should see."""
        connection = self._connection
        error, reached = self.explain(failure)
        self._runs_left -= reached or self._heard
        if not isinstance(error, Unavailable) or self._runs_left <= 0:
            raise error from None
        await connection.wait_for_server()
        if connection.server and (status := connection.server.process.poll()) is not None:
            raise Unavailable(f"the embedded server has ended with status {status}") from None
        now = time.monotonic()
        if not self._failures:
            self._failing_since = now
        self._failures += 1
        self._turn += 1
        self._heard = False
        rounds, within_round = divmod(self._failures, len(connection.channels))
        if within_round:
            return
        pause = min(_FIRST_PAUSE * 2 ** (rounds - 1), _LONGEST_PAUSE)
        if reached and self._runs_left < math.inf:
            # A job has few runs, and should not spend them all on one server that is stopping.
            pause = _LONGEST_PAUSE
        pause *= _random.uniform(0.5, 1)
        patience = _PATIENCE if connection.has_answered else _PATIENCE_AT_FIRST
        if now + pause > min(self._failing_since + patience, self._deadline or math.inf):
            raise error from None
        await connection.sleep(pause)

    def explain(self, failure: Any) -> tuple[MargraveError, bool]:
        """The error, and whether the server itself gave it."""
        self._connection.check_usable()
        if not isinstance(failure, grpc.RpcError):
            raise failure
        code, details = failure.code(), failure.details() or ""
        trailers: Any = tuple(failure.trailing_metadata() or ())
        address = self._connection.endpoint.text
        if is_from_server(trailers):
            self._connection.has_answered = True
            return from_status(code, details, trailers), True
        # An aged connection closes with its last call, so a deadline can look like a break.
        if self.seconds_left() == 0 or (
            self._deadline and code == grpc.StatusCode.DEADLINE_EXCEEDED
        ):
            return self.too_late(self._timeout), True
        if code in _BROKEN:
            return Unavailable(
                f"cannot reach a Margrave server at {address!r}. Check that it is running, and "
                f"that both sides agree on TLS. gRPC says: {details}"
            ), False
        if code == grpc.StatusCode.UNIMPLEMENTED:
            cause = f"{address!r} is not a Margrave server, or is too old for this call"
            return MargraveError(f"{cause}: {details}"), False
        return from_status(code, details, trailers), False

    def too_late(self, timeout: float | None) -> DeadlineExceeded:
        address = self._connection.endpoint.text
        return DeadlineExceeded(
            f"no answer from {address!r} within {timeout:g} s", setting="timeout"
        )
