"""Python values between the server and its own workers, over a private socket pair."""

import pickle
import socket
import struct
import threading
from typing import Any

import numpy as np

_COUNT = struct.Struct("<Q")


class Channel:
    """Arrays travel beside the pickle, uncopied and without holding the GIL. Both calls block."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._sending = threading.Lock()

    def send(self, value: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        head = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        parts = [memoryview(head), *(buffer.raw() for buffer in buffers)]
        sizes = [len(parts), *(part.nbytes for part in parts)]
        with self._sending:
            self._socket.sendall(b"".join(map(_COUNT.pack, sizes)))
            for part in parts:
                self._socket.sendall(part)

    def receive(self) -> Any:
        """Raises EOFError once the other side has gone."""
        (count,) = _COUNT.unpack(self._read(_COUNT.size))
        sizes = _COUNT.iter_unpack(self._read(count * _COUNT.size))
        head, *buffers = (self._read(size) for (size,) in sizes)
        return pickle.loads(head, buffers=buffers)

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int) -> memoryview:
        # Unlike a bytearray, this is aligned, is not zeroed first, and can use huge pages.
        whole = rest = np.empty(size, np.uint8).data
        while rest.nbytes:
            try:
                received = self._socket.recv_into(rest, 0, socket.MSG_WAITALL)
            except ConnectionError:
                received = 0
            if not received:
                raise EOFError
            rest = rest[received:]
        return whole
