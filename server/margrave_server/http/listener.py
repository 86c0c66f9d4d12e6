"""The HTTP port: uvicorn, on the event loop that also serves gRPC."""

import asyncio
import math
import re
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from margrave_server.http.application import Application
from margrave_server.rpc.listener import cannot_listen, join_address
from margrave_server.service.backend import Backend
from margrave_server.settings import ServerSettings

# Longer than load balancers keep an idle connection, so that they close it first.
_KEEP_ALIVE_SECONDS = 650
_MOST_HEADER_BYTES = 2**16
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)


@asynccontextmanager
async def serve_http(
    settings: ServerSettings, backend: Backend, tls: Callable[[], ssl.SSLContext] | None
) -> AsyncIterator[str]:
    """Gives the address. `tls` is asked for each connection, so that certificates can change."""
    host, port = settings.host, settings.http_port or 0
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(
            address, family=family, reuse_port=settings.processes > 1, dualstack_ipv6=host == "::"
        )
    except OSError:
        raise cannot_listen(join_address(host, port), "--http-port") from None
    config = uvicorn.Config(
        Application(backend),
        http=_Connection,
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=math.ceil(settings.shutdown_seconds),
    )
    config.load()
    config.ssl = tls and _following(tls)
    server = _Server(config)

    async def stop_with_the_rest() -> None:
        await backend.lifecycle.stopping.wait()
        server.should_exit = True

    serving, stopper = map(asyncio.create_task, (server.serve([listener]), stop_with_the_rest()))
    try:
        yield join_address(host, listener.getsockname()[1])
    finally:
        server.should_exit = True
        stopper.cancel()
        await serving


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Signals belong to the whole server."""
        return nullcontext()


class _Connection(HttpToolsProtocol):
    """Mends two habits of httptools.

    It collects headers without limit, before any token has been checked. And it drops the body of
    a request that offers to upgrade to HTTP/2, as those of Java's client do by default.
    """

    _header_bytes, _in_body = 0, False

    def data_received(self, data: bytes) -> None:
        if not self._in_body:
            head, *rest = data.partition(b"\r\n\r\n")
            data = b"".join([_UPGRADE.sub(b"", head), *rest])
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are longer than {_MOST_HEADER_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._in_body = True
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._header_bytes, self._in_body = 0, False
        super().on_message_complete()


def _following(current: Callable[[], ssl.SSLContext]) -> ssl.SSLContext:
    """A context that leaves each connection to the current one.

    A new context knows no earlier session, so none can be resumed past a change of authority.
    """

    class Following(ssl.SSLContext):
        def wrap_bio(self, *args: Any, **kwargs: Any) -> ssl.SSLObject:
            return current().wrap_bio(*args, **kwargs)

    return Following(ssl.PROTOCOL_TLS_SERVER)
