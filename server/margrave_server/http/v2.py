"""/v2: the Open Inference Protocol's REST form, with its binary tensor extension."""

from functools import partial
from itertools import chain
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from margrave.errors import Malformed
from margrave_server.http import schemas
from margrave_server.http.call import HttpCall, Reply, json_reply, write_json
from margrave_server.http.routes import Route
from margrave_server.inference import protocol
from margrave_server.inference.tensors import InputTensor, pack, the_input
from margrave_server.learn.work import checkpoint
from margrave_server.service import predictions
from margrave_server.service.model_cache import Served
from margrave_server.service.typed_rows import as_text, may_be_rounded, number_array

_REQUEST = TypeAdapter(schemas.InferRequest)
# With binary tensors, this header says where the JSON ends and they begin.
_JSON_LENGTH = "inference-header-content-length"
_ELEMENT_TYPES: dict[str, set[type]] = {"BYTES": {str, NoneType}, "BOOL": {bool, int}}
_NUMBER_TYPES: set[type] = {float, int, NoneType}


async def server_live(call: HttpCall) -> Reply:
    """Whether the server is running."""
    return json_reply(schemas.Liveness(live=True))


async def server_ready(call: HttpCall) -> Reply:
    """Whether the server should be sent calls. If not, the status is 400."""
    return _readiness(call.backend.lifecycle.ready)


async def server_metadata(call: HttpCall) -> Reply:
    """The server's name and release."""
    return json_reply(protocol.server_metadata() | {"extensions": ["binary_tensor_data"]})


async def model_ready(call: HttpCall) -> Reply:
    """Whether a model can answer. If not, the status is 400."""
    return _readiness(await protocol.model_is_ready(call, _reference(call)))


async def model_metadata(call: HttpCall) -> Reply:
    """A model's input and output tensors."""
    return json_reply(await protocol.model_metadata(call, _reference(call)))


async def model_infer(call: HttpCall) -> Reply:
    """Classify the rows of tensors."""
    served = await predictions.find(call, _reference(call))
    body = await call.body()
    length = call.headers.get(_JSON_LENGTH) or str(len(body))
    if not (length.isdecimal() and len(length) < 20 and int(length) <= len(body)):
        raise Malformed(f"{_JSON_LENGTH} must be a length within the body")
    request = await call.parse(body[: int(length)], _REQUEST)
    inputs = request["inputs"]
    return await protocol.infer(
        call,
        served,
        len(body),
        partial(_read_inputs, inputs, memoryview(body)[int(length) :]),
        [output["name"] for output in request.get("outputs") or ()],
        partial(_write, request, served),
        packed=len(inputs) == 1 and "data" not in inputs[0] and inputs[0]["datatype"] != "BYTES",
    )


ROUTES = [
    *(
        route
        for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
        for route in (
            Route(
                f"{model}/infer",
                "ModelInfer",
                model_infer,
                schemas.InferResponse,
                schemas.InferRequest,
            ),
            Route(f"{model}/ready", "ModelReady", model_ready, schemas.Readiness),
            Route(model, "ModelMetadata", model_metadata, schemas.ModelMetadata),
        )
    ),
    Route("/v2", "ServerMetadata", server_metadata, schemas.ServerMetadata),
    Route("/v2/health/live", "Check", server_live, schemas.Liveness, is_open=True),
    Route("/v2/health/ready", "Check", server_ready, schemas.Readiness, is_open=True),
]


def _read_inputs(inputs: list[schemas.Tensor], binary: memoryview) -> list[InputTensor]:
    tensors, end = [], 0
    for each in inputs:
        size = _parameters(each).get("binary_data_size")
        if (size is None) != ("data" in each):
            raise Malformed(f"{the_input(each['name'])} needs either data or binary_data_size")
        start, end = end, end + (size or 0)
        contents = _elements(each) if size is None else bytes(binary[start:end])
        tensors.append(InputTensor(each["name"], each["datatype"], tuple(each["shape"]), contents))
    if end != len(binary):
        raise Malformed(f"the inputs have {end} binary bytes, but {len(binary)} follow the JSON")
    return tensors


def _write(
    request: schemas.InferRequest,
    served: Served,
    outputs: list[protocol.OutputTensor],
    counts: dict[str, int],
) -> Reply:
    reply = schemas.InferResponse(
        model_name=served.name, model_version=str(served.version), parameters=counts, outputs=[]
    )
    if given := request.get("id"):
        reply["id"] = given
    asked = {output["name"]: _parameters(output) for output in request.get("outputs") or ()}
    binary, by_default = [], _parameters(request).get("binary_data_output", False)
    for name, datatype, values in outputs:
        tensor: schemas.Tensor = {"name": name, "datatype": datatype, "shape": [*values.shape]}
        if asked.get(name, {}).get("binary_data", by_default):
            binary.append(pack(datatype, values))
            tensor["parameters"] = {"binary_data_size": len(binary[-1])}
        else:
            tensor["data"] = values.ravel().tolist()
        reply["outputs"].append(tensor)
    if not binary:
        return json_reply(reply)
    text = write_json(reply)
    headers = (
        (b"content-type", b"application/octet-stream"),
        (_JSON_LENGTH.encode(), b"%d" % len(text)),
    )
    return Reply(b"".join([text, *binary]), headers=headers)


def _reference(call: HttpCall) -> str:
    return protocol.reference(call.path["name"], call.path.get("version"))


def _readiness(ready: bool) -> Reply:
    """The protocol says "no" with a status in the 400s."""
    return json_reply(schemas.Readiness(ready=ready), 200 if ready else 400)


def _parameters(
    part: schemas.InferRequest | schemas.Tensor | schemas.RequestedOutput,
) -> schemas.TensorParameters:
    return part.get("parameters") or {}


def _elements(tensor: schemas.Tensor) -> NDArray[Any]:
    """Numbers keep the precision that they were written with, whatever type they declare."""
    checkpoint()
    data, datatype = tensor["data"], tensor["datatype"]
    types = set(map(type, data))
    if types == {list} and [*set(map(len, data))] == tensor["shape"][1:]:
        data = list(chain.from_iterable(data))
        types = set(map(type, data))
    if not types <= _ELEMENT_TYPES.get(datatype, _NUMBER_TYPES):
        raise Malformed(f"{the_input(tensor['name'])} has data that do not suit its type and shape")
    if datatype == "BYTES":
        return np.array(data, object)
    numbers = number_array(data)
    if float not in types and may_be_rounded(numbers):
        return np.array(list(map(as_text, data)), object)
    return numbers
