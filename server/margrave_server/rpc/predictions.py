"""Predict and PredictStream."""

import time
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any

import numpy as np

from margrave.errors import InvalidInput, Malformed, MargraveError
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.arrays import write_matrix
from margrave.wire.framing import Parts, field, join
from margrave.wire.labels import write_labels
from margrave_server.learn.contract import Output
from margrave_server.rpc.call import Rpc
from margrave_server.rpc.routes import Routes
from margrave_server.rpc.tables import read_table
from margrave_server.service import predictions
from margrave_server.service.model import Prediction
from margrave_server.service.model_cache import Served
from margrave_server.service.predictions import OUTPUT_NAMES, EncodedRows

_OUTPUTS = {pb.Output.Value(f"OUTPUT_{output.name}"): output for output in Output}
_LABELS_ONLY = Output.NONE
_CODE = np.dtype("<i4")
# Replies are written once they have this size or age. Waiting for a write is also what lets
# other calls run during a message of many batches.
_GROUP_BYTES, _GROUP_SECONDS = 2**14, 0.002


async def predict(call: Rpc[pb.PredictRequest]) -> bytes:
    request = await call.request()
    served = await predictions.find(call, request.model, request.min_revision)
    return await _answer(call, served, request, call.size)


async def predict_stream(call: Rpc[pb.PredictStreamRequest]) -> None:
    served, reference, replies = None, "", _Replies(call)
    async for message in call.backend.lifecycle.while_busy(call):
        call.check_token()
        batches = message.batches
        try:
            for batch in batches:
                if served is None:
                    reference = batch.model
                    served = await predictions.find(call, reference, batch.min_revision)
                elif batch.model not in ("", reference):
                    raise Malformed("a stream uses one model; name it in the first batch only")
                size = call.size if len(batches) == 1 else batch.ByteSize()
                await replies.add(await _answer(call, served, batch, size))
        except MargraveError:
            await replies.flush()
            raise
        await replies.flush()


ROUTES: Routes = {"Predict": predict, "PredictStream": predict_stream}


class _Replies:
    """A stream's answers, which go out together until they are many or have taken a while."""

    def __init__(self, call: Rpc[pb.PredictStreamRequest]) -> None:
        self._call = call
        self._answers: Parts = []
        self._bytes, self._due = 0, 0.0

    async def add(self, answer: bytes) -> None:
        now = time.perf_counter()
        if not self._answers:
            self._bytes, self._due = 0, now + _GROUP_SECONDS
        self._answers += field(pb.PredictStreamResponse.BATCHES_FIELD_NUMBER, [answer])
        self._bytes += len(answer)
        if self._bytes > _GROUP_BYTES or now > self._due:
            await self.flush()

    async def flush(self) -> None:
        if self._answers:
            reply, self._answers = join(self._answers), []
            await self._call.write(reply)


def _answer(
    call: Rpc[Any], served: Served, request: pb.PredictRequest, size: int
) -> Awaitable[bytes]:
    table, packed, wanted = request.table, request.packed, _read_outputs(request.outputs)
    read = partial(read_table, table, call.backend.limits, request.first_row)
    rows = EncodedRows(size, read, table.HasField("dense") and not table.dense.values)
    write = partial(_write, served, wanted, packed)
    return predictions.predict(call, served, rows, wanted, write, spells_labels=not packed)


def _write(served: Served, wanted: Output, packed: bool, prediction: Prediction) -> bytes:
    answers, classes = prediction.answers, served.model.info.classes
    reply = pb.PredictResponse(
        version=served.version,
        filled_gaps=prediction.filled_gaps,
        unseen_categories=prediction.unseen_categories,
        out_of_range=prediction.out_of_range,
    )
    if packed:
        write_labels(reply.labels, classes)
        reply.labels.codes = answers.labels.astype(_CODE).tobytes()
    else:
        write_labels(reply.labels, [classes[position] for position in answers.labels.tolist()])
    if wanted is not _LABELS_ONLY:
        for output in wanted:
            name = OUTPUT_NAMES[output]
            write_matrix(getattr(reply, name), getattr(answers, name), packed=packed)
        if not packed:
            write_labels(reply.classes, classes)
    return reply.SerializeToString()


def _read_outputs(numbers: Sequence[pb.Output.ValueType]) -> Output:
    if len(numbers) > len(_OUTPUTS):
        raise InvalidInput(f"a request lists at most {len(_OUTPUTS)} outputs, each once")
    wanted = _LABELS_ONLY
    for number in numbers:
        if number not in _OUTPUTS:
            choices = ", ".join(map(pb.Output.Name, _OUTPUTS))
            raise InvalidInput(f"{number} is not an output; choose from {choices}")
        wanted |= _OUTPUTS[number]
    return wanted
