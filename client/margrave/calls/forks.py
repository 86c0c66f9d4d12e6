"""gRPC's threads and locks do not survive a fork, and a child that relied on them could hang."""

import os

from margrave.errors import Unavailable

_is_used = _is_unsafe = False


def claim_grpc() -> None:
    """Note that this process uses gRPC, unless it is a fork of one that already did."""
    global _is_used
    _is_used = True
    if _is_unsafe:
        raise Unavailable(
            "this process was forked from one that had already called a server, and gRPC does not "
            "survive a fork; start it with multiprocessing's 'spawn' or 'forkserver' method, or "
            "fork before the first call"
        )


def is_unsafe_fork() -> bool:
    return _is_unsafe


def _note_fork() -> None:
    global _is_unsafe
    _is_unsafe = _is_used


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
