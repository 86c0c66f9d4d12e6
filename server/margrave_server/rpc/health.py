"""gRPC's standard health service."""

from collections.abc import Collection

from grpc_health.v1 import health_pb2 as pb

from margrave.errors import NotFound
from margrave_server.rpc.access import Role
from margrave_server.rpc.call import Call
from margrave_server.rpc.lifecycle import Lifecycle
from margrave_server.rpc.routes import Route

SERVICE = pb.DESCRIPTOR.services_by_name["Health"]
_Reply = pb.HealthCheckResponse


def routes(lifecycle: Lifecycle, services: Collection[str]) -> dict[str, Route]:
    """The library's servicer would keep a watch open through the whole grace of a shutdown."""
    known = {"", *services}

    def status() -> _Reply:
        return _Reply(status=_Reply.SERVING if lifecycle.ready else _Reply.NOT_SERVING)

    async def check(call: Call[pb.HealthCheckRequest]) -> _Reply:
        if (await call.request()).service not in known:
            raise NotFound("this server has no such service")
        return status()

    async def watch(call: Call[pb.HealthCheckRequest]) -> None:
        if (await call.request()).service not in known:
            await call.write(_Reply(status=_Reply.SERVICE_UNKNOWN))
            await lifecycle.stopping.wait()
            return
        await call.write(last := status())
        for change in (lifecycle.settled, lifecycle.stopping):
            await change.wait()
            if status() != last:
                await call.write(last := status())

    return {"Check": Route(Role.ANYONE, check), "Watch": Route(Role.ANYONE, watch)}
