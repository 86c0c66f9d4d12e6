"""The server's life: listen, open the backend, preload, serve and stop."""

import asyncio
import gc
import json
import logging
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

import grpc
import uvloop

from margrave.errors import DamagedModel, InvalidInput, NotFound, Unavailable
from margrave_server.rpc.access import Tokens
from margrave_server.rpc.lifecycle import Lifecycle
from margrave_server.rpc.listener import join_address, listen
from margrave_server.rpc.logs import start_logging
from margrave_server.rpc.metrics import Metrics
from margrave_server.rpc.probes import serve_probes
from margrave_server.rpc.routes import Router
from margrave_server.rpc.services import handlers
from margrave_server.service.backend import Backend
from margrave_server.service.catalog import Catalog
from margrave_server.settings import EmbeddedSettings, ServerSettings, Settings
from margrave_server.workers.cluster import Cluster

if TYPE_CHECKING:
    from margrave_server.rpc.traces import Traces

_log = logging.getLogger(__name__)

# How long a thread that decodes in Python can keep the event loop from the interpreter.
_SWITCH_SECONDS = 0.0005
# Freeing a block of this size makes glibc reuse smaller ones, and not map each of them afresh.
_REUSED_BLOCK_BYTES = 8 * 2**20


def run(settings: Settings) -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    bytes(_REUSED_BLOCK_BYTES)
    if isinstance(settings, EmbeddedSettings):
        start_logging("error")
        uvloop.run(_serve_embedded(settings))
    else:
        start_logging(settings.log_level)
        uvloop.run(_serve(settings))


async def _serve(settings: ServerSettings) -> None:
    lifecycle, metrics = Lifecycle(), Metrics()
    tokens, traces = Tokens(settings), _start_traces(settings.otlp_endpoint)
    router = Router(settings.limits, tokens, metrics, traces)
    server, address = listen(settings)

    async def get_ready(catalog: Catalog, metrics_port: int) -> None:
        missing = await _preload(catalog, settings.preload, logging.WARNING)
        if not missing:
            lifecycle.settled.set()
        _announce(address, join_address(settings.metrics_host, metrics_port))
        while missing:
            await asyncio.sleep(settings.refresh_seconds)
            missing = await _preload(catalog, missing, logging.DEBUG)
        lifecycle.settled.set()

    with serve_probes(settings, tokens, metrics, lifecycle) as metrics_port:
        async with _running(server, settings, router, metrics, lifecycle) as backend:
            with suppress(Unavailable):
                async with lifecycle.until_stopping():
                    await get_ready(backend.catalog, metrics_port)
            await lifecycle.stopping.wait()
    if traces:
        traces.close()


async def _serve_embedded(settings: EmbeddedSettings) -> None:
    loop, lifecycle, metrics = asyncio.get_running_loop(), Lifecycle(), Metrics()

    def stop_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        loop.call_soon_threadsafe(lifecycle.stop)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    router = Router(settings.limits, Tokens(), metrics, None)
    server, address = listen(settings)
    async with _running(server, settings, router, metrics, lifecycle):
        lifecycle.settled.set()
        _announce(address, None)
        await lifecycle.stopping.wait()
    # gRPC removes the socket. Its folder was made for it, by a parent that may have been killed.
    with suppress(OSError):
        settings.socket.parent.rmdir()


@asynccontextmanager
async def _running(
    server: grpc.aio.Server,
    settings: Settings,
    router: Router,
    metrics: Metrics,
    lifecycle: Lifecycle,
) -> AsyncIterator[Backend]:
    """On the way out, jobs fail at once, and other calls have a while to finish."""
    dask_tls = settings.dask_ca, settings.dask_cert, settings.dask_key
    async with Backend.open(
        store=settings.store,
        limits=settings.limits,
        workers=settings.workers,
        cache_bytes=settings.cache_bytes,
        refresh_seconds=settings.refresh_seconds,
        cluster=Cluster(settings.dask_scheduler, *dask_tls) if settings.dask_scheduler else None,
        warm=isinstance(settings, ServerSettings),
    ) as backend:
        _add_gauges(metrics, backend, settings, lifecycle)
        server.add_generic_rpc_handlers(handlers(router, backend, metrics, lifecycle))
        # A full collection would walk every object of every library, in the middle of some call.
        gc.freeze()
        gc.enable()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, lifecycle.stop)
        await server.start()
        try:
            yield backend
            _log.info("stopping")
        finally:
            backend.pool.stop()
            await server.stop(settings.shutdown_seconds)


def _add_gauges(metrics: Metrics, backend: Backend, settings: Settings, life: Lifecycle) -> None:
    pool, catalog, gauge = backend.pool, backend.catalog, metrics.gauge
    gauge("ready", "1 while the server reports ready.", lambda: life.ready)
    gauge("store_reachable", "1 if the store answered last time.", lambda: catalog.store_reachable)
    gauge("jobs_running", "Fits, scores and sweeps that have a worker.", lambda: pool.running)
    gauge("jobs_waiting", "Jobs that wait for a worker.", lambda: pool.waiting)
    gauge("jobs_waiting_limit", "The most jobs that may wait.", lambda: settings.max_queue)
    gauge("cache_models", "Versions that are loaded.", lambda: len(catalog.cache))
    gauge("cache_bytes", "The memory that loaded versions take.", lambda: catalog.cache.bytes)
    gauge("cache_limit_bytes", "The memory that they may take.", lambda: settings.cache_bytes)


async def _preload(catalog: Catalog, references: Sequence[str], level: int) -> list[str]:
    """Load what can be loaded, and return the rest: it may yet be fitted, or the store return."""
    missing = []
    for reference in references:
        try:
            await catalog.resolve(reference)
        except (NotFound, DamagedModel, Unavailable) as error:
            fields = {"model": reference, "error": str(error)}
            _log.log(level, "not ready", extra={"fields": fields})
            missing.append(reference)
        except InvalidInput as error:
            raise InvalidInput(f"--preload: {error}") from None
    return missing


def _start_traces(endpoint: str | None) -> "Traces | None":
    if not endpoint:
        return None
    from margrave_server.rpc.traces import Traces

    return Traces(endpoint)


def _announce(address: str, metrics_address: str | None) -> None:
    addresses = {"address": address, "metrics_address": metrics_address}
    _log.info("listening", extra={"fields": addresses})
    print(json.dumps(addresses), flush=True)
