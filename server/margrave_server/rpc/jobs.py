"""A call that uploads rows and waits for a job, whose progress it sends meanwhile."""

import asyncio
import time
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

_TICK_SECONDS, _HEARTBEAT_SECONDS = 0.05, 2.0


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
    """The job's progress and steps, and then its result.

    Progress is repeated, so that no call looks dead. A stage that has no fraction yet waits for a
    tick, so a small job sends only its result.
    """
    # gRPC allows one write at a time.
    writing = asyncio.Lock()
    latest = told = Progress("starting")
    told_at = time.monotonic()

    async def write(reply: Message) -> None:
        nonlocal told, told_at
        told, told_at = latest, time.monotonic()
        async with writing:
            await call.write(reply)

    async def tell(event: object) -> None:
        nonlocal latest
        if not isinstance(event, Progress):
            await write(await offload(encode, event))
            return
        latest = replace(event, warnings=())
        if event.fraction or event.warnings:
            await write(encode(event))

    async def keep_repeating() -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if latest != told or time.monotonic() - told_at > _HEARTBEAT_SECONDS:
                await write(encode(latest))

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
