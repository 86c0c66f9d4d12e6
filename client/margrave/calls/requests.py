"""A prediction's requests and replies."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from margrave.defaults import DEFAULT_TIMEOUT
from margrave.inputs.containers import read_grid
from margrave.inputs.single_row import encode_row
from margrave.inputs.tables import LARGEST_PIECE_BYTES, PIECE_BYTES, Table, table_of
from margrave.prediction import Prediction, class_array
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.arrays import DTYPES, read_matrix
from margrave.wire.framing import Parts, field, join
from margrave.wire.labels import read_labels

Outputs = tuple[pb.Output.ValueType, ...]

# The field of a reply, and of a Prediction, that each output fills.
OUTPUT_FIELDS = {
    pb.OUTPUT_DECISIONS: "decisions",
    pb.OUTPUT_PROBABILITIES: "probabilities",
    pb.OUTPUT_LOG_DENSITIES: "log_densities",
    pb.OUTPUT_POINT_SCORES: "point_scores",
}
# The counts of cells that a reply and a Prediction both have.
COUNTS = ("filled_gaps", "unseen_categories", "out_of_range")

# Narrow rows would fit many more in a piece, and then the two sides would seldom work at once.
_MOST_PIECE_ROWS = 2**14
# A core does about 4e10 multiply-adds a second. A piece gets a hundredth of the timeout at that
# rate, which leaves room for a slow or busy server.
_COST_PER_SECOND_OF_TIMEOUT = 4e8
# A cached start is kept for each shape, and saves time worth having only in a small request.
_SMALL_ARRAY_BYTES = 2**14
# Replies are cached, so this bounds the cache's memory.
_SHORT_REPLY_BYTES = 512


def piece_rows(cost_per_row: int, answers_per_row: int, timeout: float | None) -> int:
    """The most rows for one message, so that its reply is neither too large nor too late."""
    budget = _COST_PER_SECOND_OF_TIMEOUT * min(timeout or DEFAULT_TIMEOUT, DEFAULT_TIMEOUT)
    in_time = int(budget // (cost_per_row or 1))
    return max(min(_MOST_PIECE_ROWS, in_time, PIECE_BYTES // (4 + 8 * answers_per_row)), 1)


class RequestTemplate(NamedTuple):
    """All of a prediction's requests but their rows."""

    reference: str
    min_revision: int
    outputs: Outputs
    most_rows: int

    def encode(self, table: Table, piece: slice, first_row: int, *, is_first: bool) -> Parts:
        """A serialised PredictRequest. Only the first of a stream names the model."""
        head = pb.PredictRequest(packed=True, first_row=first_row, outputs=self.outputs)
        if is_first:
            head.model, head.min_revision = self.reference, self.min_revision
        cells = field(pb.PredictRequest.TABLE_FIELD_NUMBER, table.encode(piece))
        return [head.SerializeToString(), *cells]

    def encode_whole(self, table: Table) -> tuple[bytes, int] | None:
        """The request and its number of rows, if the table fits in one."""
        whole = slice(0, table.rows)
        if table.rows > self.most_rows or table.size_of(whole) > LARGEST_PIECE_BYTES:
            return None
        return join(self.encode(table, whole, 0, is_first=True)), table.rows

    def encode_small(self, X: Any, width: int) -> tuple[bytes, int] | None:
        """Likewise, if X is a small array or one plain row.

        Such requests mostly differ only in their cells, so the rest is encoded once.
        """
        if type(X) is not np.ndarray:
            if (table := encode_row(X)) is None:
                return None
            return join([_head(self), *field(pb.PredictRequest.TABLE_FIELD_NUMBER, [table])]), 1
        if X.nbytes > _SMALL_ARRAY_BYTES or not (start := _start(self, X.dtype, X.shape, width)):
            return None
        return start[0] + X.tobytes(), start[1]

    def read(self, reply: pb.PredictResponse) -> Prediction:
        outputs: dict[str, Any] = {}
        for output in self.outputs:
            matrix = read_matrix(getattr(reply, OUTPUT_FIELDS[output]))
            cells = matrix[:, 0] if matrix.shape[1] == 1 else matrix
            outputs[OUTPUT_FIELDS[output]] = cells.astype(np.float64)
        classes = class_array(read_labels(reply.labels))
        classes.flags.writeable = False
        positions = np.frombuffer(reply.labels.codes, "<i4")
        counts = {name: getattr(reply, name) for name in COUNTS}
        return Prediction(reply.version, classes, positions, **counts, **outputs)

    def decode(self, reply: bytes) -> Prediction:
        if self.outputs or len(reply) > _SHORT_REPLY_BYTES:
            return self.read(pb.PredictResponse.FromString(reply))
        return _decode_short(self, reply)


@lru_cache(1024)
def _decode_short(template: RequestTemplate, reply: bytes) -> Prediction:
    """One row has only as many replies as there are classes. The result is read-only."""
    return template.read(pb.PredictResponse.FromString(reply))


@lru_cache(256)
def _head(template: RequestTemplate) -> bytes:
    model, revision, outputs, _ = template
    request = pb.PredictRequest(model=model, min_revision=revision, outputs=outputs, packed=True)
    return request.SerializeToString()


@lru_cache(256)
def _start(
    template: RequestTemplate, dtype: np.dtype[Any], shape: tuple[int, ...], width: int
) -> tuple[bytes, int] | None:
    """The request for any such array, up to its cells, which come last; and its number of rows."""
    if dtype not in DTYPES.values() or 0 in shape:
        return None
    blank = np.zeros(shape, dtype)
    whole = template.encode_whole(table_of(read_grid(blank, width)))
    return whole and (whole[0][: -blank.nbytes], whole[1])
