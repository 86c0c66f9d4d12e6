"""The calls that look inside a model: GetWeights, GetImportance, Explain and Novelty."""

from functools import partial
from typing import Any

from margrave.v1 import classifier_pb2 as pb
from margrave.wire.arrays import write_matrix
from margrave.wire.labels import write_labels
from margrave.wire.weights import write_weights
from margrave_server.rpc.call import Rpc
from margrave_server.rpc.routes import Routes
from margrave_server.rpc.tables import read_table
from margrave_server.service import explanations, weights
from margrave_server.service.explanations import Explained, column_names
from margrave_server.service.model_cache import Served
from margrave_server.service.offload import offload
from margrave_server.service.predictions import EncodedRows


async def get_weights(call: Rpc[pb.GetWeightsRequest]) -> pb.GetWeightsResponse:
    version, found = await weights.weights(call, (await call.request()).model)
    reply = pb.GetWeightsResponse(version=version)
    await offload(write_weights, reply.weights, found)
    return reply


async def get_importance(call: Rpc[pb.GetImportanceRequest]) -> pb.GetImportanceResponse:
    request = await call.request()
    served, shares = await explanations.importances(call, request.model, request.min_revision)
    return pb.GetImportanceResponse(
        version=served.version, columns=column_names(served.model), shares=shares.tolist()
    )


async def explain(call: Rpc[pb.ExplainRequest]) -> bytes:
    request = await call.request()

    def write(served: Served, explained: Explained) -> bytes:
        prepared, classes = explained.prepared, served.model.info.classes
        reply = pb.ExplainResponse(
            version=served.version,
            columns=() if request.first_row else column_names(served.model),
            filled_gaps=prepared.filled_gaps,
            unseen_categories=prepared.unseen_categories,
            out_of_range=prepared.out_of_range,
        )
        write_labels(reply.labels, [classes[position] for position in explained.labels.tolist()])
        write_matrix(reply.contributions, explained.contributions, packed=request.packed)
        write_matrix(reply.baseline, explained.baseline, packed=request.packed)
        return reply.SerializeToString()

    rows = _rows(call, request)
    return await explanations.explain(call, request.model, request.min_revision, rows, write)


async def novelty(call: Rpc[pb.NoveltyRequest]) -> pb.NoveltyResponse:
    request = await call.request()
    rows = _rows(call, request)
    served, shares = await explanations.novelties(call, request.model, request.min_revision, rows)
    reply = pb.NoveltyResponse(version=served.version)
    write_matrix(reply.novelty, shares, packed=request.packed)
    return reply


ROUTES: Routes = {
    "GetWeights": get_weights,
    "GetImportance": get_importance,
    "Explain": explain,
    "Novelty": novelty,
}


def _rows(call: Rpc[Any], request: pb.ExplainRequest | pb.NoveltyRequest) -> EncodedRows:
    read = partial(read_table, request.table, call.backend.limits, request.first_row)
    return EncodedRows(call.size, read)
