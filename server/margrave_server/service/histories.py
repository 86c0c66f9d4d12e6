"""This server's view of the store's logs, kept fresh in the background for the names in use."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import Context

from margrave.errors import MargraveError, Unavailable
from margrave_server.store.history import History
from margrave_server.store.versions import Store

# A name that no prediction has used for this long is no longer polled.
_IDLE_SECONDS = 600.0
# How long a prediction waits for the store before it settles for what is already known.
_PATIENCE_SECONDS = 1.0
# A poll waits for a bucket for tens of milliseconds, so this follows some hundreds of names.
_PARALLEL_READS = 32


class Histories:
    def __init__(self, store: Store, refresh_seconds: float) -> None:
        self._store = store
        self._refresh_seconds = refresh_seconds
        self._known: dict[str, History] = {}
        self._used_at: dict[str, float] = {}
        self._polls: dict[str, asyncio.Task[None]] = {}
        # Apart from the threads that load and store models, which a hung read must not take.
        self._readers = ThreadPoolExecutor(_PARALLEL_READS, thread_name_prefix="log")
        self.store_reachable = True

    def known(self, name: str) -> History:
        """The latest that was read, however old."""
        return self._known.get(name) or History(name)

    def learn(self, history: History) -> History:
        """Keep `history` unless a later one is known, and return the later."""
        known = self.known(history.name)
        is_later = (history.generation, history.revision) >= (known.generation, known.revision)
        # Names that do not exist are not kept, since callers can make up any number of them.
        if is_later and (history.revision or history.generation):
            self._known[history.name] = history
        return self.known(history.name)

    def polled(self, name: str) -> History | None:
        """The history of a name that the background keeps fresh; using it keeps that going."""
        if name not in self._used_at:
            return None
        self._used_at[name] = time.monotonic()
        return self._known[name]

    async def fresh(self, name: str) -> History:
        reading = self._readers.submit(self._store.refresh, self.known(name))
        with self.noting_reachability():
            return self.learn(await asyncio.wrap_future(reading))

    @contextmanager
    def noting_reachability(self) -> Iterator[None]:
        try:
            yield
        except Unavailable:
            self.store_reachable = False
            raise
        self.store_reachable = True

    async def for_serving(self, name: str, min_revision: int) -> History:
        """Fresh if the store answers, and otherwise what is known if that is new enough."""
        if self.known(name).revision < max(min_revision, 1):
            await self.fresh(name)
        elif self.store_reachable or name not in self._used_at:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    await self.fresh(name)
        if name in self._known:
            if name not in self._used_at:
                self._polls[name] = asyncio.create_task(self._poll(name), context=Context())
            self._used_at[name] = time.monotonic()
        return self.known(name)

    async def _poll(self, name: str) -> None:
        """Each name has its own, so that a slow read keeps no other waiting."""
        try:
            while True:
                await asyncio.sleep(self._refresh_seconds)
                if time.monotonic() - self._used_at[name] > _IDLE_SECONDS:
                    return
                with suppress(MargraveError):
                    await self.fresh(name)
        finally:
            del self._used_at[name], self._polls[name]
