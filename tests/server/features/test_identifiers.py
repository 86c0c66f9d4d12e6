"""Columns that are left out."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from margrave.errors import InvalidInput
from margrave_server.features.table import ColumnRoles, LabelColumn, LabelledTable, NumberColumn
from margrave_server.service.training_data import prepare
from tests.server.features.tables import codes, fitted, kinds, prepared, rows, table

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=1000).round(3)
SORTED = 100_000 + RANDOM.integers(1, 40, 120).cumsum()


def beside_noise(cells, name="x"):
    return {name: list(cells), "noise": NOISE[: len(cells)].tolist()}


IDENTIFIERS = {
    "row numbers": list(range(1, 13)),
    "as text": [str(row) for row in range(1000, 1060)],
    "far apart": SORTED.tolist(),
    "small and far apart": (SORTED - 100_000).tolist(),
    "falling": SORTED[::-1].tolist(),
    "shuffled": RANDOM.permutation(SORTED).tolist(),
    "one blank": [None, *SORTED.tolist()],
    "drawn from a range": RANDOM.permutation(15_000)[:1000].tolist(),
    "after a split": RANDOM.permutation(50)[:40].tolist(),
    "names": [f"name {row}" for row in range(60)],
}


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("cells", IDENTIFIERS.values(), ids=IDENTIFIERS)
def test_identifiers_are_left_out_whatever_their_name_and_where_rows_repeat(cells, copies):
    once = beside_noise(cells, "value")
    repeated = {name: column * copies for name, column in once.items()}
    for preparation in fitted(repeated), fitted(once, [copies] * len(cells)):
        assert kinds(preparation)["value"] == "ignored"
        assert (codes(preparation), preparation.warnings[0].column) == (["identifier"], "value")
        assert rows(preparation, {"noise": [1.0]}).shape == (1, 1)


def test_sorted_identifiers_with_several_rows_each_are_left_out():
    assert kinds(fitted(beside_noise(SORTED.repeat(4))))["x"] == "ignored"


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", np.arange(1, 150).repeat(3), "ignored"),
        ("x", np.random.default_rng(0).permutation(np.arange(150).repeat(3)) + 10**5, "ignored"),
        ("patient_id", np.arange(20).repeat(10), "ignored"),
        ("store_id", np.arange(15).repeat(60), "number"),
        ("age", np.arange(90).repeat(5), "number"),
    ],
)
def test_a_count_with_a_few_rows_for_each_value_is_left_out(name, cells, kind):
    assert kinds(fitted(beside_noise(cells, name)))[name] == kind


def test_a_town_that_only_its_region_stands_beside_is_no_identifier():
    towns = np.arange(300) % 60
    cells = {"town": [f"t{town}" for town in towns], "region": [f"r{town % 3}" for town in towns]}
    assert kinds(fitted(cells))["town"] == "category"


@pytest.mark.parametrize("box", [np.asarray, csr_array])
def test_row_numbers_are_left_out_of_a_matrix(box):
    matrix = RANDOM.normal(size=(300, 3))
    matrix[:, 1] = np.arange(300)
    assert kinds(fitted(box(matrix))) == {"1": "ignored"}
    assert_array_equal(prepared(box(matrix)), prepared(matrix[:, [0, 2]]))
    assert fitted(box(matrix), numeric=("1",)).width == 3


MEASUREMENTS = {
    "years": np.arange(1960, 2020),
    "ages": np.arange(18, 78),
    "grid": np.arange(-30, 30),
    "even numbers": np.arange(0, 100, 2),
    "incomes": RANDOM.integers(20_000, 120_000, 1000),
    "prices": RANDOM.integers(100_000, 999_999, 200),
    "sorted populations": np.sort(RANDOM.lognormal(13, 1.5, 200).round()),
    "sorted scores": np.sort(RANDOM.integers(3000, size=300)),
    "spreadsheet dates": 45_292 + np.random.default_rng(0).permutation(360)[:40],
    "pressures": RANDOM.normal(101_325, 500, 300).round(),
}


@pytest.mark.parametrize("cells", MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_whole_numbers_that_are_measurements_stay(cells):
    assert kinds(fitted(beside_noise(cells), y=cells > np.median(cells)))["x"] == "number"


def test_ranks_stay_where_they_say_something_or_there_are_many():
    ranks = RANDOM.permutation(300) + 1
    cells = {"noise": NOISE[:300].tolist(), "finish": ranks.tolist()}
    assert kinds(fitted(cells, y=ranks < 50))["finish"] == "number"
    assert kinds(fitted(cells | {"finish": ranks + 700_000}, y=ranks < 50))["finish"] == "ignored"
    assert fitted(np.column_stack([*RANDOM.random((5, 60)).argsort(), NOISE[:60]])).width == 6


def test_identifiers_that_look_like_a_measurement_are_known_by_their_name():
    cells = MEASUREMENTS["sorted populations"]
    for name, kind in ("customer_id", "ignored"), ("PatientID", "ignored"), ("lipid", "number"):
        assert kinds(fitted(beside_noise(cells, name)))[name] == kind


def test_identifiers_stay_if_nothing_else_varies():
    assert fitted(np.column_stack([np.arange(50), np.ones(50)])).width == 2
    preparation = fitted({"x": list("abcdef")})
    assert (preparation.width, codes(preparation)) == (6, ["only_identifiers"])


@pytest.mark.parametrize("cells", [[None] * 9, ["?"] * 9])
def test_an_empty_column_is_left_out(cells):
    assert fitted(beside_noise(cells)).describe()[0].reason == "no values"


def test_a_table_with_nothing_left_is_refused():
    with pytest.raises(InvalidInput, match=r"every column was left out \(as asked; no values"):
        fitted({"a": [None, None], "b": [1, 2]}, ignore=("b",))


def test_a_later_column_that_is_all_missing_may_have_any_type():
    preparation = fitted({"n": [1, 3], "c": ["a", "a"], "d": ["2024-01-01", "2024-01-03"]})
    for gaps in ([None], ["NA"], NumberColumn(np.array([5]), np.array([True]), is_time=True)):
        result = preparation.apply(table(dict.fromkeys("ncd", gaps)))
        assert (result.filled_gaps, result.rows.tolist()) == (3, [[0, 0, 0]])


def test_a_wide_table_of_ranks_keeps_them_all():
    assert fitted(np.column_stack([*RANDOM.random((40, 60)).argsort(), NOISE[:60]])).width == 41


def test_copies_that_have_their_own_row_numbers_count_once():
    cells = {"row": list(range(360)), "x": SORTED[RANDOM.permutation(120)].tolist() * 3}
    assert kinds(fitted(cells | {"noise": NOISE[:120].tolist() * 3}))["x"] == "ignored"


@pytest.mark.parametrize(
    ("first", "roles", "is_log"),
    [(1.77e9, {}, True), (1.77e9, {"ignore": ("t",)}, False), (0, {}, False)],
)
def test_unix_times_date_the_rows_although_they_are_left_out(first, roles, is_log):
    times = first + 420.0 * np.arange(400)
    labels = LabelColumn(np.arange(400) // 20 % 2, (0, 1))
    data = LabelledTable(table({"t": times, "drift": NOISE[:400].cumsum()}), labels)
    preparation, examples = prepare(data, ColumnRoles(**roles), scale=True)
    assert kinds(preparation)["t"] == "ignored"
    assert_array_equal(examples.timestamps, times if is_log else None)
