"""Importance, contributions and novelty, by input column."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakKeyDictionary

from margrave.errors import InvalidInput, MargraveError
from margrave_server.features.output import Prepared
from margrave_server.features.table import Table
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.explanation import contributions, importance, novelty
from margrave_server.learn.explanation.reference import Reference, once
from margrave_server.service.access import Role
from margrave_server.service.calls import Call
from margrave_server.service.model import Model, check_prepared
from margrave_server.service.model_cache import Served
from margrave_server.service.offload import compute
from margrave_server.service.predictions import EncodedRows, for_rows

R = TypeVar("R")

# An answer is held as an array, as a message and as bytes.
_COPIES_OF_ANSWER = 3

_importances: WeakKeyDictionary[Model, Floats] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Explained:
    prepared: Prepared
    labels: Indices
    contributions: Floats
    baseline: Floats


def column_names(model: Model) -> tuple[str, ...]:
    return model.preparation.names or tuple(map(str, range(model.preparation.columns)))


async def importances(call: Call, reference: str, min_revision: int) -> tuple[Served, Floats]:
    served = await call.find(reference, Role.PREDICT, min_revision)
    model, preparation = served.model, served.model.preparation
    if model not in _importances:
        arguments = model.classifier, _sample(model), preparation.sources, preparation.columns
        await call.backend.compiled.wait()
        _importances[model] = await compute(importance.BUDGET, importance.importance, *arguments)
    return served, _importances[model]


async def explain(
    call: Call,
    reference: str,
    min_revision: int,
    rows: EncodedRows,
    write: Callable[[Served, Explained], R],
) -> R:
    """For the manage role, since a contribution compares a cell with those of training rows."""
    served = await call.find(reference, Role.MANAGE, min_revision)
    model, preparation = served.model, served.model.preparation

    def answer(table: Table) -> R:
        prepared = preparation.apply(table)
        try:
            return write(served, Explained(prepared, *_paths(model).explain(prepared.rows)))
        except MargraveError as error:
            error.rows = tuple(row + table.first_row for row in error.rows)
            raise

    memory = _memory(call, model, preparation.columns)
    return await for_rows(call, rows, contributions.BUDGET, memory, answer)


async def novelties(
    call: Call, reference: str, min_revision: int, rows: EncodedRows
) -> tuple[Served, Floats]:
    """For the manage role, since a low novelty suggests that a row was in the training table."""
    served = await call.find(reference, Role.MANAGE, min_revision)
    model, sample = served.model, _sample(served.model)

    def answer(table: Table) -> Floats:
        return novelty.novelty(sample, model.preparation.unclipped.apply(table).rows)

    return served, await for_rows(call, rows, novelty.cost(sample), _memory(call, model, 1), answer)


@once
def _paths(model: Model) -> contributions.Paths:
    preparation = model.preparation
    return contributions.Paths.of(
        model.classifier, _sample(model), preparation.sources, preparation.columns
    )


def _sample(model: Model) -> Reference:
    if model.reference is None:
        raise InvalidInput(
            "this model keeps no training rows to compare with, because it was imported or is from "
            "an earlier release; fit it again",
            code="no_reference",
        )
    return model.reference


def _memory(call: Call, model: Model, answers_per_row: int) -> Callable[[int], int]:
    limits = call.backend.limits

    def needed(rows: int) -> int:
        answer_bytes = 8 * rows * answers_per_row
        limits.check("bytes", answer_bytes, "bytes of answers")
        return check_prepared(model.preparation, rows, limits) + _COPIES_OF_ANSWER * answer_bytes

    return needed
