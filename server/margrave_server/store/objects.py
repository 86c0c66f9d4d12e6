"""What the store needs of a folder or a bucket."""

from typing import NamedTuple, Protocol

from margrave.errors import StoreFull


class Listed(NamedTuple):
    """One object of a listing.

    Attributes:
        modified: In seconds since 1970.
        tag: Changes if the object is replaced.
    """

    name: str
    modified: float
    tag: str


class Objects(Protocol):
    """Immutable objects under keys such as "a/b". Every method blocks.

    A failure is StoreFull, StoreMisconfigured if an operator must act, or else Unavailable. Its
    message gives the cause, but no path or host, which are not the caller's to see.
    """

    def prepare_to_write(self) -> None:
        """Refuse a store that could lose a change. It is cheap once it has passed."""

    def create(self, key: str, data: bytes) -> str | None:
        """Store a small object, durably and at once. Gives its tag, or None if the key is taken."""

    def write(self, key: str, data: bytes | memoryview) -> None:
        """Store `data` durably under a key that nobody else knows. A failure can leave a part."""

    def read(self, key: str) -> bytes | None: ...

    def delete(self, key: str) -> None: ...

    def listing(self, folder: str, after: str = "") -> list[Listed]:
        """The objects directly in `folder` whose names sort after `after`."""

    def folders(self) -> list[str]: ...


def no_room() -> StoreFull:
    return StoreFull("the store has no room; delete old versions or add space")
