"""The server's handle on one worker process."""

import asyncio
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from margrave.errors import Unavailable
from margrave_server.workers.channel import Channel
from margrave_server.workers.messages import Finished, Setup

_LOWER_PRIORITY_BY = 10


class Worker:
    """A fresh interpreter, never a fork: forking beside gRPC's threads is not safe."""

    def __init__(self, setup: Setup) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps the files of the current folder from standing in for modules.
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "margrave_server.workers.process",
                    str(theirs.fileno()),
                ],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
            )
        niceness = os.getpriority(os.PRIO_PROCESS, 0) + _LOWER_PRIORITY_BY
        os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)
        self._channel = Channel(ours)
        self._channel.send(setup)
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._killed = False
        loop = asyncio.get_running_loop()
        threading.Thread(target=self._listen, args=(loop,), daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    async def send(self, message: object) -> None:
        # If the process has died, `receive` says so.
        with suppress(OSError):
            await asyncio.to_thread(self._channel.send, message)

    async def receive(self) -> Any:
        return await self._inbox.get()

    def kill(self, reason: str = "the worker was stopped") -> None:
        """End the process. Its job, if it has one, fails with `reason`."""
        self._killed = True
        self._inbox.put_nowait(Finished(Unavailable(reason)))
        self._process.kill()

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        # RuntimeError: the loop has closed, and nobody is waiting.
        with suppress(RuntimeError):
            try:
                while True:
                    loop.call_soon_threadsafe(self._inbox.put_nowait, self._channel.receive())
            except EOFError:
                pass
            finally:
                self._process.kill()
                self._process.wait()
                self._channel.close()
                reason = "the worker process died, perhaps for lack of memory"
                loop.call_soon_threadsafe(self.kill, reason)
