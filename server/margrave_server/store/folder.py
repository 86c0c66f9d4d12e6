"""Objects as files in a folder. It is written here since obstore never calls fsync."""

import errno
import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from margrave.errors import InvalidInput, StoreMisconfigured, Unavailable
from margrave_server.store.objects import Listed, no_room

STAGED_PREFIX = ".staged-"

_RESERVE = ".reserve"
# Room for about thirty changes, at two blocks of 4 KiB each.
_RESERVE_BYTES = 256 * 2**10
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORBIDDEN = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR)
_NO_HARD_LINKS = (errno.EPERM, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)
_log = logging.getLogger(__name__)


class Folder:
    """See `Objects`. Models hold training rows, so only this user can open what is made here."""

    def __init__(self, location: str) -> None:
        self._root = Path(location).expanduser().absolute() / "models"
        try:
            self._root.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InvalidInput(f"the store cannot be opened: {error}") from None

    def prepare_to_write(self) -> None:
        """A hard link is never made over a file, and `create` names a file system without them."""

    def create(self, key: str, data: bytes) -> str | None:
        with self._errors():
            try:
                return self._link(key, data)
            except OSError as error:
                if error.errno not in _FULL:
                    raise
                # A full disk must still take the entries that delete versions and move aliases.
                self.delete(_RESERVE)
                return self._link(key, data)

    def write(self, key: str, data: bytes | memoryview) -> None:
        with self._errors():
            if not (self._root / _RESERVE).exists():
                # Random, so that a file system that compresses still sets the space aside.
                self._link(_RESERVE, os.urandom(_RESERVE_BYTES))
            with self._new_path(key) as path:
                _write_through(path, data)

    def read(self, key: str) -> bytes | None:
        with self._errors(), self._unless_absent():
            return (self._root / key).read_bytes()
        return None

    def delete(self, key: str) -> None:
        with self._errors(), self._unless_absent():
            (self._root / key).unlink()

    def listing(self, folder: str, after: str = "") -> list[Listed]:
        found = []
        with self._errors(), self._unless_absent(), os.scandir(self._root / folder) as items:
            for item in items:
                if item.name > after and item.is_file():
                    with suppress(FileNotFoundError):
                        status = item.stat()
                        found.append(Listed(item.name, status.st_mtime, _tag(status)))
        return found

    def folders(self) -> list[str]:
        with self._errors(), os.scandir(self._root) as items:
            return [item.name for item in items if item.is_dir()]

    def _link(self, key: str, data: bytes) -> str | None:
        """The bytes reach the disk before the name appears."""
        staged = self._root / f"{STAGED_PREFIX}{uuid.uuid4().hex}"
        with self._new_path(key) as path, ExitStack() as cleanup:
            cleanup.callback(staged.unlink, missing_ok=True)
            _write_through(staged, data)
            try:
                os.link(staged, path)
            except FileExistsError:
                return None
            except OSError as error:
                if error.errno not in _NO_HARD_LINKS:
                    raise
                raise StoreMisconfigured(
                    "the store's file system has no hard links, which keep two changes from "
                    "taking one place; use a local disk, NFS or an object store's URL"
                ) from None
            return _tag(staged.stat())

    @contextmanager
    def _new_path(self, key: str) -> Iterator[Path]:
        """Where to make a file. Its name is on the disk once the block is over."""
        path = self._root / key
        if not (folder := path.parent).is_dir():
            # The root is not made again: if it has gone, its volume may have gone too.
            self._root.stat()
            folder.mkdir(0o700, parents=True, exist_ok=True)
        yield path
        _flush(folder)
        _flush_parents(folder, key.count("/") + 1, folder.stat().st_ino)

    @contextmanager
    def _unless_absent(self) -> Iterator[None]:
        """An object may be absent, but not the store."""
        try:
            yield
        except FileNotFoundError:
            self._root.stat()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            _log.warning("the store failed: %s", error)
            if error.errno in _FULL:
                raise no_room() from None
            if error.errno == errno.ENOENT and not self._root.exists():
                raise StoreMisconfigured(
                    "the store's folder has been removed; restore it, or restart the server to "
                    "begin an empty one"
                ) from None
            kind = StoreMisconfigured if error.errno in _FORBIDDEN else Unavailable
            raise kind(f"the store's folder cannot be used: {error.strerror}") from None


def _tag(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_mtime_ns}"


def _write_through(path: Path, data: bytes | memoryview) -> None:
    with path.open("xb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


@lru_cache(4096)
def _flush_parents(folder: Path, count: int, inode: int) -> None:
    """The names that lead to a folder need flushing only once, and a flush waits for the disk."""
    for parent in folder.parents[:count]:
        _flush(parent)


def _flush(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
