"""The calls that describe, list, alias, delete, export and import stored models."""

import io
from dataclasses import replace

from margrave.errors import InvalidInput
from margrave.results.model import ModelInfo
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.records import write_record
from margrave_server.rpc.access import Role
from margrave_server.rpc.call import Call
from margrave_server.rpc.lifecycle import Lifecycle
from margrave_server.rpc.offload import offload
from margrave_server.rpc.routes import Route
from margrave_server.rpc.uploads import until_end
from margrave_server.service.backend import Backend

# Well under the 4 MiB that a gRPC client accepts by default.
_PIECE_BYTES = 2**20


def routes(backend: Backend, lifecycle: Lifecycle) -> dict[str, Route]:
    catalog, limits = backend.catalog, backend.limits

    async def get_model(call: Call[pb.GetModelRequest]) -> pb.GetModelResponse:
        info = await catalog.describe((await call.request()).model)
        call.model = f"{info.name}@{info.version}"
        if call.role < Role.MANAGE:
            info = await offload(_without_cells, info)
        reply = pb.GetModelResponse()
        await offload(write_record, reply.model, info)
        return reply

    async def get_weights(call: Call[pb.GetWeightsRequest]) -> pb.GetWeightsResponse:
        reference = (await call.request()).model
        version, weights = await catalog.weights(reference)
        call.model = _pin(reference, version)
        reply = pb.GetWeightsResponse(version=version)
        await offload(write_record, reply.weights, weights)
        return reply

    async def list_models(call: Call[pb.ListModelsRequest]) -> pb.ListModelsResponse:
        request = await call.request()
        versions, token = await catalog.page(request.name, request.page_size, request.page_token)
        reply = pb.ListModelsResponse(next_page_token=token)
        await offload(lambda: [write_record(reply.models.add(), each) for each in versions])
        return reply

    async def set_alias(call: Call[pb.SetAliasRequest]) -> pb.SetAliasResponse:
        request = await call.request()
        if bool(request.version) == request.remove:
            raise InvalidInput("give the alias a version, from 1 up, or else set 'remove'")
        revision = await catalog.set_alias(request.name, request.alias, request.version or None)
        call.model = f"{request.name}@{request.alias}"
        return pb.SetAliasResponse(revision=revision)

    async def delete_model(call: Call[pb.DeleteModelRequest]) -> pb.DeleteModelResponse:
        request = await call.request()
        revision = await catalog.delete(request.name, request.version)
        call.model = f"{request.name}@{request.version}"
        return pb.DeleteModelResponse(revision=revision)

    async def export_model(call: Call[pb.ExportModelRequest]) -> None:
        reference = (await call.request()).model
        version, file = await catalog.export(reference)
        call.model = _pin(reference, version)
        for start in range(0, len(file), _PIECE_BYTES):
            piece = file[start : start + _PIECE_BYTES]
            await call.write(pb.ExportModelResponse(version=version, data=piece))

    async def import_model(call: Call[pb.ImportModelRequest]) -> pb.ImportModelResponse:
        with backend.pool.admit():
            file = io.BytesIO()
            async with lifecycle.uploading(limits.job_seconds):
                first = await call.request()
                async for message in until_end(call, first):
                    piece = message.data
                    limits.check_bytes(file.tell() + len(piece))
                    file.write(piece)
            info, revision = await catalog.import_(first.name, file.getvalue(), first.request_id)
        call.model = f"{info.name}@{info.version}"
        reply = pb.ImportModelResponse(revision=revision)
        await offload(write_record, reply.model, info)
        return reply

    return {
        "GetModel": Route(Role.PREDICT, get_model),
        "ListModels": Route(Role.PREDICT, list_models),
        "GetWeights": Route(Role.MANAGE, get_weights),
        "SetAlias": Route(Role.MANAGE, set_alias),
        "DeleteModel": Route(Role.MANAGE, delete_model),
        "ExportModel": Route(Role.MANAGE, export_model),
        "ImportModel": Route(Role.MANAGE, import_model),
    }


def _without_cells(info: ModelInfo) -> ModelInfo:
    """Categories are cells of the training rows, even of a single one, and warnings quote cells."""
    features = tuple(replace(feature, categories=()) for feature in info.features)
    return replace(info, features=features, warnings=())


def _pin(reference: str, version: int) -> str:
    return f"{reference.partition('@')[0]}@{version}"
