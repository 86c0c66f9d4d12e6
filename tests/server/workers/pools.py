"""A pool of one worker for a test to run jobs in."""

import asyncio
from functools import partial, wraps

from margrave_server.workers.ledger import Ledger
from margrave_server.workers.messages import Setup
from margrave_server.workers.pool import Pool


def with_pool(job_seconds=60, cluster=None, memory_bytes=2**40):
    def decorate(test):
        async def run():
            setup = Setup(dict, False, cluster, memory_bytes, niceness=10)
            limits = {"job_seconds": job_seconds, "memory_bytes": memory_bytes}
            pool = Pool(setup, Ledger(), size=1, queue=1, **limits)
            try:
                await test(pool)
            finally:
                pool.stop()

        @wraps(test, assigned=("__name__",))
        def blocking():
            asyncio.run(run())

        del blocking.__wrapped__
        return blocking

    return decorate


async def last(pool, job, *arguments):
    return [event async for event in pool.run(partial(job, *arguments))][-1]
