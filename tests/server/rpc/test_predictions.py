import asyncio
import itertools
import queue

import grpc
import numpy as np
import pytest

from margrave.v1 import classifier_pb2 as pb
from margrave.v1.classifier_pb2_grpc import ClassifierStub
from margrave.wire.arrays import read_matrix
from tests.server.rpc.messages import DIRECT, LINE, dense, fit, predict_request, reflect, refused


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
    def ask(model, x):
        outbox.put(pb.PredictStreamRequest(batches=[predict_request(model, [[x, 0]])]))
        (answer,) = next(replies).batches
        return answer.version, answer.labels.integers

    fit(stub, "moving", LINE)
    outbox = queue.SimpleQueue()
    replies = stub.PredictStream(iter(outbox.get, None))
    assert ask("moving", 0) == (1, [3])
    assert fit(stub, "moving", LINE).version == 2
    assert ask("", 5) == ask("moving", 5) == (1, [7])
    with refused("MALFORMED", "one model"):
        ask("line", 5)
    outbox.put(None)


def test_batches_sent_together_are_answered_in_order_up_to_a_bad_one(stub):
    sizes = [1, 0, 6000, 2, 1]
    tables = [dense(np.full((size, 2), [5 * (at % 2), 0])) for at, size in enumerate(sizes)]
    tables += [dense(np.ones((1, 3))), tables[0]]
    batches = [pb.PredictRequest(model="line", table=table, packed=True) for table in tables]
    answers = []
    with refused("WRONG_COLUMNS"):
        for reply in stub.PredictStream(iter([pb.PredictStreamRequest(batches=batches)])):
            answers += reply.batches
    codes = [np.frombuffer(answer.labels.codes, "<i4").tolist() for answer in answers]
    assert codes == [[at % 2] * size for at, size in enumerate(sizes)]


def test_one_row_gets_the_reply_of_its_own_version_form_and_repairs(stub):
    for version, labels in enumerate(
        ({"integers": [0, 0, 1, 1]}, {"booleans": [False, False, True, True]}), 1
    ):
        fit(stub, "single", {**LINE, "labels": labels})
        ((field, values),) = labels.items()
        for packed, row in itertools.product((False, True), ([0, 0], [5, 0], [5, None], [5, 0])):
            reply = stub.Predict(predict_request("single", [row], packed=packed))
            listed = getattr(reply.labels, field)
            label = listed[reply.labels.codes[0] if packed else 0]
            assert (reply.version, label, reply.filled_gaps) == (
                version,
                values[-1 if row[0] else 0],
                None in row,
            )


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


def test_empty_sparse_rows_cannot_ask_for_a_huge_dense_table(stub):
    rows = np.random.default_rng(0).normal(size=(4, 50)).tolist()
    fit(stub, "broad", {**LINE, "table": {"rows": rows}})
    empty = {"rows": 10_000, "columns": 50, "row_starts": bytes(8 * 10_001)}
    with refused("LIMIT_EXCEEDED", "prepared rows"):
        stub.Predict(pb.PredictRequest(model="broad", table={"sparse": empty}, packed=True))


def test_a_burst_of_thousands_of_calls_is_answered(server, channel):
    request = predict_request("line", [[5, 0]])

    async def burst():
        async with grpc.aio.insecure_channel(server.address, DIRECT) as concurrent:
            predict = ClassifierStub(concurrent).Predict
            return await asyncio.gather(*(predict(request) for _ in range(3000)))

    assert [reply.labels.integers for reply in asyncio.run(burst())] == [[7]] * 3000


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_every_service_that_it_lists(channel, version):
    def ask(**question):
        (reply,) = reflect(channel, iter([question]), version)
        return reply

    names = {service.name for service in ask(list_services="").list_services_response.service}
    assert {
        "margrave.v1.Classifier",
        "inference.GRPCInferenceService",
        "grpc.health.v1.Health",
    } < names
    for name in [*names, "margrave.v1.Classifier.Predict", "margrave.v1.Table"]:
        assert ask(file_containing_symbol=name).file_descriptor_response.file_descriptor_proto
    assert ask(file_by_filename="margrave/v1/table.proto").HasField("file_descriptor_response")
    assert ask(file_containing_symbol="margrave.v1.Classifier.Guess").HasField("error_response")
