"""The child server's life, seen from a script that has no `__main__` guard."""

import asyncio
import os
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

import margrave as mg
from margrave.embedded import EmbeddedServer
from margrave.embedded_client import client_of

SCRIPT = """
import os, sys, time
import margrave as mg

before = dict(os.environ)
client = mg.local("store")
assert os.environ == before
try:
    print(client.address, flush=True)
    time.sleep(60)
except KeyboardInterrupt:
    assert client.models() == []

if os.fork() == 0:
    for each in (client, mg.connect(client.address)):
        try:
            each.models()
        except mg.Unavailable as error:
            print(error, flush=True)
    client.close()
    sys.exit()
os.wait()
assert client.models() == []

if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print("forked", flush=True)
time.sleep(60)
"""


def has_ended(process):
    for _ in range(1000):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.02)
    return False


def test_the_server_outlives_ctrl_c_and_forks_but_not_its_parent(tmp_path):
    (tmp_path / "script").mkdir()
    (tmp_path / "script" / "main.py").write_text(SCRIPT)
    (tmp_path / "numpy.py").write_text("raise ImportError('a file of the user')")
    (long := tmp_path / ("long" * 30)).mkdir()
    with subprocess.Popen(
        [sys.executable, "script/main.py"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(long)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as script:
        try:
            folder = Path(script.stdout.readline().strip().removeprefix("unix:")).parent
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            (server,) = psutil.Process(script.pid).children()
            os.killpg(script.pid, signal.SIGINT)
            assert "'spawn'" in script.stdout.readline()
            assert "'spawn'" in script.stdout.readline()
            assert script.stdout.readline() == "forked\n"
        finally:
            script.kill()
        # The second fork is still alive here.
        assert has_ended(server)
        assert not folder.exists()


def test_a_temporary_store_goes_with_its_server_whose_worker_has_the_callers_priority():
    server = EmbeddedServer(None, True)
    folder = Path(server.address.removeprefix("unix:")).parent
    with client_of(server, None) as client:
        client.fit("m", [[0], [1]], [0, 1], mg.Parzen(sigma=1.0))
        assert any(folder.rglob("*.margrave"))
        (worker,) = psutil.Process(server.process.pid).children()
        assert worker.nice() == psutil.Process().nice()
        # This is all that the server sees of a parent that is killed.
        server.process.stdin.close()
        server.process.wait(30)
        assert not folder.exists()


def test_asyncio_starts_a_server_and_tells_of_its_death(tmp_path):
    async def main():
        others = psutil.Process().children()
        async with mg.aio.local(tmp_path, max_rows=3) as client:
            with pytest.raises(mg.LimitExceeded, match="limit of 3"):
                await client.fit("m", [[0], [1], [4], [5]], [0, 0, 1, 1])
            (server,) = set(psutil.Process().children()) - set(others)
            server.kill()
            with pytest.raises(mg.Unavailable, match="embedded server has ended"):
                await client.models()
        assert not Path(client.address.removeprefix("unix:")).parent.exists()

    asyncio.run(main())


def test_a_failed_start_shows_the_servers_message(tmp_path):
    with pytest.raises(mg.Unavailable, match=r"did not start: .*--workers.*greater than 0"):
        mg.local(tmp_path, workers=0)


def test_a_temporary_folder_with_the_special_characters_of_a_uri(monkeypatch, tmp_path):
    with tempfile.TemporaryDirectory(prefix="a#b%2F?", dir="/tmp") as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        with mg.local(tmp_path) as client:
            assert client.address.startswith(f"unix:{folder}/")
            assert client.models() == []
