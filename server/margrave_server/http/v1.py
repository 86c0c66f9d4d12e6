"""/v1: predictions for plain rows, descriptions of models, and health."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
from pydantic import TypeAdapter

from margrave.errors import InvalidInput, Malformed, WrongColumns
from margrave.results.model import ModelInfo, ModelVersion
from margrave_server.features.table import Table
from margrave_server.http import schemas
from margrave_server.http.call import HttpCall, Reply, json_reply
from margrave_server.http.routes import Route
from margrave_server.inference.protocol import counts, read_outputs
from margrave_server.service import predictions, registry
from margrave_server.service.limits import Limits
from margrave_server.service.model import Prediction
from margrave_server.service.model_cache import Served
from margrave_server.service.offload import offload
from margrave_server.service.predictions import EncodedRows
from margrave_server.service.typed_rows import table_of_rows

_REQUEST = TypeAdapter(schemas.PredictRequest)


async def predict(call: HttpCall) -> Reply:
    """Classify rows."""
    served = await predictions.find(call, call.path["model"])
    body = await call.body()
    request = await call.parse(body, _REQUEST)
    rows = EncodedRows(len(body), partial(_read, request, served.model.info, call.backend.limits))
    names = list(dict.fromkeys(request.get("outputs", ())))
    write = partial(_write, served, names)
    return await predictions.predict(call, served, rows, read_outputs(names), write)


async def get_model(call: HttpCall) -> Reply:
    """Describe one version."""
    return await offload(_describe, await registry.describe(call, call.path["model"]))


async def list_models(call: HttpCall) -> Reply:
    """List versions, a page at a time."""
    query = call.query
    try:
        size = int(query.get("page_size", 0))
    except ValueError:
        raise InvalidInput("page_size must be a whole number") from None
    page, token = await registry.page(
        call, query.get("name", ""), size, query.get("page_token", "")
    )
    models = [_version(each, each.kind) for each in page]
    return json_reply(schemas.ModelList(models=models, next_page_token=token))


async def health(call: HttpCall) -> Reply:
    """Whether the server should be sent calls. If not, the status is 503."""
    ready = call.backend.lifecycle.ready
    return json_reply(schemas.Readiness(ready=ready), 200 if ready else 503)


ROUTES = [
    Route(
        "/v1/models/{model}:predict",
        "Predict",
        predict,
        schemas.PredictResponse,
        schemas.PredictRequest,
    ),
    Route("/v1/models/{model}", "GetModel", get_model, schemas.ModelDescription),
    Route(
        "/v1/models",
        "ListModels",
        list_models,
        schemas.ModelList,
        query=("name", "page_size", "page_token"),
    ),
    Route("/v1/health", "Check", health, schemas.Readiness, is_open=True),
]


def _read(request: schemas.PredictRequest, info: ModelInfo, limits: Limits) -> Table:
    if not (rows := request["rows"]):
        return Table(np.empty((0, info.columns)))
    if isinstance(rows[0], dict) and not info.named_columns:
        raise WrongColumns(
            "this model's columns have no names, and an object's keys have no order; "
            "send each row as a list"
        )
    names = tuple(request.get("names", ())) or None
    table = table_of_rows(rows, names, limits)
    if names and len(names) != table.shape[1]:
        raise Malformed(f"there are {len(names)} names for {table.shape[1]} columns")
    spellings = tuple(map(str, request.get("missing_values", ())))
    return table.written_with(spellings, request.get("decimal", ""))


def _write(served: Served, outputs: Sequence[str], prediction: Prediction) -> Reply:
    answers, classes = prediction.answers, served.model.info.classes
    labels = [classes[position] for position in answers.labels.tolist()]
    reply: dict[str, object] = {"version": served.version, "labels": labels}
    if outputs:
        reply |= {"classes": classes} | {name: getattr(answers, name) for name in outputs}
    return json_reply(reply | {name: n for name, n in counts(prediction).items() if n})


def _version(model: ModelInfo | ModelVersion, kind: str) -> schemas.Version:
    return {
        "name": model.name,
        "version": model.version,
        "aliases": list(model.aliases),
        "kind": kind,
        "created": model.created,
        "rows": model.rows,
    }


def _describe(info: ModelInfo) -> Reply:
    description: schemas.ModelDescription = {
        **_version(info, info.spec.kind),
        "classes": list(info.classes),
        "named_columns": info.named_columns,
        "features": [
            {"name": each.name, "kind": each.kind, "categories": list(each.categories)}
            for each in info.features
        ],
        "spec": asdict(info.spec),
    }
    return json_reply(description)
