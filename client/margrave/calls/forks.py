"""gRPC's threads and locks do not survive a fork, and a child that relied on them could hang."""

import os

from margrave.errors import Unavailable

_first_user: int | None = None


def claim_grpc() -> None:
    """Note that this process uses gRPC, unless it is a fork of one that already did."""
    global _first_user
    _first_user = _first_user or os.getpid()
    if is_unsafe_fork():
        raise Unavailable(
            "this process was forked from one that had already called a server, and gRPC does not "
            "survive a fork; start it with multiprocessing's 'spawn' or 'forkserver' method, or "
            "fork before the first call"
        )


def is_unsafe_fork() -> bool:
    return _first_user is not None and _first_user != os.getpid()
