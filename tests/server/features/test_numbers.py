"""Numbers that come as text: their marks, units, typos and missing values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from margrave.errors import InvalidInput, NotFinite
from margrave_server.features.number_formats import Numerals
from tests.server.features.tables import codes, fitted, kinds, prepared, rows, table


def values(cells, **settings):
    return prepared({"x": cells}, scale=False, **settings)[:, 0].tolist()


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "?", "-", "NULL", "NaN", "None", "#DIV/0!"])
def test_text_that_is_numbers_is_numeric_however_missing_is_spelt(gap):
    untidy = {"x": [" 1.5", "−2", gap, "4e1 "], "c": ["a", gap, "b", "a"]}
    clean = {"x": [1.5, -2, None, 40], "c": ["a", None, "b", "a"]}
    assert_array_equal(prepared(untidy), prepared(clean))
    assert fitted(clean).apply(table(untidy)).filled_gaps == 2


def test_truth_values_are_zero_and_one_in_any_spelling():
    truths = {"x": [True, False, False, True]}
    assert_array_equal(prepared({"x": ["TRUE", "false", "False ", "true"]}), prepared(truths))
    assert_array_equal(rows(fitted(truths), {"x": ["yes", "No", "0", "1.0"]}), prepared(truths))
    words = {"x": ["yes", "no", "no", "yes"]}
    assert_array_equal(rows(fitted(words), truths), prepared(words))


@pytest.mark.parametrize(
    ("form", "seven"),
    [
        ("{},5", 7.5),
        ("{}.234,50", 7234.5),
        ("{},234.5", 7234.5),
        ("{}\u202f000", 7000),
        ("{}'000", 7000),
        ("{},23,456", 723456),
        ("${},200", 7200),
        ("US$ {},000.50 ", 7000.5),
        ("{},50 €", 7.5),
        ("EUR {}", 7),
        ("-£{}", -7),
        ("(${}.50)", -7.5),
        ("{}%", 0.07),
        ("{}.1 mm", 7.1),
        ("{}kg", 7),
        ("{} °C", 7),
        ("{} m²", 7),
        ("{}:30", 27_000),
        ("{}h 30m", 27_000),
        ("PT{}M", 420),
        ("{} days, 0:00:01.5", 604_801.5),
    ],
)
def test_formatted_numbers_are_read(form, seven):
    assert values([form.format(value) for value in range(1, 21)])[6] == pytest.approx(seven)


@pytest.mark.parametrize(
    "form", ["{:,.2f}", "${:,.3f}", "{:.1%}", "({:_.0f})", "{:.3e}", "{!s}", "{:.4f} €"]
)
def test_a_long_column_is_read_as_its_cells_are_one_by_one(form):
    numbers = np.random.default_rng(0).normal(size=3000) * np.tile([0.5, 3000], 1500)
    texts = [form.format(number).replace("_", " ") for number in numbers]
    texts += [text.translate(str.maketrans(".,", ",.")) for text in texts]
    whole, singles = Numerals(texts), [Numerals([text]) for text in texts[::7]]
    for figure in "point", "comma", "units":
        assert_array_equal(
            getattr(whole, figure)[::7], [getattr(one, figure)[0] for one in singles]
        )


def test_durations_as_pandas_writes_them_match_their_seconds():
    spans = pd.to_timedelta([-90_000.5, 0, 3600, 200_000], "s")
    seconds = {"x": spans.total_seconds().tolist()}
    for texts in list(map(str, spans)), list(map(str, spans.to_pytimedelta())):
        assert_allclose(rows(fitted(seconds), {"x": texts}), prepared(seconds))
        assert_allclose(prepared({"x": texts}), prepared(seconds))


def test_a_later_cell_may_drop_its_unit_but_not_change_it():
    preparation = fitted({"x": [f"{value}.5 kg" for value in range(5)]}, scale=False)
    assert rows(preparation, {"x": ["3", "4 KG"]}).tolist() == [[3], [4]]
    with pytest.raises(InvalidInput, match="cannot read '4 lb'"):
        rows(preparation, {"x": ["3", "4 lb"]})


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1.234,5", "2.000"], ["1", "2"], [1234.5, 2000]),
        (["1,234", "2,500"], ["0,5", "1"], [1.234, 2.5]),
        (["1,234", "2,500"], ["0.5", "1"], [1234, 2500]),
        (["1,234", "2,500"], [0.5, 1], [1234, 2500]),
        (["1.234", "2.500"], ["0,5", "1"], [1234, 2500]),
        (["1.234", "2.500"], ["1", "2"], [1.234, 2.5]),
        (["0.5", "1.234"], ["0,5", "1"], [0.5, 1.234]),
    ],
)
def test_the_column_settles_its_decimal_mark_or_else_the_table_does(cells, other, expected):
    both = {"x": cells, "z": other}
    preparation = fitted(both, scale=False)
    assert rows(preparation, both)[:, preparation.sources == 0][:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("cell", "unsure", "point", "comma"),
    [("1,234", "", 1234, 1.234), ("1.234", "either", 1.234, 1234)],
)
def test_a_mark_that_nothing_shows_must_be_given(cell, unsure, point, comma):
    with pytest.raises(InvalidInput) as caught:
        values(["7", cell], decimal=unsure)
    assert (caught.value.rows, caught.value.setting) == ((1,), "decimal")
    assert values(["7", cell], decimal="point")[1] == point
    assert values(["7", cell], decimal="comma")[1] == comma


def test_the_model_keeps_its_decimal_mark():
    preparation = fitted({"x": ["1.234,5", "7"], "n": [1, 2]}, scale=False)
    assert rows(preparation, {"x": ["2.500"], "n": ["1.000"]}).tolist() == [[2500, 1000]]
    assert rows(preparation, {"x": ["2.25"], "n": [1]}).tolist() == [[2.25, 1]]


def test_a_model_that_saw_no_mark_goes_by_the_later_table():
    preparation = fitted({"x": [1.5, 7], "n": [1, 2]}, scale=False)
    assert rows(preparation, {"x": ["2.500"], "n": ["2,75"]}).tolist() == [[2500, 2.75]]
    assert rows(preparation, {"x": ["2.500"], "n": ["2"]}).tolist() == [[2.5, 2]]
    with pytest.raises(InvalidInput, match="decimals or for thousands"):
        rows(preparation, {"x": ["2,500"], "n": ["2"]})


@pytest.mark.parametrize("bad", ["12..5", "1_2", "12,5", "oops", "####", "2024-01-01", "3 mm"])
def test_a_typo_among_numbers_is_named(bad):
    cells = {"x": ["1.5", "2.25", bad, "7", "2"]}
    with pytest.raises(InvalidInput, match=r"row 102, column 'x'.*categorical") as caught:
        fitted(table(cells, first_row=100))
    assert repr(bad) in caught.value.message
    assert kinds(fitted(cells, categorical=("x",)))["x"] == "category"


def test_one_error_lists_every_column_with_typos():
    good = [str(value % 9) for value in range(40)]
    with pytest.raises(InvalidInput, match=r"'a'.*'1\.\.2'.*'c' has '4O'"):
        fitted({"a": [*good, "1..2"], "b": [*good, "3"], "c": ["4O", *good]})


def test_a_word_among_whole_numbers_is_a_typo_only_if_their_order_matters():
    ages = np.arange(200) % 40
    cells = {"x": ["abc", *map(str, ages[1:])]}
    with pytest.raises(InvalidInput, match="'abc'"):
        fitted(cells, y=ages > 20)
    preparation = fitted(cells, y=ages % 2)
    assert kinds(preparation) == {"x": "category"}
    assert codes(preparation) == ["not_numbers", "key_column"]


def test_a_repeated_word_among_measurements_is_missing():
    cells = {"x": ["Unknown"] * 5 + [f"{value}.5" for value in range(30)]}
    preparation = fitted(cells)
    assert kinds(preparation) == {"x": "number"}
    assert preparation.apply(table({"x": ["unknown", "3"]})).filled_gaps == 1


def test_5000_bad_cells_give_the_first_few_and_the_count():
    with pytest.raises(InvalidInput, match=r"rows 0, 1, 2, 3, 4 and 4,995 more") as caught:
        rows(fitted({"x": [1, 2]}), {"x": ["bad" * 500] * 5000 + ["1"]})
    assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    "levels",
    [
        ("0", "1", "2", "3+"),
        ("36 months", "60 months"),
        ("2D", "3D"),
        ("1st", "2nd", "3rd"),
        ("10-19", "20-29"),
        ("A", "B", "7"),
        ("02134", "10001", "94110"),
        ("KL 4000", "700000", "700037"),
        ("12345678901234567", "12345678901234568"),
        [f"{number}A" for number in range(20)],
        [f"{90000 + number}" for number in range(28)] + ["90000-1234"],
        [f"{250 + number}.1" for number in range(28)] + ["V10"],
    ],
)
def test_codes_and_levels_are_categories(levels):
    assert fitted({"x": list(levels) * 4}).width == len(levels)


@pytest.mark.parametrize("text", ["Rs. 1,500", "INR 1500", "1,500円", "$1.5K", "€0.0015M"])
def test_other_currencies_and_their_multiples_are_numbers(text):
    assert prepared({"x": [text, "7"]}, scale=False)[:, 0].tolist() == [1500, 7]


def test_infinity_as_text_is_refused():
    with pytest.raises(NotFinite, match="row 1, column 'x': the value is infinite"):
        prepared({"x": ["1", "-Inf", "?"]})


def test_the_callers_missing_values_hold_for_every_type_and_container():
    cells = {"x": [1, -999, 3], "c": ["a", "-999", "unknown"], "d": ["2024-01-01"] * 3}
    preparation = fitted(cells, missing_values=("-999", "Unknown", "1900-01-01"), scale=False)
    assert preparation.describe()[1].categories == ("a",)
    later = {"x": ["-999,0", "UNKNOWN"], "c": [-999, None], "d": ["1900-01-01", "-999"]}
    assert preparation.apply(table(later)).filled_gaps == 6
    matrix = np.array([[-99.9], [1], [3]], np.float32)
    assert prepared(matrix, missing_values=("-99.9",), scale=False).tolist() == [[2], [1], [3]]


def test_a_later_table_in_another_notation_is_known_by_the_columns_that_had_the_same_mark():
    cells = {"x": ["1,234.5", "2"], "z": ["1.5", "2.5"], "own": ["1,5", "2,5"]}
    preparation = fitted(cells, scale=False)
    for z, x in ("45,4", 3525), ("45", 3.525):
        assert rows(preparation, {"x": ["3.525"], "z": [z], "own": ["1,5"]})[0, 0] == x
