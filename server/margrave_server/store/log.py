"""The store: for each name, an append-only log of entries beside immutable model files.

    <name>/log/0000000001.json    one entry; whoever creates it first has made that change
    <name>/files/<id>.margrave    one version, written before the entry that names it

Any number of servers can share it without locks. Every method blocks.
"""

import logging
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath

from pydantic import TypeAdapter, ValidationError

from margrave.errors import Cancelled, InUse, MargraveError, NotFound, StoreFull, Unavailable
from margrave_server.store.history import Aliased, Deleted, Entry, History, Stored
from margrave_server.store.names import check_alias, check_name, folder_of, is_name, name_of
from margrave_server.store.objects import Objects

_ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)
_PARALLEL_READS = 16
# How often a change may find its entry's key taken by something that the log does not show.
_MOST_STALLS = 20
_log = logging.getLogger(__name__)


class Store:
    """Changes take the caller's latest `History` of a name, however old, and return a newer one."""

    def __init__(self, location: str) -> None:
        self._objects = Objects(location)

    def names(self) -> list[str]:
        return sorted(filter(is_name, map(name_of, self._objects.folders())))

    def refresh(self, known: History) -> History:
        check_name(known.name)
        listed = self._objects.keys(
            f"{folder_of(known.name)}/log", after=_entry_key(known.name, known.revision)
        )
        stems = (PurePosixPath(key).stem for key in listed)
        # A listing can skip an entry that is being made, so all up to the last are read by number.
        last = max((int(stem) for stem in stems if stem.isdecimal()), default=0)
        if last <= known.revision:
            return known
        with ThreadPoolExecutor(_PARALLEL_READS) as readers:
            numbers = range(known.revision + 1, last + 1)
            return known.after(list(readers.map(partial(self._read_entry, known.name), numbers)))

    def read(self, name: str, stored: Stored) -> bytes | None:
        return self._objects.read(_file_key(name, stored.file))

    def add(
        self,
        known: History,
        data: bytes | memoryview,
        kind: str,
        request_id: str,
        abandoned: Callable[[], bool] = lambda: False,
    ) -> tuple[History, Stored]:
        """Store a new version, unless this request has made one or is abandoned in time."""
        check_name(known.name)
        request_id, file = request_id or _new_id(), _new_id()

        def entry(history: History) -> Stored:
            return Stored(
                request_id=request_id,
                version=history.last_version + 1,
                file=file,
                kind=kind,
                created=datetime.now(UTC).isoformat(timespec="seconds"),
                size=len(data),
            )

        def finish_file() -> None:
            writing.result()
            if abandoned():
                raise Cancelled("the caller has gone")

        # The entry is made ready meanwhile, since each of the two waits for the disk or network.
        with ThreadPoolExecutor(1) as background:
            writing = background.submit(self._objects.write, _file_key(known.name, file), data)
            try:
                history = self._append(known, request_id, entry, finish_file)
            except MargraveError as error:
                # After any other failure the entry may have been written, and it needs its file.
                if writing.exception() or isinstance(error, StoreFull | Cancelled):
                    self._discard(known.name, file)
                raise
        stored = history.version(history.requests[request_id].version or 0)
        if stored.file != file:
            self._discard(known.name, file)
        return history, stored

    def set_alias(self, known: History, alias: str, version: int | None) -> History:
        """Point an alias at a version, or with None remove it."""
        check_alias(alias)
        request_id = _new_id()

        def entry(history: History) -> Aliased:
            if version is not None:
                history.version(version)
            elif alias not in history.aliases:
                raise NotFound(f"the model {history.name!r} has no alias {alias!r}")
            return Aliased(request_id=request_id, alias=alias, version=version)

        return self._append(known, request_id, entry)

    def delete(self, known: History, version: int) -> tuple[History, Stored]:
        known = self.refresh(known)
        stored, request_id = known.version(version), _new_id()

        def entry(history: History) -> Deleted:
            history.version(version)
            if aliases := history.aliases_of(version):
                raise InUse(
                    f"{history.name}@{version} cannot be deleted while the alias {aliases[0]!r} "
                    "names it; move or remove the alias first"
                )
            return Deleted(request_id=request_id, version=version)

        history = self._append(known, request_id, entry)
        self._discard(known.name, stored.file)
        return history, stored

    def _append(
        self,
        history: History,
        request_id: str,
        make: Callable[[History], Entry],
        get_ready: Callable[[], None] = lambda: None,
    ) -> History:
        history, stalls = self.refresh(history), 0
        while stalls < _MOST_STALLS:
            if request_id in history.requests:
                return history
            entry = make(history)
            key = _entry_key(history.name, history.revision + 1)
            if self._objects.create(key, _ENTRY.dump_json(entry), get_ready):
                return history.after([entry])
            lost, history = history, self.refresh(history)
            stalls += history is lost
        _log.error("the log entry %s can be neither made nor listed", key)
        raise Unavailable("the store cannot be written; see the server's log")

    def _read_entry(self, name: str, number: int) -> Entry | None:
        key = _entry_key(name, number)
        try:
            return _ENTRY.validate_json(self._objects.read(key) or b"")
        except ValidationError:
            _log.error("the log entry %s is missing or damaged", key)
            return None

    def _discard(self, name: str, file: str) -> None:
        # No entry names the file, so a failure here is logged and costs only space.
        with suppress(MargraveError):
            self._objects.delete(_file_key(name, file))


def _new_id() -> str:
    return uuid.uuid4().hex


def _entry_key(name: str, number: int) -> str:
    return f"{folder_of(name)}/log/{number:010}.json"


def _file_key(name: str, file: str) -> str:
    return f"{folder_of(name)}/files/{file}.margrave"
