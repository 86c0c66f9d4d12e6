"""Predict and PredictStream."""

import time
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from margrave.errors import InvalidInput, Malformed, MargraveError
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.arrays import write_matrix
from margrave.wire.framing import Parts, field, join
from margrave.wire.labels import write_labels
from margrave_server.features.table import Table
from margrave_server.learn.contract import Output
from margrave_server.rpc.access import Role
from margrave_server.rpc.call import Call
from margrave_server.rpc.lifecycle import Lifecycle
from margrave_server.rpc.predictor import OUTPUT_NAMES, Predictor
from margrave_server.rpc.routes import Route
from margrave_server.rpc.tables import read_table
from margrave_server.service.limits import Limits
from margrave_server.service.model import Model, Prediction
from margrave_server.service.model_cache import Served

_OUTPUTS = {pb.Output.Value(f"OUTPUT_{output.name}"): output for output in Output}
_LABELS_ONLY = Output.NONE
# Waiting for a write is also what lets other calls run during a message of many batches.
_GROUP_BYTES, _GROUP_SECONDS = 2**14, 0.002

# The commonest reply is one row's label and no more, so a loaded version keeps those encoded.
_single_replies: WeakKeyDictionary[Model, dict[tuple[int, bool], bytes]] = WeakKeyDictionary()
_MOST_SINGLE_REPLIES = 32


def routes(predictor: Predictor, limits: Limits, lifecycle: Lifecycle) -> dict[str, Route]:
    async def predict(call: Call[pb.PredictRequest]) -> bytes:
        request = await call.request()
        served = await predictor.find(call, request.model, request.min_revision)
        return await predictor.predict(_Batch(request, served, limits), call.size)

    async def predict_stream(call: Call[pb.PredictStreamRequest]) -> None:
        served, reference, replies = None, "", _Replies(call)
        async for message in lifecycle.while_busy(call):
            batches = message.batches
            try:
                for batch in batches:
                    if served is None:
                        reference = batch.model
                        served = await predictor.find(call, reference, batch.min_revision)
                    elif batch.model not in ("", reference):
                        raise Malformed("a stream uses one model; name it in the first batch only")
                    size = call.size if len(batches) == 1 else batch.ByteSize()
                    await replies.add(await predictor.predict(_Batch(batch, served, limits), size))
            except MargraveError:
                await replies.flush()
                raise
            await replies.flush()

    return {
        "Predict": Route(Role.PREDICT, predict),
        "PredictStream": Route(Role.PREDICT, predict_stream),
    }


class _Replies:
    """A stream's answers, which go out together until they are many or have taken a while."""

    def __init__(self, call: Call[pb.PredictStreamRequest]) -> None:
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


class _Batch:
    __slots__ = ("_limits", "_request", "served", "spells_labels", "wanted")

    def __init__(self, request: pb.PredictRequest, served: Served, limits: Limits) -> None:
        self._request, self.served, self._limits = request, served, limits
        self.wanted = _read_outputs(outputs) if (outputs := request.outputs) else _LABELS_ONLY
        self.spells_labels = not request.packed

    def read(self) -> Table:
        return read_table(self._request.table, self._limits, self._request.first_row)

    def write(self, prediction: Prediction) -> bytes:
        labels = prediction.answers.labels
        repairs = prediction.filled_gaps + prediction.unseen_categories
        if len(labels) != 1 or self.wanted is not _LABELS_ONLY or repairs:
            return self._encode(prediction)
        known = _single_replies.setdefault(self.served.model, {})
        key = labels.item(), self.spells_labels
        if (reply := known.get(key)) is None:
            reply = self._encode(prediction)
            if len(known) < _MOST_SINGLE_REPLIES:
                known[key] = reply
        return reply

    def _encode(self, prediction: Prediction) -> bytes:
        answers, classes = prediction.answers, self.served.model.info.classes
        reply = pb.PredictResponse(
            version=self.served.version,
            filled_gaps=prediction.filled_gaps,
            unseen_categories=prediction.unseen_categories,
        )
        packed = not self.spells_labels
        if packed:
            write_labels(reply.labels, classes)
            reply.labels.codes = answers.labels.astype(np.dtype("<i4")).tobytes()
        else:
            write_labels(reply.labels, [classes[position] for position in answers.labels.tolist()])
        if self.wanted is not _LABELS_ONLY:
            for output in self.wanted:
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
