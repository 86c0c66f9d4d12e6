"""A job's replies: its results at once, and its progress now and then."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from google.protobuf.message import Message

from margrave.results.progress import Progress
from margrave_server.rpc.call import Call

_TICK_SECONDS = 0.05
# These wait for a tick, so a plain, small job sends only its result: messages are much of its cost.
_USUAL_STAGES = frozenset({"preparing", "fitting", "solving", "predicting", "scoring"})
_HEARTBEAT_SECONDS = 2.0


class Replies:
    """Progress is sent soon after it changes, and again whenever the job is silent for a while."""

    def __init__(self, call: Call[Any], encode: Callable[[Progress], Message]) -> None:
        self._call, self._encode = call, encode
        # gRPC allows one write at a time.
        self._writing = asyncio.Lock()
        self._latest = self._told = Progress("starting")
        self._told_at = time.monotonic()

    async def report(self, progress: Progress) -> None:
        self._latest = progress
        if progress.stage != self._told.stage and progress.stage not in _USUAL_STAGES:
            await self.write(self._encode(progress))

    async def write(self, reply: Message) -> None:
        self._told, self._told_at = self._latest, time.monotonic()
        async with self._writing:
            await self._call.write(reply)

    @asynccontextmanager
    async def reporting(self) -> AsyncIterator[None]:
        reporter = asyncio.create_task(self._keep_reporting())
        try:
            yield
        finally:
            try:
                # A write that was cut short would fail the status that follows it.
                await self._writing.acquire()
            finally:
                reporter.cancel()

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            is_due = time.monotonic() - self._told_at > _HEARTBEAT_SECONDS
            if is_due or self._latest != self._told:
                await self.write(self._encode(self._latest))
