"""The start of every command that reads a table."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from margrave.calls.progress import Listener
from margrave.cli.connection import Connection
from margrave.cli.terminal import progress

if TYPE_CHECKING:
    from margrave.client import Client


@contextmanager
def working(
    connection: Connection, *, bar: bool = True
) -> Iterator[tuple[Callable[[], "Client"], Listener]]:
    """Gives a function that waits for a client, and one that shows progress."""
    with connection.starting() as connect, progress("reading", bar=bar) as on_progress:
        # polars installs a handler under which a blocked read carries on after Ctrl-C.
        import_module("polars")
        signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
        yield connect, on_progress
