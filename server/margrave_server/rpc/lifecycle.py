"""Whether the server is starting, ready or stopping."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from margrave.errors import LimitExceeded, Unavailable

_STOPPING = "the server is stopping; try again on another"


class Lifecycle:
    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self.settled = asyncio.Event()
        self._uploads: set[asyncio.Timeout] = set()

    @property
    def ready(self) -> bool:
        return self.settled.is_set() and not self.stopping.is_set()

    def stop(self) -> None:
        if self.stopping.is_set():
            return
        self.stopping.set()
        self.settled.set()
        for timeout in self._uploads:
            if not timeout.expired():
                timeout.reschedule(0)

    @asynccontextmanager
    async def uploading(self, seconds: float) -> AsyncIterator[None]:
        """Cut an upload short once it has taken too long, or when the server stops."""
        timeout = asyncio.timeout(seconds)
        try:
            async with timeout:
                self._uploads.add(timeout)
                yield
        except TimeoutError:
            if self.stopping.is_set():
                raise Unavailable(_STOPPING) from None
            raise LimitExceeded(
                f"the upload took the server's limit of {seconds:g} seconds (--max-job-seconds)"
            ) from None
        finally:
            self._uploads.discard(timeout)
