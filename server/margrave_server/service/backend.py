"""What a running server holds: its catalog, its workers and its limits."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from margrave.specs import MaxMargin
from margrave_server.learn.compiled import compile_all
from margrave_server.learn.kinds import KINDS
from margrave_server.service.catalog import Catalog
from margrave_server.service.limits import Limits
from margrave_server.service.model import prepare_readers
from margrave_server.store.log import Store
from margrave_server.workers.cluster import Cluster
from margrave_server.workers.messages import Setup
from margrave_server.workers.pool import Pool

_DEFAULT_FIT_MODULES = ("margrave_server.service.train", KINDS[MaxMargin.kind].fit_module)
JOB_MODULES = (
    *(kind.fit_module for kind in KINDS.values()),
    *(f"margrave_server.service.{job}" for job in ("train", "evaluate", "boundary", "sweep")),
)


@dataclass(frozen=True)
class Backend:
    catalog: Catalog
    pool: Pool
    limits: Limits

    @staticmethod
    @asynccontextmanager
    async def open(
        *,
        store: str,
        limits: Limits,
        workers: int,
        cache_bytes: int,
        refresh_seconds: float,
        cluster: Cluster | None,
        warm: bool,
    ) -> AsyncIterator["Backend"]:
        """With `warm`, everything that a prediction needs is compiled before this returns."""
        catalog = Catalog(Store(store), limits, cache_bytes, refresh_seconds)
        setup = Setup(JOB_MODULES if warm else _DEFAULT_FIT_MODULES, warm, cluster)
        pool = Pool(setup, size=workers, queue=limits.queue, job_seconds=limits.job_seconds)
        try:
            if warm:
                await asyncio.to_thread(compile_all, serving_only=True)
                prepare_readers()
            yield Backend(catalog, pool, limits)
        finally:
            catalog.histories.close()
            pool.stop()
