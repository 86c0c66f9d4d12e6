"""Uploads: a header, chunks of labelled rows, and an end marker."""

from collections.abc import AsyncIterator
from typing import TypeVar

from scipy.sparse import csr_array

from margrave.errors import InvalidInput, Malformed
from margrave.v1 import classifier_pb2 as pb
from margrave.v1.table_pb2 import Chunk
from margrave_server.features.reshape import concatenate
from margrave_server.features.table import LabelledTable, Table
from margrave_server.rpc.call import Call
from margrave_server.rpc.expansion import HARMLESS_BYTES
from margrave_server.rpc.offload import SMALL_MESSAGE_BYTES, offload, offload_if
from margrave_server.rpc.tables import read_chunk
from margrave_server.service.limits import Limits

U = TypeVar("U", pb.FitRequest, pb.ScoreRequest, pb.SigmaSweepRequest)
M = TypeVar("M", pb.FitRequest, pb.ScoreRequest, pb.SigmaSweepRequest, pb.ImportModelRequest)

# What Python takes to hold an array or a text, however short, so that tiny chunks count too.
_ARRAY_BYTES = 256
_TEXT_BYTES = 64
# Chunks are joined as they come, so that the next ones reuse their memory. An array of this size
# gets huge pages, and goes back to the system when it is freed.
_JOIN_BYTES = 33 * 2**20


async def read_header(call: Call[U]) -> U:
    """The first message, which has the header and perhaps the rest."""
    first = await call.request()
    if not first.HasField("header"):
        raise Malformed("the upload's first message has no header")
    return first


async def until_end(call: Call[M], message: M) -> AsyncIterator[M]:
    """`message` and those after it. A stream that was cut off can look like one that ended."""
    yield message
    while not message.end:
        following = await call.read()
        if following is None:
            await call.refuse_early_end("the upload stopped before a message with 'end': true")
        yield (message := following)


async def read_rows(call: Call[U], first: U, limits: Limits) -> LabelledTable:
    chunks: list[LabelledTable] = []
    rows = size = joined = loose_bytes = 0
    async for message in until_end(call, first):
        if message is not first and message.HasField("header"):
            raise Malformed("the upload has a second header; only its first message has one")
        if not message.HasField("chunk"):
            continue
        limits.check_bytes(size + call.size)
        is_large = call.size > (
            HARMLESS_BYTES if _is_packed(message.chunk) else SMALL_MESSAGE_BYTES
        )
        chunk = await offload_if(is_large, read_chunk, message.chunk, limits, rows)
        if chunks and _is_sparse(chunk) != _is_sparse(chunks[0]):
            raise Malformed("some chunks are sparse and others are not")
        rows += chunk.table.shape[0]
        size += max(call.size, _memory(chunk.table) + _TEXT_BYTES * len(chunk.labels.values))
        limits.check("rows", rows)
        limits.check_bytes(size)
        chunks.append(chunk)
        loose_bytes += call.size
        if loose_bytes > _JOIN_BYTES:
            chunks[joined:] = [await offload(concatenate, chunks[joined:])]
            joined, loose_bytes = len(chunks), 0
    if not rows:
        raise InvalidInput("the upload has no rows")
    return chunks[0] if len(chunks) == 1 else await offload(concatenate, chunks)


def _is_packed(chunk: Chunk) -> bool:
    """Whether reading it is one copy of its bytes."""
    is_listed = chunk.table.dense.values or chunk.table.names or chunk.weights
    return chunk.table.HasField("dense") and chunk.labels.HasField("codes") and not is_listed


def _is_sparse(chunk: LabelledTable) -> bool:
    return isinstance(chunk.table.cells, csr_array)


def _memory(table: Table) -> int:
    """The bytes that the table takes once its cells are float64, as they will be for the job."""
    rows, columns = table.shape
    cells = table.cells.nnz + rows if isinstance(table.cells, csr_array) else rows * columns
    arrays = 3 + (columns if isinstance(table.cells, tuple) else 1)
    return 8 * cells + _ARRAY_BYTES * arrays + _TEXT_BYTES * len(table.names or ())
