"""The protocol's calls. Metadata is plain data, with the names that both forms give its fields."""

import reprlib
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

import margrave
from margrave.errors import DamagedModel, InvalidInput, NewerFormat, NotFound, Unavailable
from margrave.results.model import ModelInfo
from margrave_server.inference.tensors import InputTensor, read_inputs
from margrave_server.learn.contract import Output, Predictions
from margrave_server.service import predictions
from margrave_server.service.access import Role
from margrave_server.service.calls import Call
from margrave_server.service.model import Model, Prediction
from margrave_server.service.model_cache import Served
from margrave_server.service.predictions import EncodedRows

R = TypeVar("R")
# Its name, datatype and values. For BYTES these are str objects.
OutputTensor = tuple[str, str, NDArray[Any]]

_LABEL = "label"
_OUTPUTS = {_LABEL: Output.NONE} | {name: each for each, name in predictions.OUTPUT_NAMES.items()}
_LABEL_TYPES = {bool: "BOOL", int: "INT64", float: "FP64", str: "BYTES"}


def reference(name: str, version: str | None) -> str:
    return f"{name}@{version}" if version else name


def server_metadata() -> dict[str, Any]:
    return {"name": "margrave", "version": margrave.__version__}


async def model_is_ready(call: Call, model: str) -> bool:
    try:
        await call.find(model, Role.PREDICT)
    except (NotFound, DamagedModel, NewerFormat, Unavailable):
        return False
    return True


async def model_metadata(call: Call, model: str) -> dict[str, Any]:
    served = await call.find(model, Role.PREDICT)
    return {
        "name": served.name,
        "versions": list(map(str, call.backend.catalog.histories.known(served.name).versions)),
        "platform": f"margrave_{served.model.info.spec.kind}",
        "inputs": _describe_inputs(served.model.info),
        "outputs": _describe_outputs(call, served.model),
    }


async def infer(
    call: Call,
    served: Served,
    size: int,
    inputs: Callable[[], Sequence[InputTensor]],
    outputs: Sequence[str],
    write: Callable[[list[OutputTensor], dict[str, int]], R],
    *,
    packed: bool,
) -> R:
    """Answer a request of `size` bytes. Without `outputs`, it gets all that its caller may see.

    `write` makes the reply from the tensors and the `counts`.
    """
    info, wanted = served.model.info, read_outputs(outputs)
    if not outputs:
        outputs = _output_names(wanted := predictions.allowed_outputs(call, served.model))

    def tensor(name: str, answers: Predictions) -> OutputTensor:
        if name != _LABEL:
            return name, "FP64", getattr(answers, name)
        labels = np.array(info.classes, object)[answers.labels]
        return name, _LABEL_TYPES[type(info.classes[0])], labels

    def reply(prediction: Prediction) -> R:
        return write([tensor(name, prediction.answers) for name in outputs], counts(prediction))

    rows = EncodedRows(size, lambda: read_inputs(inputs(), info, call.backend.limits), packed)
    return await predictions.predict(call, served, rows, wanted, reply)


def read_outputs(names: Sequence[str]) -> Output:
    wanted = Output.NONE
    for position, name in enumerate(names):
        if name not in _OUTPUTS or name in names[:position]:
            raise InvalidInput(
                f"the output {reprlib.repr(name)} is unknown or repeated; "
                f"choose from {', '.join(_OUTPUTS)}"
            )
        wanted |= _OUTPUTS[name]
    return wanted


def counts(prediction: Prediction) -> dict[str, int]:
    """The cells that were unlike those of the training table."""
    return {
        "filled_gaps": prediction.filled_gaps,
        "unseen_categories": prediction.unseen_categories,
        "out_of_range": prediction.out_of_range,
    }


def _describe_inputs(info: ModelInfo) -> list[dict[str, Any]]:
    kinds = {feature.kind for feature in info.features}
    if info.named_columns and kinds != {"number"}:
        return [
            _tensor(feature.name, "FP64" if feature.kind == "number" else "BYTES")
            for feature in info.features
            if feature.kind != "ignored"
        ]
    return [_tensor("input", "FP64" if kinds <= {"number", "ignored"} else "BYTES", info.columns)]


def _describe_outputs(call: Call, model: Model) -> list[dict[str, Any]]:
    classes = model.info.classes
    per_row = {"point_scores", "decisions"} if len(classes) == 2 else set()
    return [_tensor(_LABEL, _LABEL_TYPES[type(classes[0])])] + [
        _tensor(name, "FP64") if name in per_row else _tensor(name, "FP64", len(classes))
        for name in _output_names(predictions.allowed_outputs(call, model))[1:]
    ]


def _tensor(name: str, datatype: str, *row_shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": [-1, *row_shape]}


@cache
def _output_names(outputs: Output) -> tuple[str, ...]:
    return tuple(name for name, output in _OUTPUTS.items() if output in outputs)
