"""Work that is too long for the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import ParamSpec, TypeVar

from margrave.errors import Cancelled
from margrave_server.learn.work import Supervisor, supervised, thread_count

P = ParamSpec("P")
R = TypeVar("R")

# A message up to this size decodes in about a millisecond even if it was typed by hand.
SMALL_MESSAGE_BYTES = 2**14

# Apart from asyncio's own threads, so that the store is not kept waiting. There are more than
# cores, so that a middling prediction does not queue behind a few huge ones.
_threads = ThreadPoolExecutor(2 * thread_count() + 4, thread_name_prefix="offload")


class _Caller(Supervisor):
    gone = False

    def checkpoint(self) -> None:
        if self.gone:
            raise Cancelled("the caller has gone")


async def offload_if(is_large: bool, function: Callable[..., R], *arguments: object) -> R:
    """Small work is done at once: a thread would take longer to wake."""
    return await offload(function, *arguments) if is_large else function(*arguments)


async def offload(function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
    """Run `function` in a thread. If this is cancelled, it stops at its next checkpoint."""
    caller = _Caller()

    def run() -> R:
        with supervised(caller):
            return function(*args, **kwargs)

    try:
        return await asyncio.wrap_future(_threads.submit(copy_context().run, run))
    finally:
        caller.gone = True
