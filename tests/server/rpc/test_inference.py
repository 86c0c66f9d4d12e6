import numpy as np
import pytest
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from margrave_server.rpc.inference import SERVICE
from tests.server.rpc.messages import LINE, fit, refused


@pytest.fixture(scope="module")
def triton_client(server, channel):
    with triton.InferenceServerClient(server.address) as client:
        yield client


def tensor(name, values):
    datatype = np_to_triton_dtype(values.dtype)
    return triton.InferInput(name, list(values.shape), datatype).set_data_from_numpy(values)


def described(tensors):
    return [(each.name, each.datatype, list(each.shape)) for each in tensors]


def test_every_field_has_the_number_and_type_that_tritonclient_gives_it():
    def compare(ours, theirs):
        for field in ours.fields:
            twin = theirs.fields_by_name[field.name]
            assert (field.number, field.type) == (twin.number, twin.type), field.full_name
            if field.message_type:
                compare(field.message_type, twin.message_type)

    service = service_pb2.DESCRIPTOR.services_by_name[SERVICE.name]
    assert (SERVICE.full_name, len(SERVICE.methods)) == (service.full_name, 6)
    for method in SERVICE.methods:
        compare(method.input_type, service.methods_by_name[method.name].input_type)
        compare(method.output_type, service.methods_by_name[method.name].output_type)


def test_liveness_and_readiness(triton_client):
    assert triton_client.is_server_live()
    assert triton_client.is_server_ready()
    assert triton_client.is_model_ready("line", "1")
    assert not triton_client.is_model_ready("line", "2")
    assert not triton_client.is_model_ready("nobody")


def test_metadata(triton_client):
    assert triton_client.get_server_metadata().name == "margrave"
    line, pets = (triton_client.get_model_metadata(name) for name in ("line", "pets"))
    assert (line.versions, line.platform) == (["1"], "margrave_max_margin")
    assert described(line.inputs) == [("input", "FP64", [-1, 2])]
    assert described(line.outputs) == [("label", "INT64", [-1]), ("decisions", "FP64", [-1])]
    assert described(pets.inputs) == [("kilos", "FP64", [-1]), ("sound", "BYTES", [-1])]


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i1", "u8", "u2"])
def test_a_matrix_gets_numeric_labels(triton_client, dtype):
    rows = np.array([[1, 0], [4, 0]], dtype)
    result = triton_client.infer("line", [tensor("x", rows)], request_id="abc")
    assert result.as_numpy("label").tolist() == [3, 7]
    np.testing.assert_allclose(result.as_numpy("decisions"), [-1, 1], atol=1e-6)
    assert (result.get_response().id, result.get_response().model_version) == ("abc", "1")


def test_named_columns_get_text_labels_and_the_outputs_that_metadata_promises(triton_client):
    sounds = np.array([[b"bark"], [b"purr"], [b"moo"]], object)
    inputs = [tensor("sound", sounds), tensor("kilos", np.array([25.0, 4, 3]))]
    result = triton_client.infer("pets", inputs)
    assert [label.decode() for label in result.as_numpy("label")] == ["canine", "félin", "félin"]
    assert result.as_numpy("probabilities").argmax(axis=1).tolist() == [0, 1, 1]
    assert result.get_response().parameters["unseen_categories"].int64_param == 1
    promised = described(triton_client.get_model_metadata("pets").outputs)
    given = described(result.get_response().outputs)
    assert given == [(name, kind, [3, *shape[1:]]) for name, kind, shape in promised]


def test_a_long_matrix_of_text_keeps_its_rows_in_order(triton_client):
    is_cat = np.random.default_rng(0).integers(2, size=10_000)
    rows = np.array([[b"25", b"bark"], [b"4", b"purr"]], object)[is_cat]
    result = triton_client.infer("pets", [tensor("x", rows)])
    labels = np.array([b"canine", "félin".encode()])[is_cat]
    assert result.as_numpy("label").tolist() == labels.tolist()


@pytest.mark.parametrize("labels", [{"booleans": [0, 0, 1, 1]}, {"reals": [0.5, 0.5, 1.5, 1.5]}])
def test_one_row_as_a_vector_gets_only_the_output_asked_for(triton_client, stub, labels):
    ((field, values),) = labels.items()
    values = [bool(value) for value in values] if field == "booleans" else values
    fit(stub, field, {**LINE, "labels": {field: values}})
    outputs = [triton.InferRequestedOutput("label")]
    result = triton_client.infer(field, [tensor("x", np.array([5.0, 0]))], outputs=outputs)
    np.testing.assert_array_equal(result.as_numpy("label"), np.array(values[-1:]), strict=True)
    assert result.as_numpy("decisions") is None


def test_listed_contents_get_listed_contents(channel):
    listed = {
        "name": "x",
        "datatype": "FP32",
        "shape": [1, 2],
        "contents": {"fp32_contents": [5, 0]},
    }
    request = service_pb2.ModelInferRequest(model_name="line", inputs=[listed])
    reply = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)
    assert reply.outputs[0].contents.int64_contents == [7]
    assert not reply.raw_output_contents


@pytest.mark.parametrize(
    ("datatype", "shape", "raw", "reason", "text"),
    [
        ("FP64", [2, 2], bytes(24), "MALFORMED", "3 elements"),
        ("FP64", [1, 2], bytes(15), "MALFORMED", "15 bytes"),
        ("FP64", [2**40, 2], b"", "LIMIT_EXCEEDED", "--max-rows"),
        ("FP64", [1, 1, 2], bytes(16), "INVALID_INPUT", "shape"),
        ("BF16", [1, 2], bytes(4), "INVALID_INPUT", "types"),
        ("BYTES", [1], b"\xff\xff\xff\xffa", "MALFORMED", "length"),
        ("BYTES", [2], b"\1\0\0\0a\1\0", "MALFORMED", "length"),
        ("BYTES", [1], b"\1\0\0\0a\0\0\0\0", "MALFORMED", "length"),
        ("BYTES", [2**40], b"\1\0\0\0a", "MALFORMED", "1 elements"),
        ("BYTES", [1], b"\1\0\0\0\xff", "INVALID_INPUT", "UTF-8"),
    ],
)
def test_a_faulty_tensor_is_refused(channel, datatype, shape, raw, reason, text):
    inputs = [{"name": "x", "datatype": datatype, "shape": shape}]
    request = service_pb2.ModelInferRequest(
        model_name="line", inputs=inputs, raw_input_contents=[raw]
    )
    with refused(reason, text):
        service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelInfer(request)


def test_an_unknown_model_is_not_found(triton_client):
    with pytest.raises(InferenceServerException, match="NOT_FOUND"):
        triton_client.infer("nobody", [tensor("x", np.zeros((1, 2)))])
