"""Runs predictions for either protocol: small ones at once, and large ones in a thread."""

from collections.abc import Callable
from typing import Any, TypeVar

from margrave.errors import LimitExceeded
from margrave_server.features.table import Table
from margrave_server.learn.contract import Output
from margrave_server.rpc.call import Call
from margrave_server.rpc.metrics import Metrics
from margrave_server.rpc.offload import SMALL_MESSAGE_BYTES, offload
from margrave_server.service.backend import Backend
from margrave_server.service.model import Prediction
from margrave_server.service.model_cache import Served

R = TypeVar("R")

# An output has this name among the answers, and in the replies of both protocols.
OUTPUT_NAMES = {output: str(output.name).lower() for output in Output}

# Multiply-adds that take about a millisecond. Handing work to a thread costs a fifth of that.
_SMALL_COST = 4_000_000
# What a row costs to prepare and to answer, however simple the model.
_ROW_COST = 500
# Half of what protobuf can hold, since a reply's size is only estimated.
_LARGEST_REPLY_BYTES = 2**30


class Predictor:
    def __init__(self, backend: Backend, metrics: Metrics) -> None:
        self._catalog = backend.catalog
        self._metrics = metrics
        self._largest_reply = min(backend.limits.bytes, _LARGEST_REPLY_BYTES)

    async def find(self, call: Call[Any], reference: str, min_revision: int = 0) -> Served:
        catalog = self._catalog
        served = catalog.cached(reference, min_revision) or await catalog.resolve(
            reference, min_revision
        )
        call.model = f"{served.name}@{served.version}"
        return served

    async def predict(
        self,
        call: Call[Any],
        served: Served,
        wanted: Output,
        read: Callable[[], Table],
        write: Callable[[Prediction], R],
        *,
        spells_labels: bool,
    ) -> R:
        """Decode the rows with `read`, classify them, and encode the reply with `write`."""
        model = served.model

        def answer(table: Table) -> tuple[Prediction, R]:
            if wanted or spells_labels:
                self._check_reply(served, table.shape[0], wanted, spells_labels)
            prediction = model.predict(table, wanted)
            return prediction, write(prediction)

        if call.size > SMALL_MESSAGE_BYTES:
            prediction, reply = await offload(lambda: answer(read()))
        elif (table := read()).shape[0] * (model.classifier.cost_per_row + _ROW_COST) > _SMALL_COST:
            prediction, reply = await offload(answer, table)
        else:
            prediction, reply = answer(table)
        self._metrics.count_prediction(served.name, prediction)
        return reply

    def _check_reply(self, served: Served, rows: int, wanted: Output, spells_labels: bool) -> None:
        """A row of one byte can ask for a figure for each of many classes, or a long label."""
        classes = served.model.info.classes
        row_bytes = 8 * len(classes) * wanted.value.bit_count()
        if spells_labels:
            row_bytes += max(map(len, map(str, classes)))
        if rows * row_bytes > self._largest_reply:
            raise LimitExceeded(
                f"the reply for {rows:,} rows would pass {self._largest_reply:,} bytes; "
                f"send batches of at most {self._largest_reply // row_bytes:,} rows"
            )
