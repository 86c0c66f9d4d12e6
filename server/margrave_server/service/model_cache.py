"""Loaded models, within a memory budget."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from margrave_server.service.model import Model
from margrave_server.store.history import Stored

# A loaded model also keeps its rows in the layouts that prediction reads fastest.
_MEMORY_PER_FILE_BYTE = 3
# Its records, arrays and encoded replies, however small its file.
_MEMORY_PER_MODEL = 2**15


@dataclass(frozen=True, slots=True)
class Served:
    """One version, ready to answer."""

    name: str
    version: int
    model: Model


class ModelCache:
    """Drops the least recently used first, but never the one that was loaded last."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._loaded: OrderedDict[str, tuple[Served, int]] = OrderedDict()
        self._loading: dict[str, asyncio.Task[Served]] = {}
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._loaded)

    def get(self, stored: Stored) -> Served | None:
        if (found := self._loaded.get(stored.file)) is None:
            return None
        self._loaded.move_to_end(stored.file)
        return found[0]

    async def get_or_load(self, stored: Stored, load: Callable[[], Served]) -> Served:
        """Callers that want the same version share one `load`, which runs in a thread."""
        if served := self.get(stored):
            return served
        if stored.file not in self._loading:
            self._loading[stored.file] = asyncio.create_task(self._load(stored, load))
        return await asyncio.shield(self._loading[stored.file])

    def drop(self, file: str) -> None:
        if found := self._loaded.pop(file, None):
            self.bytes -= found[1]

    async def _load(self, stored: Stored, load: Callable[[], Served]) -> Served:
        try:
            served = await asyncio.to_thread(load)
        finally:
            del self._loading[stored.file]
        cost = stored.size * _MEMORY_PER_FILE_BYTE + _MEMORY_PER_MODEL
        while self._loaded and self.bytes + cost > self._budget:
            self.drop(next(iter(self._loaded)))
        self._loaded[stored.file] = served, cost
        self.bytes += cost
        return served
