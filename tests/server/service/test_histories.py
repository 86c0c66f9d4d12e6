import asyncio
import threading

from margrave_server.service.histories import Histories
from margrave_server.store.history import History
from margrave_server.store.versions import Store


class StuckStore(Store):
    stuck = None

    def refresh(self, known):
        if self.stuck and known.name == "slow":
            self.stuck.wait()
        return super().refresh(known)


def test_a_hung_read_of_one_name_keeps_no_other_stale(tmp_path):
    store = StuckStore(str(tmp_path))

    async def run():
        histories = Histories(store, refresh_seconds=0.01)
        for name in ("slow", "quick"):
            store.add(History(name), b"", kind="parzen")
            await histories.for_serving(name, 0)
        store.stuck = threading.Event()
        try:
            async with asyncio.timeout(30):
                for revision in (2, 3):
                    store.add(History("quick"), b"", kind="parzen")
                    while histories.polled("quick").revision < revision:
                        await asyncio.sleep(0.01)
        finally:
            store.stuck.set()
        return histories.known("quick").select("").version

    assert asyncio.run(run()) == 3
