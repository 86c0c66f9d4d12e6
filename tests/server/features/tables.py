"""Tables and preparations, written briefly."""

import numpy as np
from scipy.sparse import issparse

from margrave_server.features.preparation import fit_preparation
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


def fitted(cells, weights=None, *, ignore=(), categorical=(), **settings):
    given = table(cells)
    weights = np.ones(given.shape[0]) if weights is None else np.array(weights, float)
    settings = {"scale": True, "missing": "fill"} | settings
    return fit_preparation(given, weights, ColumnRoles(ignore, categorical), **settings)


def rows(preparation, cells):
    prepared = preparation.apply(table(cells)).rows
    return prepared.toarray() if issparse(prepared) else prepared


def prepared(cells, weights=None, **settings):
    return rows(fitted(cells, weights, **settings), cells)


def kinds(preparation):
    return {feature.name: feature.kind for feature in preparation.describe()}
