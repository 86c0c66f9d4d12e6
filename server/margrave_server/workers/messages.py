"""What the server and a worker say to each other, beside a job's progress and results."""

from dataclasses import dataclass
from typing import Any

from margrave.errors import MargraveError
from margrave_server.workers.cluster import Cluster


@dataclass(frozen=True)
class Setup:
    """The first message. `modules` are imported at once; with `warm` their loops are compiled."""

    modules: tuple[str, ...]
    warm: bool
    cluster: Cluster | None


@dataclass(frozen=True)
class Job:
    """`function` is "module:name" of a generator, which the serving process need not import."""

    function: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Cancel:
    """Stop the current job at its next checkpoint."""


@dataclass(frozen=True)
class Finished:
    """A job's last message. `fault` is the traceback of an error that no input should cause."""

    error: MargraveError | None = None
    fault: str | None = None
