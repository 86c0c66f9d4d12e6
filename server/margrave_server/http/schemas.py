"""The JSON bodies, which check requests and make up the OpenAPI description."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12

Label = str | int | float | bool
# A list with an entry for each row, which is a list itself if it has a value for each class.
Matrix = list[float | str] | list[list[float | str]]

_CELL = {"type": ["number", "string", "boolean", "null"]}
_ROW = {
    "anyOf": [{"type": "object", "additionalProperties": _CELL}, {"type": "array", "items": _CELL}]
}


@with_config(ConfigDict(extra="forbid"))
class PredictRequest(TypedDict):
    """Rows that are all objects, or all lists. `names` names the columns of lists."""

    # Cells are checked as they become a table, where a fault can be given its row and column.
    rows: Annotated[list[Any], Field(json_schema_extra={"items": _ROW})]
    names: NotRequired[list[str]]
    missing_values: NotRequired[list[str | int | float]]
    decimal: NotRequired[Literal["point", "comma"]]
    outputs: NotRequired[
        list[Literal["decisions", "probabilities", "log_densities", "point_scores"]]
    ]


class PredictResponse(TypedDict):
    """`classes` orders the outputs' columns. A count of unusual cells is left out when it is 0."""

    version: int
    labels: list[Label]
    classes: NotRequired[list[Label]]
    decisions: NotRequired[Matrix]
    probabilities: NotRequired[Matrix]
    log_densities: NotRequired[Matrix]
    point_scores: NotRequired[Matrix]
    filled_gaps: NotRequired[int]
    unseen_categories: NotRequired[int]
    out_of_range: NotRequired[int]


class Feature(TypedDict):
    """One input column. `kind` is number, date, category, text or ignored."""

    name: str
    kind: str
    categories: list[str]


class Version(TypedDict):
    name: str
    version: int
    aliases: list[str]
    kind: str
    created: str
    rows: int


class ModelDescription(Version):
    """Without `named_columns`, rows must be lists. `spec` has the settings of the fit."""

    classes: list[Label]
    named_columns: bool
    features: list[Feature]
    spec: dict[str, Any]


class ModelList(TypedDict):
    """Pass `next_page_token` as `page_token` until it is empty."""

    models: list[Version]
    next_page_token: str


class Liveness(TypedDict):
    live: bool


class Readiness(TypedDict):
    ready: bool


class Failure(TypedDict):
    """`reason` is that of the gRPC API. `rows` and `column` locate the fault."""

    error: str
    reason: str
    request_id: str
    code: NotRequired[str]
    rows: NotRequired[list[int]]
    column: NotRequired[str]


class ServerMetadata(TypedDict):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(TypedDict):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(TypedDict):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class TensorParameters(TypedDict, total=False):
    """The binary tensor extension. Other parameters are ignored."""

    binary_data_size: Annotated[int, Field(ge=0)]
    binary_data: bool
    binary_data_output: bool


class Tensor(TensorMetadata):
    """`data` is flat or nested, in row-major order. A binary tensor has none."""

    data: NotRequired[list[Any]]
    parameters: NotRequired[TensorParameters | None]


class RequestedOutput(TypedDict):
    name: str
    parameters: NotRequired[TensorParameters | None]


class InferRequest(TypedDict):
    """One matrix of rows, or one tensor for each named column. Without `outputs`, it gets all."""

    inputs: list[Tensor]
    id: NotRequired[str | None]
    outputs: NotRequired[list[RequestedOutput] | None]
    parameters: NotRequired[TensorParameters | None]


class InferResponse(TypedDict):
    model_name: str
    model_version: str
    id: NotRequired[str]
    parameters: dict[str, int]
    outputs: list[Tensor]
