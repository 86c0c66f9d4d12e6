"""Runs predictions for either protocol: small ones at once, and large ones in a thread."""

from typing import Any, Protocol

from margrave.errors import LimitExceeded
from margrave_server.features.table import Table
from margrave_server.learn.contract import Output
from margrave_server.rpc.budget import Budget
from margrave_server.rpc.call import Call
from margrave_server.rpc.metrics import Metrics
from margrave_server.rpc.offload import SMALL_MESSAGE_BYTES, offload
from margrave_server.service.backend import Backend
from margrave_server.service.model import INSTANT_COST, Prediction
from margrave_server.service.model_cache import Served

# An output has this name among the answers, and in the replies of both protocols.
OUTPUT_NAMES = {output: str(output.name).lower() for output in Output}

# What a row costs to prepare and to answer, however simple the model.
_ROW_COST = 5_000
# Kernel sums fill a whole vector register with rows, so fewer than this cost no less.
_LEAST_ROWS = 32
# Half of what protobuf can hold, since a reply's size is only estimated.
_LARGEST_REPLY_BYTES = 2**30
# There are few threads, so work of this size need never be refused for the sake of other calls.
_UNCOUNTED_BYTES = 2**24


class Question(Protocol):
    """One request for predictions. `spells_labels` if its reply has each row's label in full."""

    served: Served
    wanted: Output
    spells_labels: bool

    def read(self) -> Table: ...

    def write(self, prediction: Prediction) -> bytes: ...


class Predictor:
    def __init__(self, backend: Backend, metrics: Metrics) -> None:
        self._catalog = backend.catalog
        self._limits = backend.limits
        self._metrics = metrics
        self._largest_reply = min(backend.limits.bytes, _LARGEST_REPLY_BYTES)
        self._requests, self._work = Budget(backend.limits.bytes), Budget(backend.limits.bytes)

    async def find(self, call: Call[Any], reference: str, min_revision: int = 0) -> Served:
        served = self._catalog.cached(reference, min_revision)
        if served is None:
            served = await self._catalog.resolve(reference, min_revision)
        call.model = f"{served.name}@{served.version}"
        return served

    async def predict(self, question: Question, size: int) -> bytes:
        """The encoded reply to a request of `size` bytes."""
        if size > SMALL_MESSAGE_BYTES:
            with self._requests.hold(size):
                prediction, reply = await offload(lambda: self._answer(question, question.read()))
        else:
            table = question.read()
            row_cost = question.served.model.classifier.cost_per_row + _ROW_COST
            if max(table.shape[0], _LEAST_ROWS) * row_cost > INSTANT_COST:
                prediction, reply = await offload(self._answer, question, table)
            else:
                prediction, reply = self._answer(question, table)
        self._metrics.count_prediction(question.served.name, prediction)
        return reply

    def _answer(self, question: Question, table: Table) -> tuple[Prediction, bytes]:
        if (rows := table.shape[0]) > 1:
            reply_bytes = self._check_reply(question, rows)
            size = question.served.model.check_growth(rows, question.wanted, self._limits)
            if size + reply_bytes > _UNCOUNTED_BYTES:
                with self._work.hold(size + reply_bytes):
                    return _predict(question, table)
        return _predict(question, table)

    def _check_reply(self, question: Question, rows: int) -> int:
        """About how many bytes the reply will have."""
        classes = question.served.model.info.classes
        row_bytes = 8 * len(classes) * question.wanted.value.bit_count()
        if question.spells_labels:
            row_bytes += max(map(len, map(str, classes)))
        if rows * row_bytes > self._largest_reply:
            raise LimitExceeded(
                f"the reply for {rows:,} rows would pass {self._largest_reply:,} bytes; "
                f"send batches of at most {self._largest_reply // row_bytes:,} rows"
            )
        return rows * row_bytes


def _predict(question: Question, table: Table) -> tuple[Prediction, bytes]:
    prediction = question.served.model.predict(table, question.wanted)
    return prediction, question.write(prediction)
