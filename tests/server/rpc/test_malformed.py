"""Damaged and senseless messages, sent to every call of a real server."""

import math
import random

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.json_format import ParseDict
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from margrave.v1.table_pb2 import Table
from margrave_server.rpc.services import SERVICES
from tests.server.rpc.messages import LINE, PETS, dense, fit, log_lines, predict_request

CASES = 30
METHODS = {method.name: method for service in SERVICES for method in service.methods}
FAIR = {
    StatusCode.OK,
    StatusCode.INVALID_ARGUMENT,
    StatusCode.FAILED_PRECONDITION,
    StatusCode.NOT_FOUND,
    StatusCode.RESOURCE_EXHAUSTED,
}


def packed(dtype, *values):
    return np.array(values, dtype).tobytes()


TABLES = [
    ParseDict(LINE["table"], Table()),
    Table(rows=ParseDict(PETS["table"], Table()).rows[1:5]),
    dense(np.array([[0.0, 1], [1, 0], [4, 1], [5, 0]])),
    Table(
        sparse={
            "rows": 4,
            "columns": 2,
            "data": packed("<f8", 1, 4, 5),
            "indices": packed("<i4", 1, 0, 0),
            "row_starts": packed("<i8", 0, 0, 1, 2, 3),
        }
    ),
    Table(
        names=["kilos", "sound"],
        columns=[
            {"data": packed("<f8", 3, 4, 20, 30), "gaps": b"\0\1\0\0"},
            {"kind": 1, "data": packed("<i4", 0, 0, 1, 1), "texts": ["purr", "bark"]},
        ],
    ),
]
INTEGERS = [0, 1, 2, 3, 4, -1, 7, 1000, 2**31 - 1, -(2**31), 2**31, 2**62, 2**63 - 1, -(2**63)]
REALS = [0.0, 1.0, -1.0, 0.5, 1e-300, 5e-324, 1e30, 1e300, -1e308, math.inf, -math.inf, math.nan]
TEXTS = [
    *("", " ", "0", "1", "é" * 3000, "\0", "a\nb", "../x", "@", "nan", "1e999", "2020-01-01", "%s"),
    *("line@0", "line@" + "9" * 99, "pets", "spare@1", "latest", "kilos", "sound", "balanced"),
    *("linear", "poly", "sigmoid", "precomputed", "error", "BYTES", "BOOL", "FP16", "decisions"),
]


def extreme_table(rng):
    cells = np.array([[0.0, 1], [1, 0], [4, 1], [5, 0]]) * rng.choice([1, 1, 1e-160, 1e-20, 1e150])
    for _ in range(rng.randint(0, 2)):
        cells[rng.randrange(4), rng.randrange(2)] = rng.choice(REALS)
    return dense(cells)


def sound_request(name, rng):
    """A well-formed request, for the damage to start from."""
    table = rng.choice(TABLES) if rng.random() < 0.6 else extreme_table(rng)
    weights = [rng.choice([1, 1, 1, *REALS[:8]]) for _ in range(rng.choice([0, 0, 4]))]
    model = "pets" if table in (TABLES[1], TABLES[4]) else "line"
    upload = {"chunk": {"table": table, "labels": LINE["labels"], "weights": weights}, "end": True}
    predict = {"model": model, "table": table, "outputs": [1], "packed": rng.random() < 0.5}
    plane = rng.choice([{"model": model}, {"hyperplane": {"w": [1, 0], "b": -2.5}}])
    kernel = rng.choice(["rbf", "linear", "poly", "sigmoid"])
    kind, settings = rng.choice(
        [("max_margin", {"kernel": kernel})] * 2 + [("parzen", {}), ("parzen_hyperplane", {})]
    )
    spec = {kind: {"scale": rng.random() < 0.5, **settings}}
    tasks = [
        {"evaluate": {"model": model}},
        {"boundary": {"plane": plane, "sigma": 1}},
        {"points": {"points": table, "sigma": 1}},
    ]
    tensor = {"name": "x", "datatype": "FP64", "shape": [1, 2]}
    fields = {
        "Fit": {"header": {"name": "fuzzed", "spec": spec}, **upload},
        "Score": {"header": rng.choice(tasks), **upload},
        "SigmaSweep": {"header": {"sigmas": [1], "hyperplanes": [plane]}, **upload},
        "Predict": predict,
        "PredictStream": {"batches": [predict] * 2},
        "ModelInfer": {"model_name": model, "inputs": [tensor], "raw_input_contents": [bytes(16)]},
        **{each: {"model": model} for each in ("GetModel", "GetWeights", "ExportModel")},
        **{each: {"name": model} for each in ("ListModels", "ModelReady", "ModelMetadata")},
        "SetAlias": {"name": "spare", "alias": "next", "version": 1},
        "DeleteModel": {"name": "spare", "version": 2},
        "ImportModel": {"name": "fuzzed", "data": bytes(64), "end": True},
    }
    return GetMessageClass(METHODS[name].input_type)(**fields.get(name, {}))


