"""Uploads: a header, chunks of labelled rows, and an end marker."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Any, TypeVar

from margrave.errors import Malformed
from margrave.v1.table_pb2 import Chunk
from margrave_server.features.table import LabelledTable
from margrave_server.rpc.call import Rpc
from margrave_server.rpc.tables import read_chunk
from margrave_server.service.uploads import Upload

M = TypeVar("M", bound=Any)


async def until_end(call: Rpc[M], message: M) -> AsyncIterator[M]:
    """`message` and those after it. A stream that was cut off can look like one that ended."""
    yield message
    while not message.end:
        following = await call.read()
        if following is None:
            await call.refuse_early_end("the upload stopped before a message with 'end': true")
        yield (message := following)


async def read_rows(call: Rpc[M], first: M, upload: Upload) -> LabelledTable:
    async for message in until_end(call, first):
        if message is not first and message.HasField("header"):
            raise Malformed("the upload has a second header; only its first message has one")
        if message.HasField("chunk"):
            read = partial(read_chunk, message.chunk, call.backend.limits)
            await upload.add_rows(call.size, read, packed=_is_packed(message.chunk))
    return await upload.table()


def _is_packed(chunk: Chunk) -> bool:
    """Whether reading it is one copy of its bytes."""
    table, has_weights = chunk.table, chunk.weights or chunk.HasField("text_weights")
    is_listed = table.dense.values or table.names or has_weights
    return table.HasField("dense") and chunk.labels.HasField("codes") and not is_listed
