"""The server's life: listen, open the backend, preload, serve and stop."""

import asyncio
import gc
import logging
import os
import shutil
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    suppress,
)
from functools import partial

import grpc
import uvloop

from margrave.embedded import TEMPORARY_STORE
from margrave.errors import InvalidInput, MargraveError, Unavailable
from margrave_server.app.logs import Addresses, announce, reload_files, start_logging
from margrave_server.app.probes import ThisProcess, serve_probes
from margrave_server.rpc.listener import listen
from margrave_server.rpc.services import handlers
from margrave_server.service.access import Tokens
from margrave_server.service.backend import Backend
from margrave_server.service.calls import describe_error
from margrave_server.service.preload import import_default_fit, import_every_job
from margrave_server.settings import EmbeddedSettings, ServerSettings, Settings
from margrave_server.workers.ledger import Ledger

# Lets the outside watch a process, and gives the function that announces its addresses.
Watcher = Callable[[ThisProcess], AbstractContextManager[Callable[[Addresses], None]]]

_log = logging.getLogger(__name__)

# How long a thread that decodes in Python can keep the event loop from the interpreter.
_SWITCH_SECONDS = 0.0005
# Freeing a block of this size makes glibc reuse smaller ones, and not map each of them afresh.
_REUSED_BLOCK_BYTES = 8 * 2**20


def run(settings: Settings, ledger: Ledger | None = None, watcher: Watcher | None = None) -> None:
    """`ledger` and `watcher` are given to each of a server's several processes."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    bytes(_REUSED_BLOCK_BYTES)
    if isinstance(settings, EmbeddedSettings):
        start_logging("error")
        uvloop.run(_serve_embedded(settings))
    else:
        start_logging(settings.log_level)
        uvloop.run(_serve(settings, ledger or Ledger(), watcher))


async def _serve(settings: ServerSettings, ledger: Ledger, watcher: Watcher | None) -> None:
    async with AsyncExitStack() as stack:
        tokens, credentials, certificates = Tokens(settings.token_sources), None, None
        reloads = [tokens.reload]
        if settings.tls_cert and settings.tls_key:
            from margrave_server.app.certificates import Certificates

            certificates = Certificates(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
            credentials = certificates.credentials()
            reloads.append(certificates.reload)
            stack.callback(asyncio.create_task(certificates.watch_expiry()).cancel)
        server, address = listen(settings, credentials)
        traces = None
        if settings.otlp_endpoint:
            from margrave_server.app.traces import Traces

            traces = stack.enter_context(closing(Traces(settings.otlp_endpoint)))
        backend = Backend(settings, ledger, tokens, traces, import_every_job)
        stack.callback(backend.close)
        if certificates:
            name = "certificate_expiry_timestamp_seconds"
            backend.metrics.gauge(name, "When TLS stops working.", lambda: certificates.expiry)
        watcher = watcher or partial(serve_probes, settings, tokens)
        tell = stack.enter_context(watcher(ThisProcess(backend)))
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reload_files, reloads)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        addresses: Addresses = {"address": address}
        if settings.http_port is not None:
            from margrave_server.http.listener import serve_http

            tls = (lambda: certificates.context) if certificates else None
            http = serve_http(settings, backend, tls)
            addresses["http_address"] = await stack.enter_async_context(http)
        await stack.enter_async_context(_running(server, settings, backend))
        with suppress(Unavailable):
            async with backend.lifecycle.until_stopping():
                await _get_ready(settings, backend, lambda: tell(addresses))
        await backend.lifecycle.stopping.wait()


async def _get_ready(settings: ServerSettings, backend: Backend, tell: Callable[[], None]) -> None:
    """Calls are taken meanwhile: a model to preload may yet be fitted, or the store return."""
    await backend.warm_up()
    gc.freeze()
    obstacle = await _why_unready(backend, settings.preload)
    if not obstacle:
        backend.lifecycle.settled.set()
    else:
        _log.warning("not ready", extra={"fields": obstacle})
    tell()
    while obstacle:
        await asyncio.sleep(settings.refresh_seconds)
        earlier, obstacle = obstacle, await _why_unready(backend, settings.preload)
        if obstacle and obstacle != earlier:
            _log.warning("not ready", extra={"fields": obstacle})
    backend.lifecycle.settled.set()


async def _why_unready(backend: Backend, preload: list[str]) -> dict[str, str]:
    """Reach the store and load these models. Returns the first failure, as fields for the log."""
    reference = ""
    try:
        await backend.catalog.check_store()
        for reference in preload:
            await backend.catalog.resolve(reference)
    except MargraveError as error:
        if reference and isinstance(error, InvalidInput):
            raise InvalidInput(f"--preload: {error}") from None
        return {"model": reference, **describe_error(error)}
    return {}


async def _serve_embedded(settings: EmbeddedSettings) -> None:
    loop = asyncio.get_running_loop()
    server, address = listen(settings)

    def stop_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        loop.call_soon_threadsafe(backend.lifecycle.stop)

    with closing(Backend(settings, Ledger(), Tokens(), None, import_default_fit)) as backend:
        threading.Thread(target=stop_with_parent, daemon=True).start()
        async with _running(server, settings, backend):
            backend.lifecycle.settled.set()
            announce({"address": address, "metrics_address": None})
            await backend.lifecycle.stopping.wait()
    # gRPC removes the socket. Its folder was made for it, by a parent that may have been killed.
    shutil.rmtree(settings.socket.with_name(TEMPORARY_STORE), ignore_errors=True)
    with suppress(OSError):
        settings.socket.parent.rmdir()


@asynccontextmanager
async def _running(
    server: grpc.aio.Server, settings: Settings, backend: Backend
) -> AsyncIterator[None]:
    """On the way out, jobs fail at once, and other calls have a while to finish."""
    server.add_generic_rpc_handlers(handlers(backend))
    # A full collection would walk every object of every library, in the middle of some call.
    gc.freeze()
    gc.enable()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, backend.lifecycle.stop)
    await server.start()
    try:
        yield
        _log.info("stopping")
    finally:
        backend.pool.stop()
        await server.stop(settings.shutdown_seconds)
