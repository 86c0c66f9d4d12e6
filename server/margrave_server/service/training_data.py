"""An upload as examples to learn from."""

import reprlib
from itertools import compress

import numpy as np

from margrave.errors import InvalidInput, OneClass
from margrave.specs import Missing
from margrave_server.features.labels import encode_labels
from margrave_server.features.preparation import Preparation, fit_preparation
from margrave_server.features.table import ColumnRoles, LabelledTable
from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Examples
from margrave_server.learn.work import report
from margrave_server.service.limits import job_limits
from margrave_server.service.model import check_prepared

# Beyond these, sums and products of weights overflow or vanish.
_LIGHTEST, _HEAVIEST = 1e-100, 1e100


def row_weights(data: LabelledTable) -> Floats:
    """Each row's weight. There is at least one row that counts."""
    rows = data.table.shape[0]
    if not rows:
        raise InvalidInput("the table has no rows")
    if (weights := data.weights) is None:
        return np.ones(rows)
    bad = np.flatnonzero(~((weights == 0) | ((weights >= _LIGHTEST) & (weights <= _HEAVIEST))))
    if len(bad):
        raise InvalidInput(
            f"row {bad[0]} has the sample weight {weights[bad[0]]:g}; a weight is zero, or from "
            f"{_LIGHTEST:g} to {_HEAVIEST:g}",
            rows=bad[:10],
        )
    if not weights.any():
        raise InvalidInput("every sample weight is zero")
    return weights


def prepare(
    data: LabelledTable,
    roles: ColumnRoles,
    *,
    scale: bool,
    missing: Missing = "fill",
    precomputed: bool = False,
    like: Preparation | None = None,
) -> tuple[Preparation, Examples]:
    """Rows of weight zero count as absent. With `like`, its columns and categories are kept."""
    report("preparing")
    weights = row_weights(data)
    classes, labels = encode_labels(data.labels)
    counted = np.flatnonzero(weights)
    present = np.bincount(labels[counted], minlength=len(classes)) > 0
    classes = tuple(compress(classes, present))
    if len(classes) < 2:
        raise OneClass(
            f"the labels have only one class, {reprlib.repr(classes[0])}; a classifier needs two"
        )
    if like:
        preparation = like.refit(data.table, weights, scale=scale)
    else:
        preparation = fit_preparation(
            data.table, weights, roles, scale=scale, missing=missing, precomputed=precomputed
        )
    check_prepared(preparation, len(weights), job_limits.get())
    rows = preparation.apply(data.table).rows
    if len(counted) < len(weights):
        rows, labels, weights = (
            rows[counted],
            present.cumsum()[labels[counted]] - 1,
            weights[counted],
        )
    return preparation, Examples(rows, labels, classes, weights, counted)
