"""Loaded models, within a memory budget."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakSet

from cachetools import LRUCache

from margrave_server.service.footprint import Footprint
from margrave_server.service.model import Model
from margrave_server.store.entries import Stored

# A model builds the layouts that prediction reads when it first needs them, which can take 80
# times its file. So for a minute after each use, it is checked for growth ten times a second. Until
# the first check it counts as its file, which keeps the measuring out of its first prediction.
_CHECK_SECONDS, _CHECKS_AFTER_USE = 0.1, 600
# Measuring holds the GIL, so a model of very many parts is checked less often.
_MOST_BUSY = 0.2


@dataclass(frozen=True, slots=True)
class Served:
    """One version, ready to answer."""

    name: str
    version: int
    model: Model


@dataclass(eq=False)
class _Held:
    file: str
    served: Served
    bytes: int
    footprint: Footprint | None = None
    checks_left: int = 0


class ModelCache:
    """Drops the least recently used first. A model that is larger than the budget stays, alone."""

    def __init__(self, budget: int) -> None:
        budget = max(budget, 1)
        self._held: LRUCache[str, _Held] = LRUCache(budget, lambda held: min(held.bytes, budget))
        self._loading: dict[str, asyncio.Task[Served]] = {}
        self._watched: WeakSet[_Held] = WeakSet()
        self._watcher: asyncio.Task[None] | None = None

    def __len__(self) -> int:
        return len(self._held)

    @property
    def bytes(self) -> int:
        if len(self._held) == 1:
            return sum(held.bytes for held in self._held.values())
        return int(self._held.currsize)

    def get(self, stored: Stored) -> Served | None:
        if (held := self._held.get(stored.file)) is None:
            return None
        self._watch(held)
        return held.served

    async def get_or_load(self, stored: Stored, load: Callable[[], Served]) -> Served:
        """Callers that want the same version share one `load`, which runs in a thread."""
        if served := self.get(stored):
            return served
        if stored.file not in self._loading:
            self._loading[stored.file] = asyncio.create_task(self._load(stored, load))
        return await asyncio.shield(self._loading[stored.file])

    def drop(self, file: str) -> None:
        self._held.pop(file, None)

    async def _load(self, stored: Stored, load: Callable[[], Served]) -> Served:
        try:
            served = await asyncio.to_thread(load)
        finally:
            del self._loading[stored.file]
        self._held[stored.file] = held = _Held(stored.file, served, stored.size)
        self._watch(held)
        return served

    def _watch(self, held: _Held) -> None:
        if not held.checks_left:
            self._watched.add(held)
            if not self._watcher or self._watcher.done():
                self._watcher = asyncio.create_task(self._follow_growth())
        held.checks_left = _CHECKS_AFTER_USE

    async def _follow_growth(self) -> None:
        took = 0.0
        while self._watched:
            await asyncio.sleep(max(_CHECK_SECONDS, took / _MOST_BUSY))
            began = time.monotonic()
            await self._check_watched()
            took = time.monotonic() - began

    async def _check_watched(self) -> None:
        for held in list(self._watched):
            held.checks_left -= 1
            if not held.checks_left:
                self._watched.discard(held)
            if not held.footprint or held.footprint.is_outdated():
                held.footprint = await asyncio.to_thread(Footprint, held.served)
                held.bytes = held.footprint.bytes
                if current := self._held.pop(held.file, None):
                    self._held[held.file] = current
