"""Uploads of rows and of model files, within the limits on size, time, queue and memory."""

import asyncio
import io
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from scipy.sparse import csr_array

from margrave.errors import InvalidInput, LimitExceeded, Malformed
from margrave_server.features.reshape import concatenate
from margrave_server.features.table import LabelledTable, Table
from margrave_server.service.access import Role
from margrave_server.service.calls import Call
from margrave_server.service.offload import compute, decode

# What Python takes to hold an array or a text, however short, so that tiny chunks count too.
_ARRAY_BYTES = 256
_TEXT_BYTES = 64
# Chunks are joined as they come, so that the next ones reuse their memory. An array of this size
# gets huge pages, and goes back to the system when it is freed.
_JOIN_BYTES = 33 * 2**20
# In multiply-adds, as `compute` counts: joining copies about a megabyte in a millisecond.
_JOIN_COST_PER_BYTE = 40
# The peak of the server and its worker together during a fit, which was 4 to 6 times the upload.
_COPIES_OF_UPLOAD = 6
# Jobs leave the rest of the memory to predictions.
_SHARE_FOR_JOBS = 0.9


class Upload:
    """Either rows or a file. Its memory, and that of the job to come, is held as it grows."""

    def __init__(self, call: Call) -> None:
        self._limits = call.backend.limits
        self._memory = call.held.enter_context(call.backend.memory.reserve(_SHARE_FOR_JOBS))
        self._file = io.BytesIO()
        self._chunks: list[LabelledTable] = []
        self._rows = self._size = self._joined = self._loose_bytes = 0

    def add_bytes(self, piece: bytes) -> None:
        self._grow(len(piece))
        self._file.write(piece)

    def file(self) -> bytes:
        return self._file.getvalue()

    async def add_rows(
        self, size: int, read: Callable[[int], LabelledTable], *, packed: bool
    ) -> None:
        """`read` takes the number of its first row. The bytes are `packed` if it only copies."""
        self._grow(size)
        chunks = self._chunks
        chunk = await decode(0 if packed else size, read, self._rows)
        if chunks and _is_sparse(chunk) != _is_sparse(chunks[0]):
            raise Malformed("some chunks are sparse and others are not")
        self._rows += chunk.table.shape[0]
        self._limits.check("rows", self._rows)
        self._grow(max(_memory(chunk.table) + _TEXT_BYTES * len(chunk.labels.values) - size, 0))
        chunks.append(chunk)
        self._loose_bytes += size
        if self._loose_bytes > _JOIN_BYTES:
            chunks[self._joined :] = [await _join(chunks[self._joined :], self._loose_bytes)]
            self._joined, self._loose_bytes = len(chunks), 0

    async def table(self) -> LabelledTable:
        if not self._rows:
            raise InvalidInput("the upload has no rows")
        chunks, self._chunks = self._chunks, []
        return chunks[0] if len(chunks) == 1 else await _join(chunks, self._size)

    def _grow(self, size: int) -> None:
        self._size += size
        self._limits.check("bytes", self._size)
        self._memory.grow(_COPIES_OF_UPLOAD * size)


@asynccontextmanager
async def receiving(call: Call) -> AsyncIterator[Upload]:
    """Hold a place in the queue until the call ends. A stop or the time limit cuts the block."""
    call.require(Role.MANAGE)
    backend, seconds = call.backend, call.backend.limits.job_seconds
    call.held.enter_context(backend.pool.admit())
    try:
        async with asyncio.timeout(seconds), backend.lifecycle.until_stopping():
            yield Upload(call)
    except TimeoutError:
        raise LimitExceeded(
            f"the upload took the server's limit of {seconds:g} seconds (--max-job-seconds)"
        ) from None


async def _join(chunks: list[LabelledTable], size: int) -> LabelledTable:
    return await compute(_JOIN_COST_PER_BYTE * size, concatenate, chunks)


def _is_sparse(chunk: LabelledTable) -> bool:
    return isinstance(chunk.table.cells, csr_array)


def _memory(table: Table) -> int:
    """The bytes that the table takes once its cells are float64, as they will be for the job."""
    rows, columns = table.shape
    cells = table.cells.nnz + rows if isinstance(table.cells, csr_array) else rows * columns
    arrays = 3 + (columns if isinstance(table.cells, tuple) else 1)
    return 8 * cells + _ARRAY_BYTES * arrays + _TEXT_BYTES * len(table.names or ())
