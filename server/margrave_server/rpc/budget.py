"""A bound on the memory that calls hold together."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from margrave.errors import Unavailable


class Budget:
    """Never waits. A call that is alone is let through, since other limits bound it."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._held = 0
        self._lock = threading.Lock()

    @contextmanager
    def hold(self, size: int) -> Iterator[None]:
        with self._lock:
            if self._held and self._held + size > self._most_bytes:
                raise Unavailable(
                    f"other large predictions hold the server's {self._most_bytes:,} bytes "
                    "(--max-bytes); try again, or send smaller batches"
                )
            self._held += size
        try:
            yield
        finally:
            with self._lock:
                self._held -= size
