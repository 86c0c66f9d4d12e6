"""Several serving processes on one port, under a leader that restarts them and speaks for them."""

import gc
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, Metric

from margrave.errors import InvalidInput, MargraveError, Unavailable
from margrave_server.app.logs import Addresses, reload_files, start_logging
from margrave_server.app.probes import ThisProcess, serve_probes
from margrave_server.app.server import run
from margrave_server.rpc.listener import cannot_listen, join_address
from margrave_server.service.access import Tokens
from margrave_server.settings import ServerSettings
from margrave_server.workers.channel import Channel, start_process
from margrave_server.workers.ledger import Ledger

R = TypeVar("R")

_log = logging.getLogger("margrave_server.app.processes")

# A process that dies as it starts must not take a whole core by being restarted.
_RESTART_SECONDS = 1.0
# These gauges describe the whole server in every process. The others are added up.
_COMBINED = {
    "margrave_ready": max,
    "margrave_store_reachable": min,
    "margrave_jobs_waiting_limit": min,
    "margrave_work_limit_bytes": min,
    "margrave_certificate_expiry_timestamp_seconds": min,
    "process_start_time_seconds": min,
}


def run_processes(settings: ServerSettings) -> None:
    if sys.platform != "linux":
        raise InvalidInput("--processes needs Linux, which spreads one port's connections evenly")
    # The start switched collection off, and each probe leaves cycles behind.
    gc.enable()
    start_logging(settings.log_level)
    tokens = Tokens(settings.token_sources)
    with ExitStack() as stack:
        ports = {
            name: stack.enter_context(_reserve(settings.host, port, flag)).getsockname()[1]
            for name, flag in (("port", "--port"), ("http_port", "--http-port"))
            if (port := getattr(settings, name)) is not None
        }
        leader = _Leader(settings.model_copy(update=ports))

        def pass_on_reloads() -> None:
            while signal.sigwait([signal.SIGHUP]):
                reload_files([tokens.reload])
                leader.signal(signal.SIGHUP)

        threading.Thread(target=pass_on_reloads, daemon=True).start()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: leader.stop())
        leader.run(stack.enter_context(serve_probes(settings, tokens, leader)))


def _reserve(host: str, port: int, flag: str) -> socket.socket:
    """A socket that takes no calls, and keeps the port from all but this server's processes."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        # Listening without SO_REUSEPORT fails if any other server has the port, shared or not.
        with socket.create_server(address, family=family) as trial:
            address = trial.getsockname()
        holder = socket.socket(family)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind(address)
        # Without this option it fails such a trial, even while none of the processes listens.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    except OSError:
        raise cannot_listen(join_address(host, port), flag) from None
    return holder


class _Member:
    """The leader's handle on one serving process."""

    def __init__(self, settings: ServerSettings, place: int, ledger_file: int) -> None:
        self.process, self._channel = start_process("margrave_server.app.processes", ledger_file)
        self._channel.send((settings, place, ledger_file))
        self._asking = threading.Lock()
        self.has_started = False
        self.metrics: list[Metric] = []

    def wait_for_start(self) -> Addresses | MargraveError:
        try:
            news: Addresses | MargraveError = self._channel.receive()
        except EOFError:
            return Unavailable("a serving process ended as it started")
        self.has_started = isinstance(news, dict)
        return news

    def ask(self, question: Callable[[ThisProcess], R], otherwise: R) -> R:
        """`otherwise` stands for the answer of a process that is starting or has died."""
        with self._asking, suppress(EOFError, OSError):
            if self.has_started:
                self._channel.send(question)
                answer: R = self._channel.receive()
                return answer
        return otherwise

    def wait_for_end(self) -> int:
        status = self.process.wait()
        with self._asking:
            self._channel.close()
        return status


