import random

import numpy as np
import pytest

from margrave.errors import LimitExceeded, Malformed
from margrave.v1 import classifier_pb2 as pb
from margrave_server.rpc import expansion
from margrave_server.rpc.expansion import check_expansion
from tests.server.rpc.messages import dense, predict_request


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(expansion, "_MOST_BYTES", 10_000)


def check(request):
    check_expansion(request.SerializeToString(), request.DESCRIPTOR)


def test_packed_cells_cost_nothing_even_if_they_look_like_fields():
    check(pb.PredictRequest(table=dense(np.tile(np.uint8([0x1A, 0]), (100_000, 1))), first_row=-1))


@pytest.mark.parametrize(
    "request_",
    [
        pb.PredictRequest(table={"columns": [{}] * 200}),
        pb.PredictRequest(table={"names": [""] * 1000}),
        pb.PredictStreamRequest(batches=[predict_request("a", [[1.5] * 100, {"b": [None] * 9}])]),
    ],
    ids=["columns", "names", "nested"],
)
def test_a_message_of_too_many_parts_is_refused(request_):
    with pytest.raises(LimitExceeded, match="separate parts"):
        check(request_)


def test_any_bytes_pass_or_are_malformed():
    rng, refusals = random.Random(0), 0
    for _ in range(2000):
        data = bytes(rng.choices([0x12, 0x1A, 0x22, 0x09, 0x0B, 0xFF, 0x82, 0, 1, 2, 7], k=20))
        try:
            check_expansion(data, pb.PredictRequest.DESCRIPTOR)
        except Malformed:
            refusals += 1
    assert 0 < refusals < 2000
