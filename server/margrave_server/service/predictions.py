"""Predictions for every front end: small ones at once, and large ones in a thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from margrave.errors import LimitExceeded
from margrave_server.features.table import Table
from margrave_server.learn.contract import Output
from margrave_server.service.access import Role
from margrave_server.service.calls import Call
from margrave_server.service.model import INSTANT_COST, Model, Prediction
from margrave_server.service.model_cache import Served
from margrave_server.service.offload import SMALL_MESSAGE_BYTES, compute, decode

R = TypeVar("R")

# An output has this name among the answers, and in the replies of every protocol.
OUTPUT_NAMES = {output: str(output.name).lower() for output in Output}
# Far from the others, a density is one training row's own kernel, which gives that row away.
_REVEALING = Output.LOG_DENSITIES | Output.POINT_SCORES

# What a row, and a byte of input, cost to prepare and to answer, however simple the model.
_ROW_COST, _BYTE_COST = 5_000, 20
# Kernel sums fill a whole vector register with rows, so fewer than this cost no less.
_LEAST_ROWS = 32
# Half of what protobuf can hold, since a reply's size is only estimated.
_LARGEST_REPLY_BYTES = 2**30
# A request is held as it came, parsed, and as arrays.
_COPIES_OF_REQUEST = 3


@dataclass(slots=True)
class EncodedRows:
    """`size` bytes of a request. They are `packed` if `read` only copies them."""

    size: int
    read: Callable[[], Table]
    packed: bool = False


async def find(call: Call, reference: str, min_revision: int = 0) -> Served:
    """The model to predict with."""
    call.predicts = True
    return await call.find(reference, Role.PREDICT, min_revision)


def allowed_outputs(call: Call, model: Model) -> Output:
    """Those that the model has and this caller may see."""
    outputs = model.classifier.outputs
    return outputs if call.caller.role is Role.MANAGE else outputs & ~_REVEALING


async def predict(
    call: Call,
    served: Served,
    rows: EncodedRows,
    wanted: Output,
    write: Callable[[Prediction], R],
    spells_labels: bool = True,
) -> R:
    """The reply that `write` makes. It `spells_labels` if it has each row's label in full."""
    start, model = time.perf_counter(), served.model
    limits, manages = call.backend.limits, call.caller.role is Role.MANAGE
    if not manages and wanted & _REVEALING:
        call.caller.require(Role.MANAGE, action="see densities and point scores")

    def memory(count: int) -> int:
        classes, most_bytes = model.info.classes, min(limits.bytes, _LARGEST_REPLY_BYTES)
        reply_row_bytes = 8 * len(classes) * wanted.value.bit_count()
        if spells_labels:
            reply_row_bytes += max(map(len, map(str, classes)))
        if count * reply_row_bytes > most_bytes:
            raise LimitExceeded(
                f"the reply for {count:,} rows would pass {most_bytes:,} bytes; "
                f"send batches of at most {most_bytes // reply_row_bytes:,} rows"
            )
        return count * reply_row_bytes + model.check_growth(count, wanted, limits)

    def answer(table: Table) -> tuple[Prediction, R]:
        prediction = model.predict(table, wanted)
        if not manages:
            # Apart, the counts would say whether one person's value was in the training table.
            prediction.unseen_categories += prediction.rare_categories
        return prediction, write(prediction)

    prediction, reply = await for_rows(call, rows, model.classifier.cost_per_row, memory, answer)
    seconds, metrics = time.perf_counter() - start, call.backend.metrics.model(served.name)
    call.afterwards(metrics.count, served.version, prediction, seconds)
    return reply


async def for_rows(
    call: Call,
    rows: EncodedRows,
    row_cost: int,
    memory: Callable[[int], int],
    answer: Callable[[Table], R],
) -> R:
    """Decode rows and answer them, within the memory budget and without holding up small calls.

    Args:
        row_cost: About how many multiply-adds `answer` takes for a row.
        memory: The bytes that `answer` needs for this many rows. It may refuse them.
    """

    def cost(table: Table) -> int:
        return max(table.shape[0], _LEAST_ROWS) * (row_cost + _ROW_COST) + _BYTE_COST * rows.size

    if not call.backend.compiled.is_set():
        await call.backend.compiled.wait()
    table = rows.read() if rows.size <= SMALL_MESSAGE_BYTES or rows.packed else None
    if table is not None and table.shape[0] == 1 and cost(table) <= INSTANT_COST:
        return answer(table)
    with call.backend.memory.reserve() as reservation:
        reservation.grow(_COPIES_OF_REQUEST * rows.size)
        if table is None:
            table = await decode(rows.size, rows.read)
        reservation.grow(memory(table.shape[0]))
        return await compute(cost(table), answer, table)
