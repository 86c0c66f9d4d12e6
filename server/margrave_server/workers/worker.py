"""The server's handle on one worker process."""

import asyncio
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from margrave.errors import MargraveError, Unavailable
from margrave_server.workers.channel import Channel, start_process
from margrave_server.workers.faults import WorkerFault, describe_fault
from margrave_server.workers.messages import Finished, Setup


class Worker:
    def __init__(self, setup: Setup) -> None:
        try:
            self._process, self._channel = _start_worker(setup.niceness)
        except OSError as error:
            raise Unavailable(f"the server cannot start a worker: {error.strerror}") from None
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._killed = False
        self._loop = asyncio.get_running_loop()
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="to-worker")
        self.send(setup)
        threading.Thread(target=self._listen, daemon=True).start()

    @property
    def alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, message: object) -> None:
        """Messages go in order and in the background. `receive` tells of any failure."""
        if not self._killed:
            self._sender.submit(self._send, message)

    async def receive(self) -> Any:
        return await self._inbox.get()

    def kill(self, error: MargraveError | None = None) -> None:
        """End the process. Its job, if it has one, fails with `error`."""
        self._killed = True
        self._inbox.put_nowait(Finished(error or Unavailable("the worker was stopped")))
        self._process.kill()
        self._sender.shutdown(wait=False, cancel_futures=True)

    def _send(self, message: object) -> None:
        try:
            self._channel.send(message)
        except OSError:
            self._process.kill()
        except Exception as error:
            self._deliver(Finished(WorkerFault(describe_fault(error))))

    def _deliver(self, message: object) -> None:
        self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    def _listen(self) -> None:
        # RuntimeError: the loop has closed, and nobody is waiting.
        with suppress(RuntimeError):
            try:
                while True:
                    self._deliver(self._channel.receive())
            except EOFError:
                pass
            finally:
                self._process.kill()
                self._process.wait()
                self._channel.close()
                reason = "the worker process died, perhaps for lack of memory; see the log"
                self._loop.call_soon_threadsafe(self.kill, Unavailable(reason))


def _start_worker(niceness: int) -> tuple[subprocess.Popen[bytes], Channel]:
    process, channel = start_process("margrave_server.workers.process")
    os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + niceness)
    # When memory runs out, Linux then ends a job rather than the server that holds its upload.
    with suppress(OSError):
        Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")
    return process, channel
