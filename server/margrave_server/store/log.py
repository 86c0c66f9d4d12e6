"""Each name's append-only log. Any number of servers can share it without locks.

<name>/log/0000000001.json    one entry; whoever creates it first has made that change
<name>/log/0000000001.copy    the same entry, read if the first is lost or damaged
"""

import logging
import re
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import TypeAlias, TypeVar

from margrave.errors import DamagedModel, MargraveError, Unavailable
from margrave_server.store.entries import Change, Entry, decode, encode
from margrave_server.store.history import History
from margrave_server.store.names import check_name, folder_of
from margrave_server.store.objects import Objects

R = TypeVar("R")
# For each entry's number, the tag of each of its objects, by suffix.
_Listing: TypeAlias = dict[int, dict[str, str]]

_ENTRY_NAME = re.compile(r"([0-9]{10})\.(json|copy)")
# On an object store each entry costs a round trip.
_REQUESTS_AT_ONCE = 16
# Each missing entry is looked for, so a stray file with a high number must not pass for one.
_LONGEST_HOLE = 1000
# How often a change may find its entry's key taken by something that the log does not show.
_MOST_STALLS = 20
# A store that has gone away delays the server's exit by this long.
_FINISH_SECONDS = 5
_log = logging.getLogger(__name__)


class Log:
    """Every method takes the caller's latest `History` of a name, however old, and blocks."""

    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self._copier = ThreadPoolExecutor(1, thread_name_prefix="log-copy")

    def finish_copies(self) -> None:
        wait([self._copier.submit(lambda: None)], _FINISH_SECONDS)

    def refresh(self, known: History) -> History:
        name = known.name
        check_name(name)
        listing = self._list(name, known.revision)
        if not self._still_holds(known, listing):
            _log.warning("the log of %s has been restored or cut short; reading it again", name)
            return self.refresh(History(name, known.generation + 1))
        last = self._last_number(known, listing)
        tag = _tag(listing, last)
        if last == known.revision:
            return known if tag == known.tag else replace(known, tag=tag)
        # A listing can skip an entry that is being made, so all up to the last are read by number.
        numbers = range(known.revision + 1, last + 1)
        history = known.after(_in_parallel(partial(self._read, name, listing), numbers))
        for number in history.damaged[len(known.damaged) :]:
            _log.error("the log entry %s is missing or damaged", _key(name, number))
        if history.newer != known.newer:
            _log.warning("the log entry %s is from a newer release", _key(name, history.newer))
        return replace(history, tag=tag)

    def append(
        self, known: History, request_id: str, actor: str, make: Callable[[History], Change]
    ) -> tuple[History, Change]:
        """Add what `make` gives for the latest history, unless this request has added an entry.

        Returns the history after that, and the request's entry. An empty id makes a new request.
        """
        history, stalls, request_id = self.refresh(known), 0, request_id or uuid.uuid4().hex
        while request_id not in history.requests:
            if history.newer:
                raise history.unreadable_error()
            now, number = datetime.now(UTC).isoformat(timespec="seconds"), history.revision + 1
            change = replace(make(history), request_id=request_id, created=now, actor=actor)
            self.objects.prepare_to_write()
            if tag := self.objects.create(_key(history.name, number), encode(change)):
                # The change is durable. Its copy guards against later damage, so it can follow.
                self._copier.submit(self._copy, history.name, number, change)
                return replace(history.after([change]), tag=tag), change
            lost, history = history, self.refresh(history)
            if (stalls := stalls + (history.revision == lost.revision)) == _MOST_STALLS:
                raise Unavailable(f"entry {number} of the store's log cannot be made or listed")
        return history, history.requests[request_id]

    def add_missing_copies(self, history: History) -> None:
        """Format 1 made none, and a crash or a failure of the store can leave one out."""
        listing = self._list(history.name, 0)
        for number, entry in enumerate(history.entries, 1):
            if isinstance(entry, Change) and listing.get(number, {}).keys() == {"json"}:
                self._copy(history.name, number, entry)

    def _copy(self, name: str, number: int, change: Change) -> None:
        # The store logs its own failures.
        with suppress(MargraveError):
            self.objects.create(_key(name, number, "copy"), encode(change))

    def _list(self, name: str, first: int) -> _Listing:
        listing: _Listing = {}
        for item in self.objects.listing(f"{folder_of(name)}/log", after=f"{first:010}"):
            if match := _ENTRY_NAME.fullmatch(item.name):
                listing.setdefault(int(match[1]), {})[match[2]] = item.tag
        return listing

    def _still_holds(self, known: History, listing: _Listing) -> bool:
        """Whether the log has the last entry that is known, and no damaged one has been mended."""
        if known.revision and known.revision not in listing:
            return False
        suspects = set(known.damaged)
        if known.revision and _tag(listing, known.revision) != known.tag:
            suspects.add(known.revision)
        return all(self._read(known.name, listing, at) == known.entries[at - 1] for at in suspects)

    def _last_number(self, known: History, listing: _Listing) -> int:
        last = known.revision
        for number in sorted(listing):
            if number <= last + _LONGEST_HOLE:
                last = number
            elif isinstance(self._read(known.name, listing, number), Change):
                raise DamagedModel(
                    f"the log of {known.name!r} lacks the entries from {last + 1} to {number - 1}; "
                    f"restore them, or remove entry {number} if it is a stray file"
                )
        return last

    def _read(self, name: str, listing: _Listing, number: int) -> Entry:
        first = self.objects.read(_key(name, number))
        entry, verified = decode(first or b"")
        if verified:
            return entry
        second = self.objects.read(_key(name, number, "copy"))
        if first is None and second is None and number in listing:
            raise Unavailable(f"the store lists entry {number} of the log, but does not give it")
        copied, verified = decode(second or b"")
        if verified and copied != entry:
            _log.warning(
                "the log entry %s is missing or damaged; using its copy", _key(name, number)
            )
        return copied if verified else entry


def _key(name: str, number: int, suffix: str = "json") -> str:
    return f"{folder_of(name)}/log/{number:010}.{suffix}"


def _tag(listing: _Listing, number: int) -> str:
    tags = listing.get(number, {})
    return tags.get("json") or tags.get("copy", "")


def _in_parallel(request: Callable[[int], R], numbers: Sequence[int]) -> list[R]:
    if len(numbers) <= 1:
        return list(map(request, numbers))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(request, numbers))
