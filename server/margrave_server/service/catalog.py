"""Stored models by name: finding, loading and adding them."""

import asyncio
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial

from margrave.errors import (
    DamagedModel,
    InvalidInput,
    Malformed,
    MargraveError,
    NewerFormat,
    NotFound,
)
from margrave.results.model import ModelInfo
from margrave_server.service.histories import Histories
from margrave_server.service.model import Model, read_model
from margrave_server.service.model_cache import ModelCache, Served
from margrave_server.service.releases import summarise
from margrave_server.store.entries import Stored
from margrave_server.store.history import History
from margrave_server.store.names import check_name, split_reference
from margrave_server.store.versions import Store

_LONGEST_REQUEST_ID = 128
# The first round waits a little, so that it does not slow a server's first calls.
_FIRST_TIDY_SECONDS, _TIDY_SECONDS = 1, 3600


class Catalog:
    def __init__(self, store: Store, cache_bytes: int, refresh_seconds: float) -> None:
        self.store = store
        self.histories = Histories(store, refresh_seconds)
        self.cache = ModelCache(cache_bytes)
        self._can_write = False
        self._tidying = asyncio.create_task(self._keep_tidy())

    async def check_store(self) -> None:
        """One round trip, which raises an error that names the cause if the store fails."""
        with self.histories.noting_reachability():
            await asyncio.to_thread(self.store.names)

    def cached(self, reference: str, min_revision: int = 0) -> Served | None:
        """The model, if it can be had without waiting. Otherwise `resolve` finds it or says why."""
        name, selector = split_reference(reference)
        history = self.histories.polled(name)
        if history is None or history.revision < min_revision:
            return None
        try:
            return self.cache.get(history.select(selector))
        except MargraveError:
            return None

    async def resolve(self, reference: str, min_revision: int = 0) -> Served:
        return (await self._open(reference, min_revision))[1]

    async def describe(self, reference: str) -> ModelInfo:
        history, served = await self._open(reference)
        return _as_stored(served.model.info, history, history.version(served.version))

    async def already_stored(self, name: str, request_id: str) -> tuple[ModelInfo, int] | None:
        """What an earlier try of this request stored. It also shows that the store can take one."""
        check_name(name)
        check_request_id(request_id)
        history = await self.histories.fresh(name)
        if entry := history.requests.get(request_id):
            return await self.describe(f"{name}@{entry.version}"), history.revision
        if history.newer:
            raise history.unreadable_error()
        if not self._can_write:
            await asyncio.to_thread(self.store.objects.prepare_to_write)
            self._can_write = True
        return None

    async def add(
        self,
        name: str,
        info: ModelInfo,
        data: bytes | memoryview,
        request_id: str,
        actor: str,
        *,
        imported: bool = False,
    ) -> tuple[ModelInfo, int]:
        gone, summary = threading.Event(), summarise(info)
        add = partial(
            self.store.add, kind=info.spec.kind, actor=actor, imported=imported, summary=summary
        )
        try:
            history, stored = await asyncio.to_thread(
                add, self.histories.known(name), data, request_id, gone.is_set
            )
        finally:
            gone.set()
        return _as_stored(info, history, stored), self.histories.learn(history).revision

    async def _keep_tidy(self) -> None:
        await asyncio.sleep(_FIRST_TIDY_SECONDS)
        while True:
            # The store logs its own failures, and the next round tries again.
            with suppress(MargraveError):
                await asyncio.to_thread(self.store.remove_staged)
                for name in await asyncio.to_thread(self.store.names):
                    with suppress(DamagedModel):
                        await asyncio.to_thread(self.store.tidy, self.histories.known(name))
            await asyncio.sleep(_TIDY_SECONDS)

    async def _open(self, reference: str, min_revision: int = 0) -> tuple[History, Served]:
        name, selector = split_reference(reference)
        history = await self.histories.for_serving(name, min_revision)
        while True:
            try:
                stored = history.select(selector)
                load = partial(self._load, name, stored)
                return history, await self.cache.get_or_load(stored, load)
            except (NotFound, DamagedModel, NewerFormat):
                # Another server may just have added the version, or moved the alias and deleted it.
                stale, history = history, await self.histories.fresh(name)
                if history.entries == stale.entries:
                    raise

    def _load(self, name: str, stored: Stored) -> Served:
        return Served(name, stored.version, self.read(name, stored)[1])

    def read(self, name: str, stored: Stored) -> tuple[bytes, Model]:
        """The file and its model, from the store and not the cache. It blocks."""
        try:
            data = self.store.read(name, stored)
            if data is None:
                raise Malformed("it is missing")
            return data, read_model(data)
        except Malformed as error:
            raise DamagedModel(f"the file of {name}@{stored.version} is damaged: {error}") from None
        except NewerFormat as error:
            raise NewerFormat(f"{name}@{stored.version} cannot be loaded: {error}") from None


def _as_stored(info: ModelInfo, history: History, stored: Stored) -> ModelInfo:
    aliases = history.aliases_of(stored.version)
    return replace(
        info, name=history.name, version=stored.version, aliases=aliases, created=stored.created
    )


def check_request_id(request_id: str) -> None:
    if len(request_id) > _LONGEST_REQUEST_ID:
        raise InvalidInput(f"a request id has at most {_LONGEST_REQUEST_ID} characters")
