"""Lets a test that is written for the blocking client drive the asyncio one, on a real loop."""

import asyncio
import inspect
import threading
from contextlib import contextmanager

from margrave import aio


@contextmanager
def running_loop():
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    yield Bridge(loop)
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


class Bridge:
    def __init__(self, loop):
        self._loop = loop

    def wrap(self, value):
        if isinstance(value, aio.Client | aio.Model | aio.PinnedModel):
            return _Blocking(self, value)
        if inspect.iscoroutine(value):
            return self.wrap(self._wait(value))
        if inspect.isasyncgen(value):
            return self._iterate(value)
        if inspect.isroutine(value):
            return lambda *args, **kwargs: self.wrap(value(*args, **kwargs))
        return value

    def _wait(self, awaitable):
        async def wait():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(wait(), self._loop).result()

    def _iterate(self, results):
        try:
            while (result := self._wait(anext(results, None))) is not None:
                yield result
        finally:
            self._wait(results.aclose())


class _Blocking:
    def __init__(self, bridge, target):
        self._bridge, self._target = bridge, target

    def __getattr__(self, name):
        return self._bridge.wrap(getattr(self._target, name))
