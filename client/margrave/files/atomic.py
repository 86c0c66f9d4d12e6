"""Replaces a file in one step, so that a failed run leaves nothing half-written."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from margrave.errors import InvalidInput


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft of the same name to write, which takes the file's place if all goes well."""
    if path.exists() and not path.is_file():
        # A pipe or a device must be written to, not replaced.
        yield path
        return
    target = path.resolve()
    try:
        drafts = tempfile.TemporaryDirectory(dir=target.parent, prefix=".margrave-")
    except OSError as error:
        raise InvalidInput(f"cannot write {os.fspath(path)!r}: {error.strerror}") from None
    with drafts as folder:
        draft = Path(folder, path.name)
        yield draft
        with draft.open("ab") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
