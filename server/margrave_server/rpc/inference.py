"""The Open Inference Protocol (KServe V2) over gRPC."""

from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from numpy.typing import NDArray

from margrave.errors import Malformed
from margrave.v1 import inference_pb2 as pb
from margrave_server.inference import protocol
from margrave_server.inference.tensors import InputTensor, pack, the_input
from margrave_server.learn.work import checkpoint
from margrave_server.rpc.call import Rpc
from margrave_server.rpc.reflection import private_pool
from margrave_server.rpc.routes import Routes
from margrave_server.service import predictions
from margrave_server.service.model_cache import Served

# Each type's list among a tensor's contents. FP16 can only travel packed.
_LISTS = {
    **dict.fromkeys(["INT8", "INT16", "INT32"], "int_contents"),
    **dict.fromkeys(["UINT8", "UINT16", "UINT32"], "uint_contents"),
    **{
        name: f"{name.lower()}_contents"
        for name in ["BOOL", "INT64", "UINT64", "FP32", "FP64", "BYTES"]
    },
}


def _describe_service() -> ServiceDescriptor:
    """The protocol fixes the service's name, and its clients have that in the default pool."""
    file = FileDescriptorProto(
        name="inference.proto",
        package="inference",
        syntax="proto3",
        dependency=[pb.DESCRIPTOR.name],
    )
    service = file.service.add(name="GRPCInferenceService")
    for message in pb.DESCRIPTOR.message_types_by_name.values():
        if message.name.endswith("Request"):
            stem = "." + message.full_name.removesuffix("Request")
            service.method.add(
                name=message.name.removesuffix("Request"),
                input_type=f"{stem}Request",
                output_type=f"{stem}Response",
            )
    added = private_pool(pb.DESCRIPTOR).AddSerializedFile(file.SerializeToString())
    described: ServiceDescriptor = added.services_by_name[service.name]
    return described


SERVICE = _describe_service()


async def server_live(call: Rpc[pb.ServerLiveRequest]) -> pb.ServerLiveResponse:
    await call.request()
    return pb.ServerLiveResponse(live=True)


async def server_ready(call: Rpc[pb.ServerReadyRequest]) -> pb.ServerReadyResponse:
    await call.request()
    return pb.ServerReadyResponse(ready=call.backend.lifecycle.ready)


async def server_metadata(call: Rpc[pb.ServerMetadataRequest]) -> pb.ServerMetadataResponse:
    await call.request()
    return pb.ServerMetadataResponse(**protocol.server_metadata())


async def model_ready(call: Rpc[pb.ModelReadyRequest]) -> pb.ModelReadyResponse:
    request = await call.request()
    model = protocol.reference(request.name, request.version)
    return pb.ModelReadyResponse(ready=await protocol.model_is_ready(call, model))


async def model_metadata(call: Rpc[pb.ModelMetadataRequest]) -> pb.ModelMetadataResponse:
    request = await call.request()
    model = protocol.reference(request.name, request.version)
    return pb.ModelMetadataResponse(**await protocol.model_metadata(call, model))


async def model_infer(call: Rpc[pb.ModelInferRequest]) -> bytes:
    request = await call.request()
    model = protocol.reference(request.model_name, request.model_version)
    served = await predictions.find(call, model)
    inputs, raws = request.inputs, request.raw_input_contents
    return await protocol.infer(
        call,
        served,
        call.size,
        partial(_read_inputs, request),
        [output.name for output in request.outputs],
        partial(_write, request, served),
        packed=len(raws) == len(inputs) == 1 and inputs[0].datatype != "BYTES",
    )


ROUTES: Routes = {
    "ServerLive": server_live,
    "ServerReady": server_ready,
    "ServerMetadata": server_metadata,
    "ModelReady": model_ready,
    "ModelMetadata": model_metadata,
    "ModelInfer": model_infer,
}


def _read_inputs(request: pb.ModelInferRequest) -> list[InputTensor]:
    inputs, raws = request.inputs, request.raw_input_contents
    if raws and len(raws) != len(inputs):
        raise Malformed(f"there are {len(inputs)} inputs but {len(raws)} raw contents")
    return [
        InputTensor(each.name, each.datatype, tuple(each.shape), _contents(each, raw))
        for each, raw in zip_longest(inputs, raws)
    ]


def _write(
    request: pb.ModelInferRequest,
    served: Served,
    outputs: list[protocol.OutputTensor],
    counts: dict[str, int],
) -> bytes:
    reply = pb.ModelInferResponse(
        model_name=served.name, model_version=str(served.version), id=request.id
    )
    for name, datatype, values in outputs:
        tensor = reply.outputs.add(name=name, datatype=datatype, shape=values.shape)
        if request.raw_input_contents:
            reply.raw_output_contents.append(pack(datatype, values))
        else:
            cells = map(str.encode, values) if datatype == "BYTES" else values.ravel().tolist()
            getattr(tensor.contents, _LISTS[datatype]).extend(cells)
    for name, count in counts.items():
        reply.parameters[name].int64_param = count
    return reply.SerializeToString()


def _contents(tensor: pb.InferTensor, raw: bytes | None) -> bytes | NDArray[Any]:
    if raw is not None and not tensor.HasField("contents"):
        return raw
    checkpoint()
    field = _LISTS.get(tensor.datatype, "")
    lists = {each.name: values for each, values in tensor.contents.ListFields()}
    if lists.keys() - ({field} if raw is None else set()):
        raise Malformed(
            f"{the_input(tensor.name)} has contents that do not suit its type, or raw ones too"
        )
    if raw is not None:
        return raw
    return np.array(list(lists.get(field, ())), object if tensor.datatype == "BYTES" else None)
