"""Whether the server is starting, ready or stopping."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from margrave.errors import LimitExceeded, Unavailable


class Lifecycle:
    """`settled` is set once the start is over, whether the server became ready or was stopped."""

    def __init__(self) -> None:
        self.stopping = asyncio.Event()
        self.settled = asyncio.Event()
        self._interruptible: set[asyncio.Timeout] = set()

    @property
    def ready(self) -> bool:
        return self.settled.is_set() and not self.stopping.is_set()

    def stop(self) -> None:
        self.stopping.set()
        self.settled.set()
        for timeout in self._interruptible:
            if not timeout.expired():
                timeout.reschedule(0)

    @asynccontextmanager
    async def until_stopping(self) -> AsyncIterator[None]:
        """Interrupt the block with Unavailable when the server stops."""
        timeout = asyncio.timeout(0 if self.stopping.is_set() else None)
        try:
            async with timeout:
                self._interruptible.add(timeout)
                yield
        except TimeoutError:
            raise Unavailable("the server is stopping; try again on another") from None
        finally:
            self._interruptible.discard(timeout)

    @asynccontextmanager
    async def uploading(self, seconds: float) -> AsyncIterator[None]:
        """Cut an upload short once it has taken too long, or when the server stops."""
        try:
            async with asyncio.timeout(seconds), self.until_stopping():
                yield
        except TimeoutError:
            raise LimitExceeded(
                f"the upload took the server's limit of {seconds:g} seconds (--max-job-seconds)"
            ) from None