def odd_value(field, old, rng):
    if field.type == Field.TYPE_BYTES:
        filler = rng.choice([packed("<f8", rng.choice(REALS)), b"\xff" * 4, rng.randbytes(4)])
        return rng.choice([old[:-1], old + filler, filler + old[len(filler) :], b""])
    if field.type == Field.TYPE_STRING:
        return rng.choice(TEXTS)
    if field.type in (Field.TYPE_DOUBLE, Field.TYPE_FLOAT):
        return rng.choice(REALS)
    if field.type == Field.TYPE_BOOL:
        return not old
    return rng.choice(INTEGERS if field.type == Field.TYPE_INT64 else range(9))


def damage(message, rng):
    """Change, add or clear one field, most often deep inside the parts that are there."""
    present = [field for field, _ in message.ListFields() if field.message_type]
    choices = present if present and rng.random() < 0.7 else message.DESCRIPTOR.fields
    if not choices:
        return
    field = rng.choice(choices)
    value = getattr(message, field.name)
    if rng.random() < 0.05:
        message.ClearField(field.name)
    elif field.message_type and field.message_type.GetOptions().map_entry:
        key = rng.choice([*sorted(value), rng.choice(TEXTS)])
        if (held := field.message_type.fields_by_name["value"]).message_type:
            damage(value[key], rng)
        else:
            value[key] = odd_value(held, value[key], rng)
    elif field.message_type and field.is_repeated:
        damage(rng.choice(value) if value and rng.random() < 0.8 else value.add(), rng)
    elif field.message_type:
        damage(value, rng)
    elif not field.is_repeated:
        setattr(message, field.name, odd_value(field, value, rng))
    elif value and rng.random() < 0.7:
        position = rng.randrange(len(value))
        value[position] = odd_value(field, value[position], rng)
    else:
        value.append(odd_value(field, b"", rng))


def damaged_bytes(name, rng):
    request = sound_request(name, rng)
    # Damage to the rows seldom gets past decoding, so half the time only the settings suffer.
    target = getattr(request, "header", request) if rng.random() < 0.5 else request
    for _ in range(rng.randint(0, 3)):
        damage(target, rng)
    data = request.SerializeToString(deterministic=True)
    if rng.random() < 0.15:
        cut = rng.randint(0, len(data))
        data = data[:cut] + rng.randbytes(1) + rng.choice([b"", data[cut + 1 :]])
    return data


def send(channel, name, messages):
    """The status. Of a watch, which has no end, only the first reply is read."""
    path = f"/{METHODS[name].containing_service.full_name}/{name}"
    replies = channel.stream_stream(path)(iter(messages), timeout=100)
    try:
        next(replies) if name == "Watch" else list(replies)
    except grpc.RpcError as error:
        return error.code()
    finally:
        replies.cancel()
    return StatusCode.OK


@pytest.fixture(scope="module", autouse=True)
def spare(stub):
    fit(stub, "spare", LINE)


@pytest.mark.parametrize("name", METHODS)
def test_no_message_causes_a_fault(server, channel, stub, name):
    rng = random.Random(name)
    streams = [[], [b"\xff"], *([damaged_bytes(name, rng)] for _ in range(CASES))]
    for messages in streams:
        code = send(channel, name, messages)
        assert code in FAIR, (messages, log_lines(server, level="error")[-1:])
    assert stub.Predict(predict_request("line", [[5, 0]])).labels.integers == [7]
