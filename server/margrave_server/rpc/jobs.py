"""A call that uploads rows and waits for a job, whose progress it sends meanwhile."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from google.protobuf.message import Message

from margrave.errors import Malformed
from margrave.results.progress import Progress
from margrave_server.features.table import LabelledTable
from margrave_server.rpc.call import Rpc
from margrave_server.rpc.uploads import read_rows
from margrave_server.service.offload import decode, offload
from margrave_server.service.uploads import receiving

# A header is read first, so that a bad one is refused before the rows come. It gives one of these.
Plan = Callable[[LabelledTable], Awaitable[object]]
Encode = Callable[[Any], Message]

# Well below the time after which a proxy or a person takes a silent call for dead.
_HEARTBEAT_SECONDS = 2.0


async def answer_job(
    call: Rpc[Any], read_plan: Callable[[Rpc[Any], Any], Plan], encode: Encode
) -> None:
    async with receiving(call) as upload:
        first = await call.request()
        if not first.HasField("header"):
            raise Malformed("the upload's first message has no header")
        plan = await decode(first.header.ByteSize(), read_plan, call, first.header)
        job = plan(await read_rows(call, first, upload))
    await send_events(call, job, encode)


async def send_events(call: Rpc[Any], job: Awaitable[object], encode: Encode) -> None:
    """The job's news and then its result. Progress is repeated, so that no call looks dead."""
    # gRPC allows one write at a time.
    latest, writing = Progress("starting"), asyncio.Lock()

    async def tell(event: object) -> None:
        nonlocal latest
        if isinstance(event, Progress):
            latest, reply = replace(event, warnings=()), encode(event)
        else:
            reply = await offload(encode, event)
        async with writing:
            await call.write(reply)

    async def keep_repeating() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await tell(latest)

    call.tell, heartbeat = tell, asyncio.create_task(keep_repeating())
    try:
        result = await offload(encode, await job)
    finally:
        try:
            # A write that was cut short would fail the status that follows it.
            await writing.acquire()
        finally:
            heartbeat.cancel()
            del call.tell
    await call.write(result)
