"""What a running server holds, which every call shares."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from margrave_server.learn.compiled import compile_all
from margrave_server.service.access import Tokens
from margrave_server.service.catalog import Catalog
from margrave_server.service.lifecycle import Lifecycle
from margrave_server.service.memory import Memory, memory_for_work
from margrave_server.service.metrics import Metrics
from margrave_server.service.offload import offload
from margrave_server.store.versions import Store
from margrave_server.workers.ledger import Ledger
from margrave_server.workers.messages import Setup
from margrave_server.workers.pool import Pool

if TYPE_CHECKING:
    from margrave_server.settings import EngineSettings

# Linux then gives a worker a tenth of a core that the serving process also wants.
_NICENESS = 10


class Tracer(Protocol):
    def start(self, service: str, method: str, headers: Mapping[str, str]) -> Any: ...

    def end(
        self, span: Any, request_id: str, model: str, status: str, *, is_fault: bool
    ) -> None: ...


class Backend:
    """A server that `is_shared` puts predictions first, and an embedded one its only user's job.

    So when shared, workers have a low priority and compile every loop as they start, and
    predictions wait for `warm_up`.
    """

    def __init__(
        self,
        settings: "EngineSettings",
        ledger: Ledger,
        tokens: Tokens,
        traces: Tracer | None,
        preload: Callable[[], None],
    ) -> None:
        workers, limits, is_shared = settings.workers, settings.limits, settings.is_shared
        processes, cache_bytes = ledger.processes, settings.cache_limit
        work_bytes = memory_for_work(settings.memory_bytes, cache_bytes, processes + workers)
        # Prepared rows and model files are copied about twice more on their way.
        self.limits = replace(limits, bytes=min(limits.bytes, work_bytes // 3))
        self.tokens, self.traces, self.ledger = tokens, traces, ledger
        self.lifecycle, self.metrics = Lifecycle(), Metrics()
        self.memory = Memory(work_bytes, ledger.reserved)
        self.catalog = Catalog(
            Store(settings.store), cache_bytes // processes, settings.refresh_seconds
        )
        niceness = _NICENESS if is_shared else 0
        self.pool = Pool(
            Setup(preload, is_shared, settings.cluster, work_bytes // workers, niceness),
            ledger,
            size=workers,
            queue=limits.queue,
            job_seconds=limits.job_seconds,
            memory_bytes=settings.memory_bytes,
        )
        self.compiled = asyncio.Event()
        if not is_shared:
            self.compiled.set()
        # By name, how many changes of the other processes this one has caught up with.
        self.changes_seen: dict[str, int] = {}
        self._add_gauges(cache_bytes // processes)

    async def warm_up(self) -> None:
        """Compile all that a prediction needs. On the event loop, that would stall every call."""
        await offload(compile_all, serving_only=True)
        self.compiled.set()

    def close(self) -> None:
        """Background tasks end with the event loop, and threads with the process."""
        self.pool.stop()
        self.catalog.store.finish_copies()

    def _add_gauges(self, cache_bytes: int) -> None:
        pool, catalog, memory, gauge = self.pool, self.catalog, self.memory, self.metrics.gauge
        logs = catalog.histories
        gauge("ready", "1 while the server reports ready.", lambda: self.lifecycle.ready)
        gauge("store_reachable", "1 if the store last answered.", lambda: logs.store_reachable)
        gauge("jobs_running", "Fits, scores and sweeps that have a worker.", lambda: pool.running)
        gauge("jobs_waiting", "Jobs that wait for a worker.", lambda: pool.waiting)
        gauge("jobs_waiting_limit", "The most jobs that may wait.", lambda: self.limits.queue)
        gauge("cache_models", "Versions that are loaded.", lambda: len(catalog.cache))
        gauge("cache_bytes", "The memory that loaded versions take.", lambda: catalog.cache.bytes)
        gauge("cache_limit_bytes", "The memory that they may take.", lambda: cache_bytes)
        gauge("work_bytes", "The memory that calls have reserved.", lambda: memory.reserved.own)
        gauge("work_limit_bytes", "The memory that they may reserve.", lambda: memory.limit)
