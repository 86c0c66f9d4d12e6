"""gRPC's standard reflection service, which lets grpcurl work without the protos."""

from collections.abc import Sequence

from google.protobuf.descriptor import FileDescriptor, ServiceDescriptor
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha import reflection, reflection_pb2

from margrave_server.rpc.access import Role
from margrave_server.rpc.call import Call
from margrave_server.rpc.routes import Route

SERVICE = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]


def routes(services: Sequence[ServiceDescriptor]) -> dict[str, Route]:
    pool = private_pool(*(service.file for service in services))
    servicer = reflection.aio.ReflectionServicer([each.full_name for each in services], pool)

    async def describe(call: Call[reflection_pb2.ServerReflectionRequest]) -> None:
        async for reply in servicer.ServerReflectionInfo(call, None):
            await call.write(reply)

    return {"ServerReflectionInfo": Route(Role.PREDICT, describe)}


def private_pool(*files: FileDescriptor) -> DescriptorPool:
    """A pool of these files and their imports, whose names clash with nothing in the process."""
    pool = DescriptorPool()

    def add(file: FileDescriptor) -> None:
        for dependency in file.dependencies:
            add(dependency)
        pool.AddSerializedFile(file.serialized_pb)

    for file in files:
        add(file)
    return pool
