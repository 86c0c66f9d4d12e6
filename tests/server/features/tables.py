"""Tables and preparations, written briefly."""

import numpy as np
from scipy.sparse import issparse

from margrave_server.features.encoder import Cells, Training
from margrave_server.features.faults import Findings
from margrave_server.features.preparation import fit_preparation
from margrave_server.features.rules import Rules
from margrave_server.features.table import ColumnRoles, NumberColumn, Table, TextColumn


def column(cells):
    if isinstance(cells, NumberColumn | TextColumn):
        return cells
    if not any(isinstance(cell, str) for cell in cells):
        return NumberColumn(np.array([np.nan if cell is None else cell for cell in cells]))
    places = {None: -1}
    codes = [places.setdefault(cell, len(places) - 1) for cell in cells]
    return TextColumn(np.array(codes, np.int32), tuple(places)[1:])


def table(cells, first_row=0):
    """From a matrix, or a dict of lists in which None is a gap."""
    if isinstance(cells, Table):
        return cells
    if isinstance(cells, dict):
        return Table(tuple(map(column, cells.values())), tuple(cells), first_row)
    return Table(cells if issparse(cells) else np.asarray(cells), None, first_row)


def fitted(cells, weights=None, *, y=None, scale=True, missing="fill", curved=False, **roles):
    """Without `y`, every row has the same label, so nothing is related to it."""
    given, roles = table(cells), ColumnRoles(**roles)
    weights = np.ones(given.shape[0]) if weights is None else np.array(weights, float)
    labels = np.zeros(len(weights), int) if y is None else np.unique(y, return_inverse=True)[1]
    rules = Rules(roles.missing_values, refuses_missing=missing == "error")
    training = Training(Cells(given, rules), labels, weights, scale, Findings(given), curved=curved)
    return fit_preparation(training, roles)


def rows(preparation, cells):
    prepared = preparation.apply(table(cells)).rows
    return prepared.toarray() if issparse(prepared) else prepared


def prepared(cells, weights=None, **settings):
    return rows(fitted(cells, weights, **settings), cells)


def kinds(preparation):
    return {feature.name: feature.kind for feature in preparation.describe()}


def codes(preparation):
    return [notice.code for notice in preparation.warnings]
