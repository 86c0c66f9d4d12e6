"""The store: for each name, a log of changes beside immutable model files.

<name>/files/<id>.margrave    one version, written before the entry that names it
<name>/files/<id>.orphan      made when that file was first found without such an entry
"""

import logging
import re
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from margrave.errors import Cancelled, InUse, MargraveError, NotFound, StoreFull, Unavailable
from margrave_server.store.entries import Aliased, Deleted, Stored
from margrave_server.store.folder import STAGED_PREFIX, Folder
from margrave_server.store.history import History
from margrave_server.store.log import Log
from margrave_server.store.names import check_alias, check_name, folder_of, is_name, name_of

# Raises if an alias may not go to this version, from the one that it names now, if any.
MoveCheck: TypeAlias = Callable[[Stored | None, Stored], None]

# Until it is this old, a file that no entry names may be that of a fit which is being stored.
_WRITING_SECONDS = 3600
# An orphan may be a version whose entry was lost, so its operator gets time to notice.
_ORPHAN_SECONDS = 7 * 24 * 3600
_log = logging.getLogger(__name__)


class Store(Log):
    """A change returns the history that it made."""

    def __init__(self, location: str) -> None:
        # One slash is enough, so that a mistyped URL is refused and does not become a folder.
        if re.match(r"\w\w+:/", location := location.removeprefix("file://")):
            from margrave_server.store.bucket import Bucket

            super().__init__(Bucket(location))
        else:
            super().__init__(Folder(location))

    def names(self) -> list[str]:
        return sorted(filter(is_name, map(name_of, self.objects.folders())))

    def read(self, name: str, stored: Stored) -> bytes | None:
        return self.objects.read(_file_key(name, stored.file))

    def add(
        self,
        known: History,
        data: bytes | memoryview,
        request_id: str = "",
        abandoned: Callable[[], bool] = lambda: False,
        actor: str = "",
        **facts: Any,
    ) -> tuple[History, Stored]:
        """Store a new version, unless this request has made one or is abandoned in time.

        `facts` are those fields of its entry that only the caller knows.
        """
        check_name(known.name)
        self.objects.prepare_to_write()
        key = _file_key(known.name, file := uuid.uuid4().hex)

        def entry(history: History) -> Stored:
            if abandoned():
                raise Cancelled("the caller has gone")
            return Stored(version=history.last_version + 1, file=file, size=len(data), **facts)

        written = False
        try:
            self.objects.write(key, data)
            written = True
            history, made = self.append(known, request_id, actor, entry)
        except MargraveError as error:
            # If the store stopped answering, the entry may have been made, and it needs its file.
            if not (written and isinstance(error, Unavailable)):
                self._discard(key)
            raise
        if not (isinstance(made, Stored) and made.file == file):
            self._discard(key)
        return history, history.version(made.version or 0)

    def set_alias(
        self, known: History, alias: str, version: int | None, actor: str, check: MoveCheck
    ) -> History:
        """Point an alias at a version, or with None remove it."""
        check_alias(alias)

        def entry(history: History) -> Aliased:
            if version is not None:
                check(history.named_by(alias), history.version(version))
            elif alias not in history.aliases.keys() | history.uncertain_aliases:
                raise NotFound(f"the model {history.name!r} has no alias {alias!r}")
            return Aliased(alias=alias, version=version)

        return self.append(known, "", actor, entry)[0]

    def roll_back(
        self, known: History, alias: str, request_id: str, actor: str, check: MoveCheck
    ) -> tuple[History, int]:
        """Return an alias to the version that it named before, once for each request id."""
        check_alias(alias)

        def entry(history: History) -> Aliased:
            check(history.named_by(alias), previous := history.previous(alias))
            return Aliased(alias=alias, version=previous.version, rollback=True)

        request_id = request_id and f"rollback {alias} {request_id}"
        history, made = self.append(known, request_id, actor, entry)
        return history, made.version or 0

    def delete(self, known: History, version: int, actor: str) -> tuple[History, Stored]:
        known = self.refresh(known)
        key = _file_key(known.name, (stored := known.version(version)).file)

        def entry(history: History) -> Deleted:
            history.version(version)
            if aliases := history.aliases_of(version):
                raise InUse(
                    f"{history.name}@{version} cannot be deleted while the alias {aliases[0]!r} "
                    "names it; move or remove the alias first"
                )
            return Deleted(version=version)

        append = partial(self.append, known, uuid.uuid4().hex, actor, entry)
        try:
            history, _ = append()
        except StoreFull:
            # The delete has just been found allowed, and only the file can make room for its entry.
            self.objects.delete(key)
            history, _ = append()
        self._discard(key)
        return history, stored

    def tidy(self, known: History) -> None:
        """Finish a name's copies, and remove the files, which hold rows, that no version needs."""
        name = known.name
        listed = self.objects.listing(f"{folder_of(name)}/files")
        self.add_missing_copies(history := self.refresh(known))
        if history.damaged or history.newer:
            return
        logged = {each.file for each in history.entries if isinstance(each, Stored)}
        deleted = logged - {stored.file for stored in history.versions.values()}
        for item in sorted(listed):
            file, _, suffix = item.name.partition(".")
            key, age = _file_key(name, file, suffix), time.time() - item.modified
            if suffix == "orphan" and (file in logged or age > _ORPHAN_SECONDS):
                # The wait runs from the marker, since a file can be old when it loses its entry.
                if file not in logged:
                    _log.warning("removing the orphan file %s", _file_key(name, file))
                    self.objects.delete(_file_key(name, file))
                self._discard(key)
            elif suffix == "margrave" and file in deleted:
                self._discard(key)
            elif suffix == "margrave" and file not in logged and age > _WRITING_SECONDS:
                _log.warning("no log entry names %s; it is removed after a week as an orphan", key)
                self.objects.create(_file_key(name, file, "orphan"), b"")

    def remove_staged(self) -> None:
        """Remove the entries that a crash left half made."""
        for item in self.objects.listing(""):
            is_old = time.time() - item.modified > _WRITING_SECONDS
            if is_old and item.name.startswith(STAGED_PREFIX):
                self._discard(item.name)

    def _discard(self, key: str) -> None:
        # No version needs it, so a failure here is logged and left to `tidy`.
        with suppress(MargraveError):
            self.objects.delete(key)


def _file_key(name: str, file: str, suffix: str = "margrave") -> str:
    return f"{folder_of(name)}/files/{file}.{suffix}"
