"""Columns that span many orders of magnitude."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.preprocessing import StandardScaler

from margrave.errors import InvalidInput, NotFinite
from tests.server.features.tables import codes, fitted, prepared, rows

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=(3000, 1))
SKEWED = {
    "amounts": (np.exp(3 * Z + 7.5), 10),
    "counts": (np.floor(np.exp(3 * Z + 2)), 1),
    "gains and losses": (np.exp(2 * Z + 5) * RANDOM.choice([-1, 1], Z.shape), 1),
}


@pytest.mark.parametrize(("cells", "knee"), SKEWED.values(), ids=SKEWED)
def test_a_skewed_column_is_read_as_its_logarithm(cells, knee):
    preparation = fitted(cells, curved=True)
    assert (preparation.describe()[0].reason, codes(preparation)) == ("uses its logarithm", [])
    expected = StandardScaler().fit_transform(np.sign(cells) * np.log1p(np.abs(cells) / knee))
    assert_allclose(rows(preparation, cells), expected, atol=1e-9)
    assert_array_equal(prepared(csr_array(cells), curved=True), rows(preparation, cells))


@pytest.mark.parametrize("settings", [{"curved": False}, {"scale": False}, {"numeric": ("0",)}])
def test_a_hyperplane_or_the_caller_keeps_it_as_it_is(settings):
    assert fitted(np.exp(3 * Z), **{"curved": True} | settings).describe() == ()


@pytest.mark.parametrize(
    "cells",
    [
        np.exp(Z),
        RANDOM.exponential(size=Z.shape),
        np.where(Z > 0.5, 99_999, Z),
        np.where(Z > 0, np.exp(4 * Z), 0) * (Z > 0.3),
    ],
    ids=["mild", "exponential", "placeholder", "mostly zero"],
)
def test_other_columns_stay_as_they_are(cells):
    assert_array_equal(prepared(cells, curved=True), prepared(cells))


def test_missing_and_infinite_cells_are_known_before_the_logarithm():
    preparation = fitted(np.exp(3 * Z), curved=True, missing_values=("-1",))
    assert rows(preparation, [[-1], [np.nan]]).tolist() == [[0], [0]]
    assert np.isfinite(rows(preparation, [[1e308], [-1e308]])).all()
    with pytest.raises(NotFinite):
        rows(preparation, [[np.inf]])


def test_a_logarithm_has_no_coefficient_in_the_inputs_units():
    with pytest.raises(InvalidInput, match=r"column 0 as a logarithm.*linear"):
        _ = fitted(np.exp(3 * Z), curved=True).units


def test_other_numbers_still_show_a_later_tables_decimal_mark():
    preparation = fitted({"pay": np.exp(3 * Z[:, 0]), "size": Z[:, 0]}, curved=True)
    written = rows(preparation, {"pay": ["2.500"], "size": ["0,5"]})
    assert_array_equal(written, rows(preparation, {"pay": [2500], "size": [0.5]}))
