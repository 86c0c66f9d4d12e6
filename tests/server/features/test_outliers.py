"""Outliers, placeholders, values out of range, and missing-value indicators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.preprocessing import StandardScaler

from tests.server.features.tables import codes, fitted, prepared, rows, table

RANDOM = np.random.default_rng(0)
COLUMNS = {
    "normal": RANDOM.normal(size=1000),
    "ages": RANDOM.integers(18, 90, 1000),
    "grades": RANDOM.integers(1, 6, 1000),
    "ticks": RANDOM.integers(2, size=1000),
    "mostly zero": RANDOM.gamma(2, size=1000) * (RANDOM.random(1000) < 0.2),
}


@pytest.mark.parametrize("bad", [[99_999], [-1e300], [5e3, 7e4, -9e5], [-9999] * 300])
@pytest.mark.parametrize("clean", COLUMNS.values(), ids=COLUMNS)
def test_outliers_do_not_flatten_their_column(clean, bad):
    spoilt = np.append(clean, bad)[:, None]
    preparation = fitted(spoilt)
    result = rows(preparation, spoilt)
    assert_allclose(result[:1000], prepared(clean[:, None]), atol=1e-9)
    assert np.abs(result[1000:]).max() < np.abs(result[:1000]).max() + 1.5
    assert preparation.warnings[0].rows[0] == 1000


@pytest.mark.parametrize(
    "cells",
    [
        RANDOM.lognormal(size=30_000),
        RANDOM.normal(size=200) + 100 * (np.arange(200) % 2),
        np.tile([1, 10, 100, 1000], 50),
    ],
    ids=["long tail", "two clusters", "doses"],
)
def test_a_clean_column_is_plainly_standardised(cells):
    assert_allclose(
        prepared(cells[:, None]), StandardScaler().fit_transform(cells[:, None]), atol=1e-9
    )


def test_a_far_cluster_stays_apart_from_the_rest():
    cells = np.append(RANDOM.random(500), 1000 + RANDOM.random(10))
    result = prepared(cells[:, None])[:, 0]
    assert result[500:].min() > result[:500].max() + 0.9


@pytest.mark.parametrize("box", [np.asarray, csr_array])
def test_a_placeholder_is_a_missing_value_even_if_it_is_zero(box):
    years = RANDOM.integers(1950, 2020, 200).astype(float)
    unknown = np.arange(200) < 40
    expected = prepared(np.where(unknown, np.nan, years)[:, None], y=unknown)
    assert expected.shape == (200, 2)
    assert_allclose(prepared(box(np.where(unknown, 0, years)[:, None]), y=unknown), expected)


def test_zero_is_a_value_where_most_rows_have_it():
    cells = np.where(np.arange(200) < 150, 0, RANDOM.uniform(9, 10, 200))[:, None]
    assert (codes(fitted(cells)), prepared(cells)[:150].any()) == ([], False)


def test_only_values_far_outside_the_training_range_move_to_its_edge():
    sizes = np.tile([7.0, 8, 9], 20)[:, None]
    later = np.array([[10], [27], [-100], [1e300]])
    result = fitted(sizes).apply(table(later))
    assert result.out_of_range == 3
    assert_allclose(result.rows[:, 0], [2 / sizes.std(), 1.25, -1.25, 1.25])
    assert rows(fitted(sizes).unclipped, later)[1, 0] == pytest.approx(19 / sizes.std())
    unscaled = fitted(np.vstack([sizes, later[:3]]), scale=False).apply(table(later[:3]))
    assert (unscaled.rows.tolist(), unscaled.out_of_range) == (later[:3].tolist(), 0)


def test_a_smaller_unit_is_out_of_range_unless_the_column_comes_near_zero():
    grams = np.column_stack([RANDOM.uniform(2700, 6300, 200), RANDOM.uniform(1, 6300, 200)])
    assert fitted(grams).apply(table(grams / 1000)).out_of_range == 200


@pytest.mark.parametrize("scale", [True, False])
def test_a_missing_value_is_marked_where_it_says_something(scale):
    ticked = np.arange(40) % 2 == 0
    cells = {"x": [1 if tick else None for tick in ticked]}
    assert_array_equal(prepared(cells, y=ticked, scale=scale)[:, 1] == 0, ticked)
    assert fitted(cells, y=np.arange(40) < 20, scale=scale).width == 2
    cells = {"x": [at / 7 if tick else None for at, tick in enumerate(ticked)]}
    assert fitted(cells, y=ticked, scale=scale).width == 2
    unrelated = fitted(cells, y=np.arange(40) < 20, scale=scale)
    assert (unrelated.width, codes(unrelated)) == (1, ["imputed"])


@pytest.mark.parametrize("other", [[0.5, 1.5], ["a", "b"]])
def test_a_missing_value_is_marked_where_its_effect_reverses_with_another_column(other):
    missing, side = np.arange(80) % 2 == 0, np.arange(80) // 40
    cells = {"x": np.where(missing, np.nan, RANDOM.random(80)).tolist()}
    assert not len(fitted(cells, y=missing ^ side).encoders[0].indicated)
    cells["other"] = [other[at] for at in side]
    assert fitted(cells, y=missing ^ side).encoders[0].indicated.tolist() == [0]


@pytest.mark.parametrize(
    ("offset", "spread", "is_time"), [(2020, 1, 0), (2015, 9, 1), (1.7e9, 1, 0), (1.7e9, 1e5, 1)]
)
def test_a_measurement_with_an_offset_is_no_time(offset, spread, is_time):
    preparation = fitted(offset + spread * np.linspace(0, 1, 50)[:, None] ** 1.1)
    assert (rows(preparation, [[offset + 1.5 * spread]]).item() <= 2) == is_time


def test_a_count_that_rises_along_a_log_stays_within_its_training_range():
    weeks = np.arange(10.0).repeat(12)[:, None]
    assert rows(fitted(weeks), [[15]]).item() == 1.75
    assert rows(fitted(RANDOM.permutation(weeks)), [[15]]) == pytest.approx(10.5 / weeks.std())


def test_a_missing_value_is_marked_in_a_table_too_small_for_a_test():
    assert fitted({"x": [1, 2, None]}, y=[0, 0, 1]).width == 2


@pytest.mark.parametrize("box", [np.asarray, csr_array])
@pytest.mark.parametrize("first", [2007, 202401, 20240101, 45_000])
def test_numbers_that_count_time_stay_within_their_training_range(first, box):
    times = first + np.tile([0.0, 1, 2], 20)[:, None]
    result = fitted(box(times)).apply(table(box(first + np.array([[2.0], [4], [20]]))))
    assert result.out_of_range == 1
    assert_allclose(result.rows[:, 0], [1 / times.std(), 1.25, 1.25], rtol=1e-6)
    assert rows(fitted(times, numeric=("0",)), [[first + 4]]) == pytest.approx(3 / times.std())
