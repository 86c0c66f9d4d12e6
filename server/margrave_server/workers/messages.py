"""What the server and a worker say to each other, beside a job's progress and results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from margrave_server.workers.cluster import Cluster

# A generator at module level, with its arguments.
Job = Callable[[], Iterator[object]]


@dataclass(frozen=True)
class Setup:
    """The first message.

    Attributes:
        preload: Imports what jobs need. With `warm`, its loops are then compiled.
        memory_bytes: A job's share of the memory.
        niceness: How far the worker's priority is below the server's.
    """

    preload: Callable[[], object]
    warm: bool
    cluster: Cluster | None
    memory_bytes: int
    niceness: int


@dataclass(frozen=True)
class Cancel:
    """Stop the current job at its next checkpoint."""


@dataclass(frozen=True)
class Finished:
    """A job's last message. Its `error` is a MargraveError, or else a WorkerFault."""

    error: Exception | None = None
