import asyncio

from margrave.results.progress import Progress
from margrave_server.rpc import jobs


class Listener(asyncio.Queue):
    write = asyncio.Queue.put


def test_a_silent_job_repeats_its_progress_and_the_result_comes_last(monkeypatch):
    monkeypatch.setattr(jobs, "_HEARTBEAT_SECONDS", 0.01)
    call, news = Listener(), Progress("fitting", warnings=("slow",))

    async def job():
        await call.tell(news)
        assert [await call.get() for _ in range(3)] == [news, *[Progress("fitting")] * 2]
        return "result"

    async def run():
        async with asyncio.timeout(30):
            await jobs.send_events(call, job(), lambda event: event)
        await asyncio.sleep(0.1)
        assert [call.get_nowait() for _ in range(call.qsize())][-1] == "result"

    asyncio.run(run())


def test_every_stage_is_sent_at_once():
    call = Listener()

    async def job():
        for progress in (Progress("preparing"), Progress("fitting"), Progress("solving", 0.5)):
            await call.tell(progress)
            assert call.get_nowait() == progress

    asyncio.run(jobs.send_events(call, job(), lambda event: event))
