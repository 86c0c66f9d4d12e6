"""Sends the independent parts of a job to a Dask cluster."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import distributed
from cachetools import LRUCache
from distributed.client import ClosedClientError
from threadpoolctl import threadpool_limits

from margrave.errors import MargraveError, Unavailable
from margrave.results.progress import Progress
from margrave_server.learn.work import Cancellable, report, supervised
from margrave_server.workers.cluster import Cluster
from margrave_server.workers.supervisor import JobSupervisor

S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
# Well within the pool's grace, so that a cancel is noticed before the worker is killed.
_POLL_SECONDS = 0.1
# Enough to ride out a restart, and few enough that a part which kills workers soon fails.
_TRIES = 3
# A search sends one value round after round, and between rounds a lone part may send its own.
_KEPT_VALUES = 2


class DaskSupervisor(JobSupervisor):
    """Connects when the job first has parts to send, so a two-class fit needs no cluster."""

    has_cluster = True

    def __init__(
        self, cancelled: threading.Event, send: Callable[[Progress], None], cluster: Cluster
    ) -> None:
        super().__init__(cancelled, send)
        self._cluster = cluster
        self._client: Any = None
        # By id, beside the value, which keeps that id from being reused.
        self._scattered: LRUCache[int, tuple[object, Any]] = LRUCache(_KEPT_VALUES)

    def close(self) -> None:
        """The scheduler cancels the tasks and drops the data of a client that leaves."""
        client, self._client = self._client, None
        self._scattered.clear()
        if client is not None:
            with suppress(TimeoutError):
                client.close(timeout=1)

    def parallel_map(self, function: Callable[[S, T], R], shared: S, parts: Sequence[T]) -> list[R]:
        if len(parts) < 2:
            return super().parallel_map(function, shared, parts)
        results: dict[int, R] = {}
        for _ in range(_TRIES):
            try:
                self._finish(function, shared, parts, results)
                return [results[place] for place in range(len(parts))]
            except (CancelledError, ClosedClientError, distributed.KilledWorker, OSError):
                # Dask reruns a dead worker's parts itself, unless the data died with it. A
                # scheduler that has restarted knows neither the data nor the client.
                self.close()
                self.checkpoint()
        raise Unavailable("the Dask cluster cannot be reached, has no workers or keeps losing them")

    def _finish(
        self, function: Callable[[S, T], R], shared: S, parts: Sequence[T], results: dict[int, R]
    ) -> None:
        data = self._scatter(shared)
        places = {
            self._client.submit(_run_part, function, data, _Opaque(part), pure=False): place
            for place, part in enumerate(parts)
            if place not in results
        }
        while places:
            self.checkpoint()
            with suppress(TimeoutError):
                distributed.wait(list(places), _POLL_SECONDS)
            # In order, so that the error of a failed job is the one that it has without a cluster.
            for future in list(places):
                if not future.done():
                    break
                if isinstance(result := future.result(), MargraveError):
                    raise result
                results[places[future]] = result
                del places[future]
            report("", len(results) / len(parts))

    def _scatter(self, shared: object) -> Any:
        if self._client is None:
            self._client = _connect(self._cluster)
        if id(shared) not in self._scattered:
            # Workers fetch it from each other. A broadcast would race with Dask's memory manager.
            future = self._client.scatter(
                _Opaque(shared), hash=False, direct=False, timeout=_CONNECT_SECONDS
            )
            self._scattered[id(shared)] = shared, future
        return self._scattered[id(shared)][1]


class _Opaque:
    """Dask takes lists, tuples and dataclasses apart in search of tasks, and leaves this whole."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _connect(cluster: Cluster) -> Any:
    security = cluster.ca and distributed.Security(
        require_encryption=True,
        tls_ca_file=str(cluster.ca),
        tls_client_cert=str(cluster.cert),
        tls_client_key=str(cluster.key),
    )
    return distributed.Client(cluster.address, security=security, timeout=_CONNECT_SECONDS)


def _run_part(
    function: Callable[[Any, Any], R], shared: _Opaque, part: _Opaque
) -> R | MargraveError:
    """Runs on a Dask worker."""
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    # Dask cannot interrupt a task. It only marks one whose client has cancelled it or gone.
    with supervised(Cancellable(lambda: task.state == "cancelled")):
        _limit_blas()
        try:
            return function(shared.value, part.value)
        except MargraveError as error:
            # Dask would log its message, which can quote cells and labels.
            return error


@cache
def _limit_blas() -> None:
    threadpool_limits(1, user_api="blas")
