"""One HTTP request, as the code that answers it sees it."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from margrave.errors import Cancelled, DeadlineExceeded, LimitExceeded, Malformed, MargraveError
from margrave.wire.failures import to_status
from margrave.wording import shown
from margrave_server.service.calls import Call, Method
from margrave_server.service.offload import SMALL_MESSAGE_BYTES, decode

T = TypeVar("T")
Scope = Mapping[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]

# The parser holds the interpreter's lock, for about a quarter of a second at this many values.
MOST_JSON_VALUES = 2**22
# The most that one parsed value takes: an entry of a small dict, and its key.
_BYTES_PER_VALUE = 128
# A body that stalls for this long gives its memory back.
_BODY_PAUSE_SECONDS = 60


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    headers: tuple[tuple[bytes, bytes], ...] = ((b"content-type", b"application/json"),)


def json_reply(value: object, status: int = 200) -> Reply:
    return Reply(write_json(value), status)


def write_json(value: object) -> bytes:
    """JSON has no NaN or infinities, so they become text, as in protobuf's JSON."""
    return to_json(value, inf_nan_mode="strings", fallback=lambda array: array.tolist())


class HttpCall(Call):
    """The body is read only on demand, so a caller without a token has none of it held.

    Attributes:
        path: The values of the route's placeholders.
    """

    def __init__(
        self, method: Method, scope: Scope, receive: Receive, path: dict[str, str]
    ) -> None:
        super().__init__(method)
        self.scope, self._receive, self.path = scope, receive, path

    @cached_property
    def headers(self) -> dict[str, str]:
        return {key.decode(): value.decode("latin-1") for key, value in self.scope["headers"]}

    @property
    def peer(self) -> str:
        return "{}:{}".format(*self.scope["client"] or ("", ""))

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.scope["query_string"].decode("latin-1")))

    def status_of(self, error: MargraveError | asyncio.CancelledError) -> str:
        return to_status(error)[0].name if isinstance(error, MargraveError) else "CANCELLED"

    async def body(self) -> bytes:
        if self.headers.get("content-encoding", "identity") != "identity":
            raise Malformed("the body is compressed; send it without a Content-Encoding")
        self._check_size(int(self.headers.get("content-length", 0)))
        piece, more = await self._piece()
        if not more and len(piece) <= SMALL_MESSAGE_BYTES:
            self._check_size(len(piece))
            return piece
        pieces, size, memory = [], 0, self.held.enter_context(self.backend.memory.reserve())
        while True:
            self._check_size(size := size + len(piece))
            memory.grow(len(piece))
            pieces.append(piece)
            if not more:
                self._cancel_when_the_caller_leaves()
                return b"".join(pieces)
            piece, more = await self._piece()

    async def parse(self, text: bytes, schema: TypeAdapter[T]) -> T:
        if len(text) > SMALL_MESSAGE_BYTES:
            values = await decode(len(text), _count_values, text)
            if values > MOST_JSON_VALUES:
                raise LimitExceeded(
                    f"the body has over {MOST_JSON_VALUES:,} JSON values; send smaller batches"
                )
            self.held.enter_context(self.backend.memory.reserve()).grow(_BYTES_PER_VALUE * values)
        return await decode(len(text), _parse, text, schema)

    async def _piece(self) -> tuple[bytes, bool]:
        """The next part of the body, and whether more follows."""
        try:
            async with asyncio.timeout(_BODY_PAUSE_SECONDS):
                event = await self._receive()
        except TimeoutError:
            raise DeadlineExceeded(f"the body stalled for {_BODY_PAUSE_SECONDS} s") from None
        if event["type"] == "http.disconnect":
            raise Cancelled("the caller has gone")
        return event["body"], event["more_body"]

    def _check_size(self, size: int) -> None:
        self.backend.limits.check("message_bytes", size, "bytes in one request")

    def _cancel_when_the_caller_leaves(self) -> None:
        async def watch(answering: asyncio.Task[Any] | None) -> None:
            if (await self._receive())["type"] == "http.disconnect" and answering:
                answering.cancel()

        self.held.callback(asyncio.create_task(watch(asyncio.current_task())).cancel)


def _count_values(text: bytes) -> int:
    """An upper bound, since each value but the outermost follows one of these characters."""
    characters = np.frombuffer(text, np.uint8)
    return sum(int(np.count_nonzero(characters == each)) for each in b",[{")


def _parse(text: bytes, schema: TypeAdapter[T]) -> T:
    try:
        # Windows programs start UTF-8 with a byte-order mark.
        return schema.validate_python(from_json(text.removeprefix(BOM_UTF8)), strict=True)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = shown(".".join(map(str, fault["loc"]))) if fault["loc"] else "the body"
        raise Malformed(f"{place}: {fault['msg'].lower()}") from None
    except ValueError as error:
        raise Malformed(f"the body is not JSON: {error}") from None
