"""A job's link to its caller: progress goes out, and a cancel comes in."""

import threading
import time
from collections.abc import Callable

from margrave.errors import Notice
from margrave.results.progress import Progress
from margrave.wording import counted
from margrave_server.learn.work import Cancellable

# Often enough for a progress bar to move smoothly.
_SECONDS_BETWEEN_REPORTS = 0.1
# An estimate of the time left from a shorter run would be mostly noise.
_SECONDS_TO_SET_PACE = 1.0
# With less than this left, starting again with a faster setting is not worth a user's while.
_SLOW_SECONDS = 60.0
# Only the result says that a job is over.
_LARGEST_FRACTION = 0.99


class JobSupervisor(Cancellable):
    """For a whole job, with its parts on this machine's threads."""

    def __init__(self, cancelled: threading.Event, send: Callable[[Progress], None]) -> None:
        super().__init__(cancelled.is_set)
        self._send = send
        self._reporting = threading.Lock()
        self._stage, self._fraction, self._sent_at = "", 0.0, 0.0
        # When the job first moved, and how far. What came before, such as compiling, sets no pace.
        self._start: tuple[float, float] | None = None
        self._advice: Notice | None = None
        self._has_advised = False

    def advise_if_slow(self, advice: Notice) -> None:
        self._advice = advice

    def report(self, progress: Progress) -> None:
        with self._reporting:
            stage, now = progress.stage, time.monotonic()
            self._fraction = min(max(progress.fraction or 0.0, self._fraction), _LARGEST_FRACTION)
            if self._fraction and not self._start:
                self._start = now, self._fraction
            if stage != self._stage or now - self._sent_at > _SECONDS_BETWEEN_REPORTS:
                self._stage, self._sent_at, left = stage, now, self._seconds_left(now)
                self._send(Progress(stage, self._fraction or None, left, self._warnings(left)))

    def close(self) -> None:
        """The job is over."""

    def _seconds_left(self, now: float) -> float | None:
        """At the mean pace so far."""
        started, first = self._start or (now, 0.0)
        if now - started < _SECONDS_TO_SET_PACE or self._fraction == first:
            return None
        return (now - started) * (1 - self._fraction) / (self._fraction - first)

    def _warnings(self, seconds_left: float | None) -> tuple[Notice, ...]:
        advice = self._advice
        if not advice or self._has_advised or (seconds_left or 0) <= _SLOW_SECONDS:
            return ()
        self._has_advised = True
        minutes = counted(round((seconds_left or 0) / 60), "more minute")
        message = f"this will take about {minutes}; {advice.message}"
        return (Notice(message, code=advice.code, setting=advice.setting),)
