"""What surrounds every call: its token, its errors, its metrics, its log line and its trace.

Each method is wrapped once, when it is registered; grpc.aio's interceptors would build their chain
again for every call.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from margrave.errors import LimitExceeded, MargraveError
from margrave.wire.failures import to_status
from margrave_server.rpc.access import Role, Tokens
from margrave_server.rpc.call import REQUEST_ID_KEY, Call, current_call, serialise
from margrave_server.rpc.metrics import OK, Metrics
from margrave_server.service.limits import Limits

if TYPE_CHECKING:
    from margrave_server.rpc.traces import Traces

_log = logging.getLogger(__name__)

# A caller whose deadline passes cancels the call, a little before the server's own clock runs out.
_DEADLINE_SLACK_SECONDS = 0.05
_SERVER_FAULTS = (StatusCode.INTERNAL, StatusCode.UNAVAILABLE, StatusCode.DATA_LOSS)


@dataclass(frozen=True)
class Route:
    """`answer` returns the reply, perhaps encoded, or writes a stream of them and returns None."""

    role: Role
    answer: Callable[[Call[Any]], Awaitable[Message | bytes | None]]


class Router:
    def __init__(
        self, limits: Limits, tokens: Tokens, metrics: Metrics, traces: "Traces | None"
    ) -> None:
        self._limits = limits
        self._tokens = tokens
        self._metrics = metrics
        self._traces = traces

    def service(
        self, service: ServiceDescriptor, routes: Mapping[str, Route], name: str = ""
    ) -> grpc.GenericRpcHandler:
        """A method without a route has no role, and is not served. `name` renames the service."""
        methods = [method for method in service.methods if method.name in routes]
        handlers = {method.name: self._handler(method, routes[method.name]) for method in methods}
        return grpc.method_handlers_generic_handler(name or service.full_name, handlers)

    def _handler(self, method: MethodDescriptor, route: Route) -> "grpc.RpcMethodHandler[Any, Any]":
        request_type = GetMessageClass(method.input_type)
        limits, tokens, metrics, answer = self._limits, self._tokens, self._metrics, route.answer
        guarded = route.role > Role.ANYONE and not tokens.roles <= {Role.METRICS}
        traces = self._traces if route.role > Role.ANYONE else None
        tally = metrics.method(method.name)
        success_level = logging.INFO if route.role is Role.MANAGE else logging.DEBUG

        async def handle(_: object, context: grpc.aio.ServicerContext[bytes, bytes]) -> Any:
            start = time.perf_counter()
            call = Call(context, request_type, limits)
            current_call.set(call)
            span = traces and traces.start(method, call)
            code, problem, level = OK, "", success_level
            metrics.in_flight += 1
            try:
                if guarded:
                    call.role = tokens.check(call.headers.get("authorization", ""), route.role)
                reply = await answer(call)
                return None if reply is None else serialise(reply)
            except asyncio.CancelledError as error:
                code, level = _why_cancelled(context), logging.INFO
                error.__traceback__ = None
                raise
            except Exception as error:
                code, problem, trailers = to_status(_for_caller(error, call))
                level = logging.WARNING if code in _SERVER_FAULTS else logging.INFO
                # The frames are in a cycle, which would hold an upload until some later collection.
                error.__traceback__ = None
            finally:
                seconds = time.perf_counter() - start
                metrics.in_flight -= 1
                tally.count(code, seconds)
                if traces and span:
                    traces.end(span, call, code, is_fault=code in _SERVER_FAULTS)
                if _log.isEnabledFor(level):
                    fields = {
                        "method": method.name,
                        "code": code.name,
                        "seconds": round(seconds, 6),
                        "peer": context.peer(),
                        "model": call.model,
                        "error": problem,
                    }
                    _log.log(level, "call", extra={"fields": fields})
            trailers += ((REQUEST_ID_KEY, call.request_id),)
            return await context.abort(code, problem, trailers)

        # On the wire one request is a stream of one, and this way the call does its own reading.
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(handle)
        return grpc.stream_unary_rpc_method_handler(handle)


def _why_cancelled(context: grpc.aio.ServicerContext[bytes, bytes]) -> StatusCode:
    remaining = context.time_remaining()
    timed_out = remaining is not None and remaining < _DEADLINE_SLACK_SECONDS
    return StatusCode.DEADLINE_EXCEEDED if timed_out else StatusCode.CANCELLED


def _for_caller(error: Exception, call: Call[Any]) -> MargraveError:
    if isinstance(error, MargraveError):
        return error
    if isinstance(error, MemoryError):
        return LimitExceeded("the call needs more memory than the server has; send fewer rows")
    _log.error("unexpected fault", exc_info=error)
    return MargraveError(f"the server failed; its log has the cause, under {call.request_id}")
