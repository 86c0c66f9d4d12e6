"""Create-if-absent objects, on a folder or an object store."""

import errno
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import IO

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import LocalStore, ObjectStore, from_url

from margrave.errors import InvalidInput, StoreFull, Unavailable

# obstore allows a request 30 seconds in all, so a large object travels in pieces.
_PIECE_BYTES = 16 * 2**20
_log = logging.getLogger(__name__)


class Objects:
    """Immutable objects under keys such as "a/b". Every method blocks."""

    def __init__(self, location: str) -> None:
        self._folder: Path | None = None
        self._store: ObjectStore
        location = location.removeprefix("file://")
        try:
            if "://" in location:
                # obstore would retry for three minutes, and callers are waiting.
                self._store = from_url(
                    f"{location.rstrip('/')}/models",
                    retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=10)},
                )
            else:
                # Models hold training rows, so they get a folder that only this user can open.
                self._folder = Path(location).expanduser().absolute() / "models"
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                self._store = LocalStore(self._folder)
        except (BaseError, OSError, ValueError) as error:
            raise InvalidInput(f"the store cannot be opened: {_first_line(error)}") from None

    def create(self, key: str, data: bytes, get_ready: Callable[[], None]) -> bool:
        """Store a small object durably and all at once, or return False if the key is taken.

        `get_ready` is called at the last moment before the object can be seen, and may raise.
        """
        with _store_errors():
            try:
                if self._folder:
                    _create_file(self._folder, key, data, get_ready)
                else:
                    get_ready()
                    self._store.put(key, data, mode="create")
            except (AlreadyExistsError, FileExistsError):
                return False
        return True

    def write(self, key: str, data: bytes | memoryview) -> None:
        """Store `data` durably under a key that nobody else knows. A failure can leave a part."""
        with _store_errors():
            if self._folder:
                with _new_path(self._folder, key) as path, path.open("xb") as file:
                    _write_through(file, data)
            else:
                self._store.put(key, data, chunk_size=_PIECE_BYTES, max_concurrency=4)

    def read(self, key: str) -> bytes | None:
        with _store_errors(), suppress(FileNotFoundError):
            found = self._store.get(key)
            if self._folder or (size := found.meta["size"]) <= _PIECE_BYTES:
                return bytes(found.bytes())
            del found
            return b"".join(
                self._store.get_range(key, start=start, end=min(start + _PIECE_BYTES, size))
                for start in range(0, size, _PIECE_BYTES)
            )
        return None

    def delete(self, key: str) -> None:
        with _store_errors(), suppress(FileNotFoundError):
            self._store.delete(key)

    def keys(self, folder: str, after: str) -> list[str]:
        """The keys under `folder` that sort after the key `after`."""
        with _store_errors():
            return [item["path"] for item in self._store.list(folder, offset=after).collect()]

    def folders(self) -> list[str]:
        with _store_errors():
            return list(self._store.list_with_delimiter()["common_prefixes"])


def _create_file(root: Path, key: str, data: bytes, get_ready: Callable[[], None]) -> None:
    """The bytes reach the disk before the name appears."""
    with (
        _new_path(root, key) as path,
        tempfile.NamedTemporaryFile(dir=root, prefix=".staged-") as staged,
    ):
        _write_through(staged, data)
        get_ready()
        os.link(staged.name, path)


def _write_through(file: IO[bytes], data: bytes | memoryview) -> None:
    """obstore never calls fsync."""
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def _new_path(root: Path, key: str) -> Iterator[Path]:
    """Where to make a file. Its name is on the disk once the block is over."""
    path = root / key
    path.parent.mkdir(parents=True, exist_ok=True)
    yield path
    _flush(path.parent)
    for folder in Path(key).parents:
        _flush_name(root / folder)


@lru_cache(4096)
def _flush_name(folder: Path) -> None:
    """A folder's own name needs flushing only once, and each flush waits for the disk."""
    _flush(folder.parent)


def _flush(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _store_errors() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        # The cause names paths and hosts, which are the operator's to see and not the caller's.
        _log.warning("the store failed: %s", _first_line(error))
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise StoreFull("the store has no room; delete old versions or add space") from None
        raise Unavailable("the store cannot be read or written; see the server's log") from None


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
