"""The inside of a worker process: it runs one job at a time, and ends with its server."""

import gc
import os
import queue
import signal
import socket
import sys
import threading
import warnings
from contextlib import closing, suppress

from margrave.errors import LimitExceeded, MargraveError
from margrave_server.learn.compiled import compile_all
from margrave_server.learn.work import supervised
from margrave_server.workers.channel import Channel
from margrave_server.workers.faults import WorkerFault, describe_fault
from margrave_server.workers.messages import Cancel, Finished, Job, Setup
from margrave_server.workers.supervisor import JobSupervisor

_Inbox = queue.SimpleQueue[tuple[Job, threading.Event]]
# How long a thread that returns from a compiled loop can wait for the interpreter.
_SWITCH_SECONDS = 0.0005


def main(descriptor: int) -> None:
    # A terminal's signals reach the whole group, and the server decides when its workers end.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    channel = Channel(socket.socket(fileno=descriptor))
    sys.setswitchinterval(_SWITCH_SECONDS)
    # The server's log is JSON, and each job checks its own results for overflow.
    warnings.simplefilter("ignore")
    # Imports make many objects and no garbage.
    gc.disable()
    setup: Setup = channel.receive()
    setup.preload()
    gc.freeze()
    gc.enable()
    # Unpickling a job imports modules too, and two threads can see each other's half made.
    inbox = _Inbox()
    threading.Thread(target=_listen, args=(channel, inbox), daemon=True).start()
    if setup.warm:
        threading.Thread(target=lambda: compile_all(serving_only=False), daemon=True).start()
    while True:
        channel.send(_run(channel, setup, inbox))
        if setup.cluster:
            # Dask's client and futures form cycles, which hold the job's arrays.
            gc.collect()


def _listen(channel: Channel, inbox: _Inbox) -> None:
    cancelled = threading.Event()
    try:
        while True:
            message = channel.receive()
            if isinstance(message, Cancel):
                cancelled.set()
            else:
                cancelled = threading.Event()
                inbox.put((message, cancelled))
            # An idle worker should not hold on to the last job's table.
            del message
    except EOFError:
        pass
    except BaseException as error:
        print(describe_fault(error), file=sys.stderr)
    os._exit(0)


def _run(channel: Channel, setup: Setup, inbox: _Inbox) -> Finished:
    job, cancelled = inbox.get()
    try:
        if setup.cluster:
            from margrave_server.workers.dask_supervisor import DaskSupervisor

            supervisor: JobSupervisor = DaskSupervisor(cancelled, channel.send, setup.cluster)
        else:
            supervisor = JobSupervisor(cancelled, channel.send)
        supervisor.memory_bytes = setup.memory_bytes
        with closing(supervisor), supervised(supervisor):
            results = job()
            # The job alone now holds its arguments, and can free them early.
            del job
            for result in results:
                channel.send(result)
    except MargraveError as error:
        return Finished(error)
    except MemoryError:
        return Finished(LimitExceeded("the job needs more memory than the server has"))
    except Exception as error:
        return Finished(WorkerFault(describe_fault(error)))
    return Finished()


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        main(int(sys.argv[1]))
