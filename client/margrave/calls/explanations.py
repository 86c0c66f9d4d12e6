"""Explanations and novelties, with a call for each piece of the rows."""

from typing import Any

from margrave.calls.connection import Attempts, Connection
from margrave.calls.progress import ProgressOption, listening
from margrave.calls.requests import piece_rows
from margrave.inputs.tables import Table
from margrave.results.model import ModelInfo
from margrave.results.progress import Progress
from margrave.v1 import classifier_pb2 as pb
from margrave.wire.framing import field, join

# At most, the server predicts this many rows for each column of each row that it explains. Each
# takes it about 100 multiply-adds a column to build.
_PATHS, _CELL_COST = 64, 100


async def ask_in_pieces(
    connection: Connection,
    method: str,
    model: ModelInfo,
    table: Table,
    progress: ProgressOption,
    timeout: float | None,
) -> list[Any]:
    """The replies of "Explain" or "Novelty", all from the version that `model` describes."""
    # A sparse row differs from the others in few columns, which its size in bytes shows.
    columns = min(model.columns, table.size_of(slice(0, table.rows)) // max(4 * table.rows, 1) + 1)
    cost = _PATHS * columns * (model.cost_per_row + _CELL_COST * columns)
    cost, answers = (cost, model.columns) if method == "Explain" else (1, 1)
    head = getattr(pb, f"{method}Request")(model=f"{model.name}@{model.version}", packed=True)
    whole_call, replies = Attempts(connection, timeout), []
    with listening(progress) as listen:
        for piece in table.pieces(piece_rows(cost, answers, connection.endpoint.timeout)):
            head.first_row = piece.start
            cells = field(head.TABLE_FIELD_NUMBER, table.encode(piece))
            request = join([head.SerializeToString(), *cells])
            reply = await connection.unary(method, request, whole_call.seconds_left())
            replies.append(getattr(pb, f"{method}Response").FromString(reply))
            listen(Progress("explaining", piece.stop / table.rows if table.rows else 1.0))
    return replies
