import queue

import numpy as np
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from margrave.v1 import classifier_pb2 as pb
from margrave.wire.arrays import read_matrix
from tests.server.rpc.messages import LINE, dense, fit, predict_request, refused


def test_typed_rows_get_a_readable_reply(stub):
    rows = [
        {"sound": "Purr ", "kilos": 4},
        {"kilos": 28, "sound": "howl"},
        {"sound": "bark", "kilos": None},
    ]
    reply = stub.Predict(predict_request("pets", rows, outputs=["OUTPUT_PROBABILITIES"]))
    assert reply.labels.texts == ["félin", "canine", "canine"]
    assert reply.classes.texts == ["canine", "félin"]
    assert np.reshape(reply.probabilities.values, (3, 2)).argmax(axis=1).tolist() == [1, 0, 0]
    assert (reply.version, reply.filled_gaps, reply.unseen_categories) == (1, 1, 1)


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_a_packed_reply_has_every_class_and_a_code_for_each_row(stub, count):
    x = np.linspace(0, 5, count)
    table = dense(np.column_stack([x, 0 * x]))
    request = pb.PredictRequest(
        model="line", table=table, packed=True, outputs=["OUTPUT_DECISIONS"]
    )
    reply = stub.Predict(request)
    assert reply.labels.integers == [3, 7]
    assert reply.labels.HasField("codes")
    np.testing.assert_array_equal(np.frombuffer(reply.labels.codes, "<i4"), x > 2.5)
    np.testing.assert_allclose(read_matrix(reply.decisions).ravel(), (x - 2.5) / 1.5, atol=1e-6)


def test_a_stream_keeps_the_version_of_its_first_batch(stub):
    fit(stub, "moving", LINE)

    def batches():
        yield pb.PredictStreamRequest(batch=predict_request("moving", [[0, 0]]))
        yield from iter(later.get, None)

    later = queue.SimpleQueue()
    replies = stub.PredictStream(batches())
    assert next(replies).batch.labels.integers == [3]
    assert fit(stub, "moving", LINE).version == 2
    for model in ("", "moving"):
        later.put(pb.PredictStreamRequest(batch=predict_request(model, [[5, 0]])))
        batch = next(replies).batch
        assert (batch.version, batch.labels.integers) == (1, [7])
    later.put(pb.PredictStreamRequest(batch=predict_request("line", [[5, 0]])))
    with refused("MALFORMED", "one model"):
        next(replies)
    later.put(None)


@pytest.mark.parametrize(
    ("request_", "reason", "text"),
    [
        (predict_request("nobody", [[1, 2]]), "NOT_FOUND", "nobody"),
        (predict_request("../line", [[1, 2]]), "INVALID_INPUT", "not a model name"),
        (predict_request("line", [[1, 2, 3]]), "WRONG_COLUMNS", "3"),
        (predict_request("pets", [{"kilos": 1}]), "WRONG_COLUMNS", "sound"),
        (predict_request("line", [[1, np.inf]], first_row=41), "NOT_FINITE", "41"),
        (predict_request("line", [[1, 2]], outputs=[0]), "INVALID_INPUT", "not an output"),
        (predict_request("line", [[1, 2]], outputs=[2]), "INVALID_INPUT", "probability"),
        (
            pb.PredictRequest(model="line", table=dense(np.ones((20001, 2)))),
            "LIMIT_EXCEEDED",
            "--max-rows",
        ),
        (
            pb.PredictRequest(model="line", table=dense(np.ones((1, 150_000)))),
            "LIMIT_EXCEEDED",
            "--max-message-bytes",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_bad_request_has_its_own_reason(stub, request_, reason, text):
    with refused(reason, text):
        stub.Predict(request_)


def test_a_small_request_cannot_ask_for_a_huge_reply(stub):
    fit(stub, "wordy", {**LINE, "labels": {"texts": ["a" * 500] * 2 + ["b"] * 2}})
    request = pb.PredictRequest(model="wordy", table=dense(np.zeros((10_000, 2), np.uint8)))
    with refused("LIMIT_EXCEEDED", "batches of at most"):
        stub.Predict(request)
    request.packed = True
    assert len(stub.Predict(request).labels.codes) == 40_000


def test_reflection_describes_every_service_that_it_lists(channel):
    def ask(**question):
        stub = reflection_pb2_grpc.ServerReflectionStub(channel)
        (reply,) = stub.ServerReflectionInfo(
            iter([reflection_pb2.ServerReflectionRequest(**question)])
        )
        return reply

    names = {service.name for service in ask(list_services="").list_services_response.service}
    assert {
        "margrave.v1.Classifier",
        "inference.GRPCInferenceService",
        "grpc.health.v1.Health",
    } < names
    for name in names:
        assert ask(file_containing_symbol=name).file_descriptor_response.file_descriptor_proto
