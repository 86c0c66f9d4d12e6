"""Steady calls in the background, for tests of what happens meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic, sleep


@contextmanager
def under_load(call, threads=2):
    """Yields the list of answers so far. Any call's error is raised at the end."""
    answers, stop = [], threading.Event()

    def keep_calling():
        while not stop.wait(0.002):
            answers.append(call())

    with ThreadPoolExecutor(threads) as pool:
        callers = [pool.submit(keep_calling) for _ in range(threads)]
        try:
            yield answers
        finally:
            stop.set()
            for caller in callers:
                caller.result()


def eventually(condition, seconds=60):
    """Wait for a condition, and return its value."""
    deadline = monotonic() + seconds
    while not (value := condition()):
        assert monotonic() < deadline, "the condition never held"
        sleep(0.02)
    return value
