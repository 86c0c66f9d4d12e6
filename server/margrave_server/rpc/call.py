"""One call, as the code that answers it sees it."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Generic, NoReturn, TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from margrave.errors import Malformed
from margrave_server.rpc.access import Role
from margrave_server.rpc.expansion import HARMLESS_BYTES, check_expansion
from margrave_server.rpc.offload import offload
from margrave_server.service.limits import Limits

M = TypeVar("M", bound=Message)

REQUEST_ID_KEY = "x-request-id"
_REQUEST_ID = re.compile(r"[\w.:/=+-]{1,128}", re.ASCII)
# A cancelled stream looks like one that ended, until gRPC cancels its task a moment later. Waiting
# gets its status right; the wait is brief where the end is most likely a true one.
_CANCEL_LAG_SECONDS, _BRIEF_CANCEL_LAG_SECONDS = 0.02, 0.001

current_call: "ContextVar[Call[Any] | None]" = ContextVar("call", default=None)


class Call(Generic[M]):
    """Messages are read only on demand, so a caller without a token has none of them parsed.

    Attributes:
        size: The bytes in the message that was read last.
        model: "name@version" once that is known, for the log and the trace.
        role: What the caller may do, which on a server without tokens is everything.
    """

    size = 0
    model = ""
    role = Role.MANAGE

    def __init__(
        self, context: grpc.aio.ServicerContext[bytes, bytes], request_type: type[M], limits: Limits
    ) -> None:
        self._context = context
        self._request_type = request_type
        self._limits = limits

    @cached_property
    def headers(self) -> dict[str, Any]:
        return dict(self._context.invocation_metadata() or ())

    @cached_property
    def request_id(self) -> str:
        """The caller's, if it sent one that is safe to repeat."""
        given: str = self.headers.get(REQUEST_ID_KEY, "")
        return given if _REQUEST_ID.fullmatch(given) else secrets.token_hex(8)

    async def read(self) -> M | None:
        """The next message, or None once the caller has sent its last."""
        data = await self._context.read()
        if not isinstance(data, bytes):
            return None
        self.size = len(data)
        self._limits.check("message_bytes", self.size, "bytes in one message")
        if self.size > HARMLESS_BYTES:
            await offload(check_expansion, data, self._request_type.DESCRIPTOR)
        try:
            return self._request_type.FromString(data)
        except DecodeError:
            raise Malformed(f"the message is not a {self._request_type.__name__}") from None

    async def request(self) -> M:
        """The first message, which for most calls is the only one."""
        message = await self.read()
        if message is None:
            await self.refuse_early_end("the call has no request")
        return message

    async def refuse_early_end(self, problem: str) -> NoReturn:
        await asyncio.sleep(_CANCEL_LAG_SECONDS)
        raise Malformed(problem)

    async def __aiter__(self) -> AsyncIterator[M]:
        while (message := await self.read()) is not None:
            yield message
        await asyncio.sleep(_BRIEF_CANCEL_LAG_SECONDS)

    async def write(self, message: Message | bytes) -> None:
        try:
            await self._context.write(serialise(message))
        except (grpc.aio.InternalError, grpc.aio.BaseError):
            # A write fails only when the call is over, which gRPC is about to announce.
            raise asyncio.CancelledError from None


def serialise(reply: Message | bytes) -> bytes:
    return reply if isinstance(reply, bytes) else reply.SerializeToString()
