"""This server's view of the store's logs, kept fresh in the background for the names in use."""

import asyncio
import time
from contextlib import suppress

from margrave.errors import Unavailable
from margrave_server.store.history import History
from margrave_server.store.log import Store

# A name that no prediction has used for this long is no longer polled.
_IDLE_SECONDS = 600.0
# How long a prediction waits for the store before it settles for what is already known.
_PATIENCE_SECONDS = 1.0


class Histories:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, History] = {}
        self._used_at: dict[str, float] = {}
        self.store_reachable = True

    def known(self, name: str) -> History:
        """The latest that was read, however old."""
        return self._known.get(name) or History(name)

    def learn(self, history: History) -> History:
        """Keep `history` unless a later one is known, and return the later."""
        if history.revision > self.known(history.name).revision:
            self._known[history.name] = history
        return self.known(history.name)

    def polled(self, name: str) -> History | None:
        """The history of a name that the background keeps fresh; using it keeps that going."""
        if name not in self._used_at:
            return None
        self._used_at[name] = time.monotonic()
        return self._known[name]

    async def fresh(self, name: str) -> History:
        try:
            history = await asyncio.to_thread(self._store.refresh, self.known(name))
        except Unavailable:
            self.store_reachable = False
            raise
        self.store_reachable = True
        return self.learn(history)

    async def for_serving(self, name: str, min_revision: int) -> History:
        """Fresh if the store answers, and otherwise what is known if that is new enough."""
        if self.known(name).revision < max(min_revision, 1):
            await self.fresh(name)
        elif self.store_reachable or name not in self._used_at:
            with suppress(Unavailable, TimeoutError):
                await asyncio.wait_for(self.fresh(name), _PATIENCE_SECONDS)
        if name in self._known:
            self._used_at[name] = time.monotonic()
        return self.known(name)

    async def poll(self, every_seconds: float) -> None:
        while True:
            await asyncio.sleep(every_seconds)
            idle_since = time.monotonic() - _IDLE_SECONDS
            self._used_at = {name: at for name, at in self._used_at.items() if at > idle_since}
            for name in list(self._used_at):
                with suppress(Unavailable):
                    await self.fresh(name)
