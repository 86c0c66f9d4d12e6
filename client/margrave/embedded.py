"""The server as a child process. This module is quick to import, so the child starts early."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from margrave.defaults import default_store
from margrave.errors import Unavailable
from margrave.extras import require

# A socket's whole path must fit in 104 bytes on macOS, and 108 on Linux.
_LONGEST_TEMPORARY_FOLDER = 70
# A server normally ends within a second. After this long it is killed.
_STOP_SECONDS = 10
# The name, beside the socket, of a store that ends with its server.
TEMPORARY_STORE = "temporary-store"

_running: "weakref.WeakSet[EmbeddedServer]" = weakref.WeakSet()


class EmbeddedServer:
    """Begins to start when it is made. `settings` are server flags: `max_rows=10`.

    The child exits when its standard input closes, which happens however this process ends. With
    `temporary`, it has a store of its own in place of `store`, and removes that as it exits.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        temporary: bool = False,
        /,
        **settings: object,
    ) -> None:
        require("server", "numba", "cvxopt", "obstore", "grpc_health")
        too_long = len(os.fsencode(tempfile.gettempdir())) > _LONGEST_TEMPORARY_FOLDER
        folder = tempfile.mkdtemp(prefix="margrave-", dir="/tmp" if too_long else None)
        socket = Path(folder, "socket")
        store = Path(folder, TEMPORARY_STORE) if temporary else store
        settings |= {"socket": socket, "store": os.fspath(store or default_store())}
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        self.address = f"unix:{socket}"
        self.is_ready = False
        self._waiting = threading.Lock()
        self.process = subprocess.Popen(
            # -P keeps the caller's own files from hiding the modules that the server imports.
            [sys.executable, "-P", "-m", "margrave_server", "--embedded", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            # A terminal sends Ctrl-C to its whole process group.
            process_group=0,
        )
        self.stop = weakref.finalize(self, _stop, self.process, folder)
        _running.add(self)

    def wait_until_ready(self) -> None:
        with self._waiting:
            if not self.is_ready:
                self._read_until_ready()
                self.is_ready = True

    def _read_until_ready(self) -> None:
        output = cast(IO[str], self.process.stdout)
        said: list[str] = []
        try:
            for line in output:
                if line.startswith("{") and "address" in json.loads(line):
                    sys.stderr.writelines(said)
                    threading.Thread(target=_relay, args=(output,), daemon=True).start()
                    return
                said.append(line)
            cause = "".join(said).strip() or f"it ended with status {self.process.wait()}"
            raise Unavailable(f"the embedded server did not start: {cause}")
        except BaseException:
            self.process.kill()
            self.stop()
            raise


def _relay(output: IO[str]) -> None:
    """Show the faults that the server logs."""
    with output:
        for line in output:
            with suppress(OSError, ValueError):
                sys.stderr.write(line)


def _stop(process: "subprocess.Popen[str]", folder: str) -> None:
    cast(IO[str], process.stdin).close()
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    shutil.rmtree(folder, ignore_errors=True)


def _disown() -> None:
    """A forked child must neither stop its parent's servers nor keep them alive."""
    for server in _running:
        server.stop.detach()
        cast(IO[str], server.process.stdin).close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
