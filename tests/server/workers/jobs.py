"""Jobs for the pool's tests to run."""

import os
import time
import uuid

from margrave.errors import NotSeparable
from margrave_server.learn.work import checkpoint


class Stamped:
    """Every copy that is unpickled gets a stamp of its own."""

    def __init__(self):
        self.stamp = uuid.uuid4()

    def __reduce__(self):
        return Stamped, ()


def read_stamp(shared, _):
    time.sleep(0.02)
    return os.getpid(), shared.stamp


def echo(value):
    yield os.getpid(), value


def spin(with_checkpoints):
    yield os.getpid()
    while True:
        time.sleep(0.01)
        if with_checkpoints:
            checkpoint()


def die():
    os._exit(1)
    yield


def refuse():
    raise NotSeparable("the hulls meet", rows=[1, 2], column="x")
    yield
