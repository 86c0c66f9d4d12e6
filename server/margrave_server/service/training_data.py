"""An upload as examples to learn from, or to score a model on."""

import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from margrave.errors import InvalidInput, Notice, OneClass
from margrave.specs import FeatureWeights, Label, Missing, Spec
from margrave_server.features.categories import factorise
from margrave_server.features.encoder import Cells, Training
from margrave_server.features.faults import Findings
from margrave_server.features.inference import read_order
from margrave_server.features.labels import fit_labels, match_labels
from margrave_server.features.names import named_by
from margrave_server.features.numbers import read_weights
from margrave_server.features.preparation import Preparation, fit_preparation, for_kernel_values
from margrave_server.features.reshape import take
from margrave_server.features.rules import Rules
from margrave_server.features.table import ColumnRoles, LabelledTable, Table, TextColumn
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples, counts_of
from margrave_server.learn.timestamps import find_timestamp
from margrave_server.learn.work import report
from margrave_server.service.limits import job_limits
from margrave_server.service.model import Model, check_prepared

# Beyond these, sums and products of weights overflow or vanish.
_LIGHTEST, _HEAVIEST = 1e-100, 1e100


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows that have a label. `classes` has the model's, and then any unseen ones."""

    table: Table
    classes: tuple[Label, ...]
    truth: Indices
    weights: Floats
    warnings: tuple[Notice, ...]


def row_weights(data: LabelledTable, decimal: str) -> Floats:
    """Each row's weight. There is at least one row that counts."""
    rows = data.table.shape[0]
    if not rows:
        raise InvalidInput("the table has no rows", code="no_rows")
    if (weights := data.weights) is None:
        return np.ones(rows)
    if isinstance(weights, TextColumn):
        weights = read_weights(data, decimal)
    # A row without a label is refused or skipped for that, so it needs no weight.
    weights = np.where(np.isnan(weights) & (data.labels.codes < 0), 0, weights)
    bad = np.flatnonzero(~((weights == 0) | ((weights >= _LIGHTEST) & (weights <= _HEAVIEST))))
    if len(bad):
        first = "missing" if np.isnan(weights[bad[0]]) else f"{weights[bad[0]]:g}"
        raise InvalidInput(
            f"the sample weight is {first}; a weight is zero, or from "
            f"{_LIGHTEST:g} to {_HEAVIEST:g}",
            code="bad_weight",
            rows=bad,
        )
    if not weights.any():
        raise InvalidInput("every sample weight is zero", code="bad_weight")
    return weights


def scored_rows(data: LabelledTable, model: Model) -> ScoredRows:
    weights = row_weights(data, data.table.decimal)
    rules = model.preparation.rules.also_missing(data.table.missing_values)
    labels = match_labels(data.labels, model.info.classes, rules)
    kept = np.flatnonzero(labels.positions >= 0)
    if not weights[kept].any():
        raise InvalidInput("every labelled row has a sample weight of zero", code="bad_weight")
    table = data.table if len(kept) == len(weights) else take(data.table, kept)
    return ScoredRows(table, labels.classes, labels.positions[kept], weights[kept], labels.warnings)


def prepare(
    data: LabelledTable,
    roles: ColumnRoles,
    *,
    scale: bool,
    missing: Missing = "fill",
    precomputed: bool = False,
    feature_weights: FeatureWeights | None = None,
    like: Model | None = None,
    curved: bool = False,
) -> tuple[Preparation, Examples]:
    """Rows of weight zero count as absent.

    Args:
        like: A model whose columns and classes stay.
        curved: The model need not be a hyperplane in the input's units.
    """
    report("preparing")
    table = data.table
    missing_values = roles.missing_values + table.missing_values
    roles = replace(roles, missing_values=missing_values, decimal=roles.decimal or table.decimal)
    weights = row_weights(data, roles.decimal)
    counts = counts_of(weights)
    if like:
        rules = like.preparation.rules.also_missing(table.missing_values)
        labels = match_labels(data.labels, like.info.classes, rules).among(weights > 0)
    else:
        rules = Rules(missing_values, refuses_missing=missing == "error")
        labels = fit_labels(data.labels, counts * (weights > 0), roles, rules)
    if len(classes := labels.classes) < 2:
        only = f"only one class, {reprlib.repr(classes[0])}" if classes else "no class"
        raise OneClass(f"the labels have {only}; a classifier needs two", code="one_class")
    positions = labels.positions
    if len(kept := np.flatnonzero(positions >= 0)) < len(positions):
        table = take(table, kept)
        positions, weights, counts = positions[kept], weights[kept], counts[kept]
    training = Training(
        Cells(table, rules), positions, weights, scale, Findings(table), roles.measured, curved
    )
    if precomputed:
        preparation = for_kernel_values(data.table, roles)
    elif like:
        preparation = like.preparation.rescale(table, positions, weights, scale=scale)
    else:
        preparation = fit_preparation(training, roles)
    preparation = replace(preparation, warnings=(*labels.warnings, *preparation.warnings))

    examples = Examples(np.empty((len(kept), 0)), positions, classes, weights, kept, counts)
    examples = _with_rows(examples, preparation, table, feature_weights)
    if roles.groups:
        examples = replace(examples, groups=_read_groups(training.cells, roles.groups))
    if roles.order_by:
        examples = replace(examples, order=read_order(training, roles))
    if not (roles.groups or roles.order_by):
        examples = replace(examples, timestamps=find_timestamp(examples, training.times))
    return preparation, examples


def prepare_fold(
    whole: Preparation, table: Table, examples: Examples, spec: Spec
) -> tuple[Preparation, Examples]:
    """Some of a table's examples, prepared from their own rows alone."""
    table = take(table, examples.origins)
    preparation = whole.refit(table, examples.labels, examples.weights, scale=spec.scale)
    weights = getattr(spec, "feature_weights", None)
    return preparation, _with_rows(examples, preparation, table, weights)


def _with_rows(
    examples: Examples, preparation: Preparation, table: Table, weights: FeatureWeights | None
) -> Examples:
    check_prepared(preparation, len(examples), job_limits.get())
    sources, factors = preparation.sources, None
    if isinstance(weights, Mapping):
        names, columns = preparation.names, preparation.columns
        factors = np.ones(columns)
        named = named_by("feature_weights", list(map(str, weights)), names, columns)
        factors[named] = list(weights.values())
        factors = factors[sources]
    rows = preparation.apply(table).rows
    return replace(
        examples, rows=rows, sources=sources, feature_weights=factors, names=preparation.names
    )


def _read_groups(cells: Cells, name: str) -> Indices:
    """Ids from zero, in the order of the groups' names. A row without a group is one by itself."""
    (column,) = named_by("groups", [name], cells.table.names, cells.table.shape[1])
    keys, codes = factorise(cells.column(column), cells.rules, declared=True)
    ranks = np.argsort(sorted(range(len(keys)), key=keys.__getitem__))
    groups = np.where(codes < 0, len(keys) + np.arange(len(codes)), np.append(ranks, -1)[codes])
    return np.unique(groups, return_inverse=True)[1]
