"""The versions and aliases that one name's log adds up to."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field

from margrave.errors import DamagedModel, NewerFormat, NotFound
from margrave_server.store.entries import Aliased, Change, Damaged, Deleted, Entry, Newer, Stored
from margrave_server.store.names import LATEST, PROMOTED


@dataclass
class History:
    """A name after its `entries`. Threads share these, so only a fresh copy is changed.

    Attributes:
        generation: How often this server has had to read the log again from its start.
        tag: The store's tag for the last entry, to notice if that is replaced.
        trails: The versions that each alias has named, in order, with None where it was removed.
            A rollback takes the last one off.
        uncertain_aliases: Those that an entry which cannot be read may have moved.
        requests: The entry that each request id made. It outlives a delete.
        damaged: The numbers of the damaged entries.
        newer: The number of the first entry from a newer release, or zero.
        newest_is_uncertain: An entry that cannot be read comes after the last known version.
    """

    name: str
    generation: int = 0
    tag: str = ""
    entries: list[Entry] = field(default_factory=list)
    last_version: int = 0
    versions: dict[int, Stored] = field(default_factory=dict)
    aliases: dict[str, int] = field(default_factory=dict)
    trails: dict[str, tuple[int | None, ...]] = field(default_factory=dict)
    uncertain_aliases: set[str] = field(default_factory=set)
    requests: dict[str, Change] = field(default_factory=dict)
    damaged: tuple[int, ...] = ()
    newer: int = 0
    newest_is_uncertain: bool = False

    @property
    def revision(self) -> int:
        return len(self.entries)

    def after(self, entries: Sequence[Entry]) -> "History":
        later = History(**{name: copy(value) for name, value in vars(self).items()})
        for entry in entries:
            later._apply(entry)
        return later

    def _apply(self, entry: Entry) -> None:
        self.entries.append(entry)
        match entry:
            case Damaged():
                # It may have made a version or moved any alias, so trust neither.
                self.last_version += 1
                self.damaged += (self.revision,)
                self.uncertain_aliases.update(self.aliases)
                self.aliases, self.trails, self.newest_is_uncertain = {}, {}, True
                return
            case Newer():
                self.newer, self.newest_is_uncertain = self.newer or self.revision, True
                self.uncertain_aliases.add(entry.alias)
                return
            case Stored():
                self.versions[entry.version] = entry
                self.last_version = max(self.last_version, entry.version)
                self.newest_is_uncertain = False
            case Aliased():
                self._move(entry)
            case Deleted():
                self.versions.pop(entry.version, None)
                if not self.versions:
                    # A name that has been emptied starts afresh.
                    self.trails = {}
        self.requests[entry.request_id] = entry

    def _move(self, entry: Aliased) -> None:
        trail = self.trails.get(entry.alias, ())
        if entry.rollback:
            trail = trail[: self._previous_place(entry.alias)]
        if trail[-1:] != (entry.version,):
            trail += (entry.version,)
        self.trails[entry.alias] = trail
        self.uncertain_aliases.discard(entry.alias)
        if entry.version is None:
            self.aliases.pop(entry.alias, None)
        else:
            self.aliases[entry.alias] = entry.version

    def select(self, selector: str) -> Stored:
        """The version that a number, an alias, "latest" or a bare name ("") means."""
        if selector.isdigit():
            return self.version(int(selector))
        if (alias := selector or PROMOTED) in self.aliases and alias not in self.uncertain_aliases:
            return self.version(self.aliases[alias])
        if self.newest_is_uncertain or (selector != LATEST and (self.damaged or self.newer)):
            raise self.unreadable_error()
        if self.versions and selector not in ("", LATEST):
            raise NotFound(f"the model {self.name!r} has no alias {selector!r}")
        if alias in self.trails:
            raise NotFound(
                f"the alias {PROMOTED!r} of {self.name!r} was removed, so the bare name means no "
                f"version; set the alias again, or use '{self.name}@{LATEST}'"
            )
        return self.version(next(reversed(self.versions), 0))

    def version(self, number: int) -> Stored:
        if number in self.versions:
            return self.versions[number]
        if self.newer:
            raise self.unreadable_error()
        if self.damaged and 0 < number <= self.last_version and not self._was_deleted(number):
            raise DamagedModel(
                f"the log entry that made {self.name}@{number} is damaged; restore it, or import "
                "the version's file, which is kept in the name's 'files' folder"
            )
        if not self.versions:
            raise NotFound(f"there is no model named {self.name!r}")
        newest = max(self.versions)
        raise NotFound(f"the model {self.name!r} has no version {number}; its newest is {newest}")

    def previous(self, alias: str) -> Stored:
        """The version that a rollback returns to. A second rollback goes further back."""
        if (place := self._previous_place(alias)) is None:
            if self.damaged:
                raise self.unreadable_error()
            raise NotFound(f"{self.name}@{alias} has named no earlier version")
        if (number := self.trails[alias][place]) not in self.versions:
            raise NotFound(
                f"{self.name}@{alias} named version {number} before, which has been deleted; set "
                "the alias to another"
            )
        return self.versions[number]

    def named_by(self, alias: str) -> Stored | None:
        return self.versions.get(self.aliases.get(alias, 0))

    def aliases_of(self, version: int) -> tuple[str, ...]:
        return tuple(sorted(alias for alias, named in self.aliases.items() if named == version))

    def unreadable_error(self) -> NewerFormat | DamagedModel:
        """The error for what an entry that cannot be read has made uncertain."""
        if self.newer:
            return NewerFormat(
                f"entry {self.newer} of the log of {self.name!r} comes from a newer release of "
                "Margrave; upgrade this server"
            )
        return DamagedModel(
            f"entry {self.damaged[-1]} of the log of {self.name!r} is damaged, so its aliases and "
            "newest version are in doubt; use a version number, or set the alias again"
        )

    def _previous_place(self, alias: str) -> int | None:
        trail = self.trails.get(alias, ())
        earlier = reversed(range(len(trail) - 1))
        return next((place for place in earlier if trail[place] not in (None, trail[-1])), None)

    def _was_deleted(self, number: int) -> bool:
        return any(isinstance(each, Deleted) and each.version == number for each in self.entries)
