"""A bounded queue of jobs in front of warm worker processes."""

import asyncio
import os
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import psutil

from margrave.errors import LimitExceeded, Unavailable
from margrave.results.progress import Progress
from margrave_server.workers.ledger import Ledger
from margrave_server.workers.messages import Cancel, Finished, Setup
from margrave_server.workers.worker import Worker

R = TypeVar("R")

# A cancelled job has this long to reach a checkpoint, which keeps its worker warm, or is killed.
_GRACE_SECONDS = 0.5
# Between looks at the memory, and at the other processes' jobs.
_POLL_SECONDS = 0.05
# The rest of the memory is for what a job can fill before the next look.
_SAFE_SHARE = 0.9
_STOPPING = "the server is stopping; try again on another"


class Pool:
    """Starts one worker at once, and more, up to `size`, when jobs overlap."""

    def __init__(
        self,
        setup: Setup,
        ledger: Ledger,
        *,
        size: int,
        queue: int,
        job_seconds: float,
        memory_bytes: int,
    ) -> None:
        """`size`, `queue` and `memory_bytes` hold for all the pools of `ledger` together."""
        self._setup, self._ledger = setup, ledger
        self._size, self._capacity = size, size + queue
        self._job_seconds = job_seconds
        self._turns = asyncio.Semaphore(size)
        self._idle = [] if ledger.place else [Worker(setup)]
        self._busy: set[Worker] = set()
        self._recoveries: set[asyncio.Task[None]] = set()
        self._watch = asyncio.create_task(self._watch_memory(memory_bytes))
        self._stopped = False
        self.waiting = 0

    @property
    def running(self) -> int:
        return len(self._busy)

    @contextmanager
    def admit(self) -> Iterator[None]:
        """Hold a place from before an upload is read."""
        if self._stopped:
            raise Unavailable(_STOPPING)
        if not self._ledger.admitted.try_add(1, self._capacity):
            raise LimitExceeded(f"the training queue is full ({self._capacity} jobs); try later")
        try:
            yield
        finally:
            self._ledger.admitted.add(-1)

    async def run(self, job: Callable[[], Iterator[R]]) -> AsyncGenerator[Progress | R]:
        """Yield a job's progress and results. Closing or cancelling this stops the job."""
        if self._ledger.running.total >= self._size:
            yield Progress("waiting for a worker")
        worker = await self._take_worker()
        deadline = asyncio.get_running_loop().time() + self._job_seconds
        message = None
        try:
            worker.send(job)
            # Its arguments are freed as soon as the worker has them.
            del job
            while not isinstance(message := await self._receive(worker, deadline), Finished):
                yield message
        finally:
            if isinstance(message, Finished):
                self._release(worker)
            else:
                recovery = asyncio.create_task(self._recover(worker))
                self._recoveries.add(recovery)
                recovery.add_done_callback(self._recoveries.discard)
        if message.error:
            raise message.error

    def stop(self) -> None:
        """End every worker. Running and waiting jobs fail as unavailable."""
        self._stopped = True
        self._watch.cancel()
        for worker in [*self._idle, *self._busy]:
            worker.kill(Unavailable(_STOPPING))

    async def _take_worker(self) -> Worker:
        with ExitStack() as undo:
            self.waiting += 1
            try:
                await self._turns.acquire()
                undo.callback(self._turns.release)
                while not self._stopped and not self._ledger.running.try_add(1, self._size):
                    await asyncio.sleep(_POLL_SECONDS)
            finally:
                self.waiting -= 1
            if self._stopped:
                raise Unavailable(_STOPPING)
            undo.callback(self._ledger.running.add, -1)
            self._idle = [worker for worker in self._idle if worker.alive]
            worker = self._idle.pop() if self._idle else Worker(self._setup)
            undo.pop_all()
        self._busy.add(worker)
        return worker

    async def _watch_memory(self, limit: int) -> None:
        """End the largest job before the system does, which in a container ends everything."""
        resident = self._ledger.resident
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if not self._ledger.running.total:
                resident.add(-resident.own)
                continue
            busy = {worker: _resident_bytes(worker.pid) for worker in self._busy if worker.alive}
            others = [os.getpid(), *(worker.pid for worker in self._idle)]
            resident.add(sum(busy.values()) + sum(map(_resident_bytes, others)) - resident.own)
            if busy and resident.total > _SAFE_SHARE * limit:
                error = LimitExceeded(
                    f"the job was stopped as the server neared its {limit >> 20:,} MiB of memory "
                    "(--memory-bytes); send fewer rows, or run fewer jobs at once",
                    code="memory",
                )
                max(busy, key=busy.__getitem__).kill(error)

    async def _receive(self, worker: Worker, deadline: float) -> Any:
        try:
            async with asyncio.timeout_at(deadline):
                return await worker.receive()
        except TimeoutError:
            raise LimitExceeded(
                f"the job ran for the server's limit of {self._job_seconds:g} seconds"
            ) from None

    async def _recover(self, worker: Worker) -> None:
        try:
            worker.send(Cancel())
            async with asyncio.timeout(_GRACE_SECONDS):
                while not isinstance(await worker.receive(), Finished):
                    pass
        except TimeoutError:
            worker.kill()
        finally:
            self._release(worker)

    def _release(self, worker: Worker) -> None:
        self._busy.remove(worker)
        self._ledger.running.add(-1)
        self._turns.release()
        if self._idle and self._ledger.processes > 1:
            # Otherwise every process could come to keep as many as the whole server may run.
            worker.kill()
        if worker.alive:
            self._idle.append(worker)
        elif not self._idle and not self._stopped:
            # The next job will try again, and report a failure.
            with suppress(Unavailable):
                self._idle.append(Worker(self._setup))


def _resident_bytes(pid: int) -> int:
    """Without the pages of libraries, which the processes share and the system can drop."""
    try:
        memory = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))
