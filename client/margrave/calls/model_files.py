"""Exporting and importing model files."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from margrave.calls.connection import Connection
from margrave.errors import InvalidInput
from margrave.inputs.tables import PIECE_BYTES
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.records import build

FilePath: TypeAlias = str | os.PathLike[str]


async def download(
    connection: Connection, reference: str, timeout: float | None
) -> tuple[int, bytes]:
    """The version, and its file."""
    request = build(pb.ExportModelRequest, model=reference)
    replies = await connection.exchange("ExportModel", lambda: [request], timeout)
    return replies[0].version, b"".join(reply.data for reply in replies)


async def send(
    connection: Connection, name: str, file: bytes, timeout: float | None
) -> pb.ImportModelResponse:
    header = build(pb.ImportModelRequest, name=name, request_id=uuid.uuid4().hex)

    def requests() -> Iterator[pb.ImportModelRequest]:
        yield header
        for start in range(0, len(file), PIECE_BYTES):
            yield pb.ImportModelRequest(data=file[start : start + PIECE_BYTES])
        yield pb.ImportModelRequest(end=True)

    replies: list[pb.ImportModelResponse]
    replies = await connection.exchange("ImportModel", requests, timeout)
    return replies[0]


def read(path: FilePath | bytes) -> bytes:
    if isinstance(path, bytes):
        return path
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InvalidInput(f"cannot read {os.fspath(path)!r}: {error.strerror}") from None


def write(path: FilePath, file: bytes) -> None:
    """All or nothing, and for the owner's eyes only, since a model holds training rows."""
    target = Path(path).resolve()
    try:
        if target.exists() and not target.is_file():
            # A pipe or a device must be written to, not replaced.
            Path(path).write_bytes(file)
            return
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".margrave-") as folder:
            draft = Path(folder, "model")
            draft.touch(0o600)
            with draft.open("wb") as output:
                output.write(file)
                output.flush()
                os.fsync(output.fileno())
            draft.replace(target)
    except OSError as error:
        raise InvalidInput(f"cannot write {os.fspath(path)!r}: {error.strerror}") from None