class _Leader:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._ledger_file = os.memfd_create("margrave-ledger")
        os.ftruncate(self._ledger_file, Ledger.size(settings.processes))
        self._members: dict[int, _Member] = {}
        self._stopping = threading.Event()
        self._counting = threading.Lock()
        # The counts of dead processes, without which the totals would fall.
        self._past: list[Metric] = []
        self._restarts = 0

    def run(self, announce: Callable[[Addresses], None]) -> None:
        places = range(self._settings.processes)
        try:
            # The first starts alone, so that the loops are compiled once.
            for group in (places[:1], places[1:]):
                for member in [self._start(place) for place in group]:
                    news = member.wait_for_start()
                    if self._stopping.is_set():
                        return
                    if isinstance(news, MargraveError):
                        raise news
            assert isinstance(news, dict)
            announce(news)
            keepers = [threading.Thread(target=self._keep, args=(place,)) for place in places]
            for keeper in keepers:
                keeper.start()
            for keeper in keepers:
                keeper.join()
        finally:
            self.stop()
            for member in self._members.values():
                member.process.wait()

    def stop(self) -> None:
        self._stopping.set()
        self.signal(signal.SIGTERM)

    def signal(self, number: int) -> None:
        for member in list(self._members.values()):
            member.process.send_signal(number)

    def is_live(self) -> bool:
        return all(member.ask(ThisProcess.is_live, True) for member in list(self._members.values()))

    def is_ready(self) -> bool:
        return any(each.ask(ThisProcess.is_ready, False) for each in list(self._members.values()))

    def collect(self) -> list[Metric]:
        with self._counting:
            families = list(self._past)
            for member in list(self._members.values()):
                member.metrics = member.ask(ThisProcess.collect, member.metrics)
                families += member.metrics
        name, description = "margrave_process_restarts", "Serving processes that were replaced."
        return [*_merge(families), CounterMetricFamily(name, description, self._restarts)]

    def _start(self, place: int) -> _Member:
        self._members[place] = member = _Member(self._settings, place, self._ledger_file)
        if self._stopping.is_set():
            member.process.terminate()
        return member

    def _keep(self, place: int) -> None:
        while True:
            member = self._members[place]
            status = member.wait_for_end()
            Ledger(self._settings.processes, place, self._ledger_file).release()
            with self._counting:
                counts = [family for family in member.metrics if family.type != "gauge"]
                self._past, member.metrics = _merge(self._past + counts), []
            if self._stopping.wait(_RESTART_SECONDS):
                return
            _log.error("a serving process ended", extra={"fields": {"status": status}})
            self._restarts += 1
            try:
                if isinstance(news := self._start(place).wait_for_start(), MargraveError):
                    raise news
            except (MargraveError, OSError) as error:
                _log.error("a restart failed", extra={"fields": {"detail": str(error)}})


def _merge(families: Iterable[Metric]) -> list[Metric]:
    merged: dict[str, Metric] = {}
    places: dict[tuple[object, ...], int] = {}
    for family in families:
        name = family.name
        samples = merged.setdefault(name, Metric(name, family.documentation, family.type)).samples
        for sample in family.samples:
            place = places.setdefault((sample.name, *sample.labels.items()), len(samples))
            if place == len(samples):
                samples.append(sample)
            else:
                values = samples[place].value, sample.value
                total = _COMBINED[name](values) if name in _COMBINED else sum(values)
                samples[place] = sample._replace(value=total)
    return list(merged.values())


def _serve_as_member(channel: Channel) -> None:
    @contextmanager
    def report_to_leader(process: ThisProcess) -> Iterator[Callable[[Addresses], None]]:
        def answer() -> None:
            with suppress(EOFError, OSError):
                while True:
                    channel.send(channel.receive()(process))
            # The leader has been killed.
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=answer, daemon=True).start()
        yield channel.send

    settings, place, ledger_file = channel.receive()
    try:
        run(settings, Ledger(settings.processes, place, ledger_file), report_to_leader)
    except MargraveError as error:
        channel.send(error)
    os._exit(0)


if __name__ == "__main__":
    _serve_as_member(Channel(socket.socket(fileno=int(sys.argv[1]))))
