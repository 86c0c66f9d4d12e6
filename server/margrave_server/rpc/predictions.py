"""Predict and PredictStream."""

from functools import partial
from typing import Any

import numpy as np

from margrave.errors import InvalidInput, Malformed
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.arrays import write_matrix
from margrave.wire.labels import write_labels
from margrave_server.learn.contract import Output
from margrave_server.rpc.access import Role
from margrave_server.rpc.call import Call
from margrave_server.rpc.predictor import OUTPUT_NAMES, Predictor
from margrave_server.rpc.routes import Route
from margrave_server.rpc.tables import read_table
from margrave_server.service.limits import Limits
from margrave_server.service.model import Prediction
from margrave_server.service.model_cache import Served

_OUTPUTS = {pb.Output.Value(f"OUTPUT_{output.name}"): output for output in Output}


def routes(predictor: Predictor, limits: Limits) -> dict[str, Route]:
    async def answer(
        call: Call[Any], served: Served, request: pb.PredictRequest, reply: pb.PredictResponse
    ) -> pb.PredictResponse:
        wanted, packed = _read_outputs(request), request.packed
        read = partial(read_table, request.table, limits, request.first_row)
        write = partial(_write_reply, reply, served, wanted, packed)
        return await predictor.predict(call, served, wanted, read, write, spells_labels=not packed)

    async def predict(call: Call[pb.PredictRequest]) -> pb.PredictResponse:
        request = await call.request()
        served = await predictor.find(call, request.model, request.min_revision)
        return await answer(call, served, request, pb.PredictResponse())

    async def predict_stream(call: Call[pb.PredictStreamRequest]) -> None:
        served, reference = None, ""
        while (message := await call.read()) is not None:
            batch = message.batch
            if served is None:
                reference = batch.model
                served = await predictor.find(call, reference, batch.min_revision)
            elif batch.model not in ("", reference):
                raise Malformed("a stream uses one model; name it in the first batch only")
            reply = pb.PredictStreamResponse()
            await answer(call, served, batch, reply.batch)
            await call.write(reply)

    return {
        "Predict": Route(Role.PREDICT, predict),
        "PredictStream": Route(Role.PREDICT, predict_stream),
    }


def _read_outputs(request: pb.PredictRequest) -> Output:
    wanted = Output.NONE
    if len(outputs := request.outputs) > len(_OUTPUTS):
        raise InvalidInput(f"a request lists at most {len(_OUTPUTS)} outputs, each once")
    for number in outputs:
        if number not in _OUTPUTS:
            choices = ", ".join(map(pb.Output.Name, _OUTPUTS))
            raise InvalidInput(f"{number} is not an output; choose from {choices}")
        wanted |= _OUTPUTS[number]
    return wanted


def _write_reply(
    reply: pb.PredictResponse, served: Served, wanted: Output, packed: bool, prediction: Prediction
) -> pb.PredictResponse:
    answers, classes = prediction.answers, served.model.info.classes
    reply.version = served.version
    reply.filled_gaps = prediction.filled_gaps
    reply.unseen_categories = prediction.unseen_categories
    if packed:
        write_labels(reply.labels, classes)
        reply.labels.codes = answers.labels.astype(np.dtype("<i4")).tobytes()
    else:
        write_labels(reply.labels, [classes[position] for position in answers.labels.tolist()])
    if wanted:
        for output in wanted:
            field = OUTPUT_NAMES[output]
            write_matrix(getattr(reply, field), getattr(answers, field), packed=packed)
        if not packed:
            write_labels(reply.classes, classes)
    return reply
