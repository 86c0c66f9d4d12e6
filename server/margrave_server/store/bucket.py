"""Objects in S3 or another object store."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import AzureStore, GCSStore, S3Store, from_url

from margrave.errors import InvalidInput, MargraveError, StoreMisconfigured, Unavailable
from margrave_server.store.objects import Listed, no_room

# obstore allows a request 30 seconds in all, so a large object travels in S3's smallest pieces.
# Those in flight share the link, and two of them arrive in time on one of 3 Mbit/s.
_PIECE_BYTES = 5 * 2**20
_PIECES_AT_ONCE = 2
# obstore would retry for three minutes, and callers are waiting.
_RETRY_TIMEOUT = timedelta(seconds=10)
_PROBE = ".probe"
_NO_CREATE_IF_ABSENT = (
    "the object store does not support create-if-absent (If-None-Match), so two changes could "
    "overwrite each other; use one that does, or a folder"
)
# obstore gives the HTTP status only in the text of its errors.
_STATUS = re.compile(r"status code: (\d{3})")
_CAUSES = {
    "401": "the object store does not accept the server's credentials (401)",
    "403": "the object store denies access (403); check the server's keys and their permissions",
    "404": "the object store has no such bucket (404); check the store's URL and endpoint",
    "501": _NO_CREATE_IF_ABSENT,
}
_WRONG_REGION = re.compile("redirect without LOCATION|AuthorizationHeaderMalformed|Redirect</Code>")
_FULL = re.compile("status code: 507|QuotaExceeded")
_log = logging.getLogger(__name__)


class Bucket:
    """See `Objects`."""

    def __init__(self, url: str) -> None:
        url, self._probed = f"{url.rstrip('/')}/models", False
        try:
            self._store = from_url(
                url, retry_config={"max_retries": 3, "retry_timeout": _RETRY_TIMEOUT}
            )
        except (BaseError, ValueError) as error:
            raise InvalidInput(f"the store cannot be opened: {_first_line(error)}") from None
        # obstore also opens memory://, which would lose every model at the exit.
        if not isinstance(self._store, S3Store | GCSStore | AzureStore):
            raise InvalidInput("the store must be a folder, or a URL of s3://, gs:// or az://")

    def prepare_to_write(self) -> None:
        # Some stores accept the condition and ignore it. The same key cannot be made twice.
        if not self._probed and self.create(_PROBE, b"") and self.create(_PROBE, b""):
            raise StoreMisconfigured(_NO_CREATE_IF_ABSENT)
        self._probed = True

    def create(self, key: str, data: bytes) -> str | None:
        with _errors(), suppress(AlreadyExistsError):
            return self._store.put(key, data, mode="create")["e_tag"] or "untagged"
        return None

    def write(self, key: str, data: bytes | memoryview) -> None:
        with _errors():
            self._store.put(key, data, chunk_size=_PIECE_BYTES, max_concurrency=_PIECES_AT_ONCE)

    def read(self, key: str) -> bytes | None:
        with _errors(), suppress(FileNotFoundError):
            found = self._store.get(key)
            if (size := found.meta["size"]) <= _PIECE_BYTES:
                return bytes(found.bytes())
            del found
            return b"".join(
                self._store.get_range(key, start=start, end=min(start + _PIECE_BYTES, size))
                for start in range(0, size, _PIECE_BYTES)
            )
        return None

    def delete(self, key: str) -> None:
        with _errors(), suppress(FileNotFoundError):
            self._store.delete(key)

    def listing(self, folder: str, after: str = "") -> list[Listed]:
        with _errors():
            if after:
                items = self._store.list(folder, offset=f"{folder}/{after}").collect()
            else:
                items = self._store.list_with_delimiter(folder)["objects"]
        return [
            Listed(name, item["last_modified"].timestamp(), item["e_tag"] or "")
            for item in items
            if "/" not in (name := item["path"].removeprefix(f"{folder}/"))
        ]

    def folders(self) -> list[str]:
        with _errors():
            return list(self._store.list_with_delimiter()["common_prefixes"])


@contextmanager
def _errors() -> Iterator[None]:
    try:
        yield
    except NotImplementedError:
        raise StoreMisconfigured(_NO_CREATE_IF_ABSENT) from None
    except (BaseError, OSError) as error:
        _log.warning("the store failed: %s", _first_line(error))
        raise _diagnose(str(error)) from None


def _diagnose(text: str) -> MargraveError:
    if _FULL.search(text):
        return no_room()
    if _WRONG_REGION.search(text):
        return StoreMisconfigured("the bucket is in another region; set AWS_REGION to that one")
    if not (status := _STATUS.search(text)):
        return Unavailable("the object store cannot be reached, or did not answer in time")
    if cause := _CAUSES.get(status[1]):
        return StoreMisconfigured(cause)
    return Unavailable(f"the object store failed, with the HTTP status {status[1]}")


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
