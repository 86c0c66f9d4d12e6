"""The entries of one name's log, and the versions and aliases that they add up to."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from margrave.errors import DamagedModel, NotFound
from margrave_server.store.names import LATEST, PROMOTED


@dataclass(frozen=True, kw_only=True)
class Stored:
    """A fit or an import made a version."""

    action: Literal["fit"] = "fit"
    request_id: str
    version: int
    file: str
    kind: str
    created: str
    size: int


@dataclass(frozen=True, kw_only=True)
class Aliased:
    """An alias was pointed at a version, or with None removed."""

    action: Literal["alias"] = "alias"
    request_id: str
    alias: str
    version: int | None


@dataclass(frozen=True, kw_only=True)
class Deleted:
    action: Literal["delete"] = "delete"
    request_id: str
    version: int


Entry: TypeAlias = Annotated[Stored | Aliased | Deleted, Field(discriminator="action")]


@dataclass
class History:
    """A name after `revision` entries. Threads share these, so only a fresh copy is changed.

    Attributes:
        requests: The entry that each request id made. It outlives a delete.
        damage: The number of the last entry that could not be read, or zero.
    """

    name: str
    revision: int = 0
    last_version: int = 0
    versions: dict[int, Stored] = field(default_factory=dict)
    aliases: dict[str, int] = field(default_factory=dict)
    requests: dict[str, Entry] = field(default_factory=dict)
    damage: int = 0
    newest_in_doubt: bool = False

    def after(self, entries: list[Entry | None]) -> "History":
        """With the next entries applied. None is one that could not be read."""
        if not entries:
            return self
        later = replace(
            self,
            versions=dict(self.versions),
            aliases=dict(self.aliases),
            requests=dict(self.requests),
        )
        for entry in entries:
            later._apply(entry)
        return later

    def _apply(self, entry: Entry | None) -> None:
        self.revision += 1
        match entry:
            case None:
                # It may have made a version or moved any alias, so trust neither.
                self.last_version += 1
                self.aliases.clear()
                self.damage, self.newest_in_doubt = self.revision, True
                return
            case Stored():
                self.versions[entry.version] = entry
                self.last_version = max(self.last_version, entry.version)
                self.newest_in_doubt = False
            case Aliased(version=int(version)):
                self.aliases[entry.alias] = version
            case Aliased():
                self.aliases.pop(entry.alias, None)
            case Deleted():
                self.versions.pop(entry.version, None)
        self.requests[entry.request_id] = entry

    def select(self, selector: str) -> Stored:
        """The version that a number, an alias, "latest" or a bare name ("") means."""
        if selector.isdigit():
            return self.version(int(selector))
        if (alias := selector or PROMOTED) in self.aliases:
            return self.version(self.aliases[alias])
        if self.newest_in_doubt or (self.damage and selector != LATEST):
            raise DamagedModel(
                f"entry {self.damage} of the log of {self.name!r} is damaged, so its aliases and "
                "newest version are in doubt; use a version number, or set the alias again"
            )
        if self.versions and selector not in ("", LATEST):
            raise NotFound(f"the model {self.name!r} has no alias {selector!r}")
        return self.version(next(reversed(self.versions), 0))

    def version(self, number: int) -> Stored:
        if number in self.versions:
            return self.versions[number]
        if not self.versions:
            raise NotFound(f"there is no model named {self.name!r}")
        newest = max(self.versions)
        raise NotFound(f"the model {self.name!r} has no version {number}; its newest is {newest}")

    def aliases_of(self, version: int) -> tuple[str, ...]:
        return tuple(sorted(alias for alias, named in self.aliases.items() if named == version))
