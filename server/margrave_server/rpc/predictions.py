"""Predict and PredictStream."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from margrave.errors import InvalidInput, Malformed, MargraveError
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.arrays import write_matrix
from margrave.wire.labels import write_labels
from margrave_server.features.table import Table
from margrave_server.learn.contract import Output
from margrave_server.rpc.access import Role
from margrave_server.rpc.call import Call
from margrave_server.rpc.predictor import OUTPUT_NAMES, Predictor
from margrave_server.rpc.routes import Route
from margrave_server.rpc.tables import read_table
from margrave_server.service.limits import Limits
from margrave_server.service.model import Model, Prediction
from margrave_server.service.model_cache import Served

_OUTPUTS = {pb.Output.Value(f"OUTPUT_{output.name}"): output for output in Output}
_LABELS_ONLY = Output.NONE
# A stream's answers go out together until they fill this much.
_GROUP_BYTES = 2**14

# The commonest reply is one row's label and no more, so a loaded version keeps those encoded.
_single_replies: WeakKeyDictionary[Model, dict[tuple[int, bool], bytes]] = WeakKeyDictionary()
_MOST_SINGLE_REPLIES = 32


def routes(predictor: Predictor, limits: Limits) -> dict[str, Route]:
    async def predict(call: Call[pb.PredictRequest]) -> bytes:
        request = await call.request()
        served = await predictor.find(call, request.model, request.min_revision)
        return await predictor.predict(_Batch(request, served, limits), call.size)

    async def predict_stream(call: Call[pb.PredictStreamRequest]) -> None:
        served, reference = None, ""
        while (message := await call.read()) is not None:
            batches, reply, unsent = message.batches, pb.PredictStreamResponse(), 0
            old = message.HasField("batch")  # OLD
            batches = [message.batch] if old else batches  # OLD
            try:
                for batch in batches:
                    if unsent:
                        await call.give_way()
                    if served is None:
                        reference = batch.model
                        served = await predictor.find(call, reference, batch.min_revision)
                    elif batch.model not in ("", reference):
                        raise Malformed("a stream uses one model; name it in the first batch only")
                    size = call.size if len(batches) == 1 else batch.ByteSize()
                    answer = await predictor.predict(_Batch(batch, served, limits), size)
                    if old:  # OLD
                        reply.batch.MergeFromString(answer)  # OLD
                        await call.write(reply)  # OLD
                        continue  # OLD
                    reply.batches.add().MergeFromString(answer)
                    unsent += len(answer)
                    if unsent >= _GROUP_BYTES:
                        await call.write(reply)
                        reply, unsent = pb.PredictStreamResponse(), 0
            except MargraveError:
                if unsent:
                    await call.write(reply)
                raise
            if unsent:
                await call.write(reply)

    return {
        "Predict": Route(Role.PREDICT, predict),
        "PredictStream": Route(Role.PREDICT, predict_stream),
    }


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
