"""What a column is taken for, at the fit and later."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from margrave.errors import InvalidInput, NotFinite
from margrave_server.features.table import NumberColumn, Table, TextColumn
from tests.server.features.tables import fitted, kinds, prepared, rows, table

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=60).round(3).tolist()


def beside_noise(cells):
    return {"noise": NOISE[: len(cells)], "x": cells}


@pytest.mark.parametrize("gap", ["", " ", "NA", "n/a", "?", "-", "NULL", "NaN", "None", "#N/A"])
def test_text_that_is_numbers_is_numeric_whatever_the_gap(gap):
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


def test_iso_dates_and_times_are_the_same_seconds():
    texts = ["1970-01-02", "1970-01-01T01:00:00+01:00", "NA", "1970-01-01 00:01:00.5Z"]
    times = NumberColumn(np.array([86400, 0, np.nan, 60.5]), is_time=True)
    preparation = fitted({"x": texts}, scale=False)
    assert kinds(preparation) == kinds(fitted({"x": times})) == {"x": "date"}
    assert_array_equal(rows(preparation, {"x": texts})[[0, 1, 3], 0], [86400, 0, 60.5])
    assert_array_equal(rows(preparation, {"x": times}), rows(preparation, {"x": texts}))
    for later in (["01/02/2024"], [20240102], ["2024-13-01"]):
        with pytest.raises(InvalidInput, match=r"column 'x'.*row 0.*2024-01-31"):
            rows(preparation, {"x": later})


@pytest.mark.parametrize(
    "form",
    [
        *("{}/3/2024", "{}.03.24", "2024/3/{}", "{} March 2024", "Mar {}, 2024", "{}-Mar-24"),
        *("3/{}/2024 4:05 PM", "Mon, {} Mar 2024 10:00:00 GMT", "1{}:30", "2024-0{}", "{}-Mar"),
    ],
)
def test_other_dates_are_left_out_with_a_notice(form):
    preparation = fitted(beside_noise([form.format(day % 4 + 1) for day in range(20)]))
    assert kinds(preparation)["x"] == "ignored"
    assert "left out column 'x': dates" in preparation.warnings[0]


@pytest.mark.parametrize("bad", ["12..5", "1_2", "12,5", "oops", "#DIV/0!", "2024-01-01"])
def test_a_bad_cell_among_numbers_is_named(bad):
    cells = beside_noise(["1.5", "2", bad, "7", "2"])
    with pytest.raises(InvalidInput, match=r"column 'x'.* in row 102;.*`categorical`") as caught:
        fitted(table(cells, first_row=100))
    assert (caught.value.rows, caught.value.column) == ((102,), "x")
    assert repr(bad) in str(caught.value)
    assert kinds(fitted(cells, categorical=("x",)))["x"] == "category"
    with pytest.raises(InvalidInput, match=r"column 'x'.* in row 2;.*`categorical`"):
        rows(fitted(beside_noise([1.0, 2.0])), cells)


@pytest.mark.parametrize("good", [1000, 20_000])
def test_5000_bad_cells_give_the_first_few_and_the_count(good):
    with pytest.raises(InvalidInput, match=r"5,000 rows, starting with rows 0, 1,") as caught:
        fitted({"x": ["bad" * 500] * 5000 + [f"{value}.5" for value in range(good)]})
    assert len(str(caught.value)) < 400
    assert caught.value.rows == (0, 1, 2, 3, 4)


@pytest.mark.parametrize(
    "form",
    [
        *("{},5", "{},234", "{}.234,50", "{} 000", "{}'000", "${}", "US$ {},000.50", "{} €"),
        *("{}.1 mm", "{}kg", "{}%", "({}.5)", "-£{}", "{} °C", "{} km/h", "<{}", "{} m²", "EUR {}"),
    ],
)
def test_formatted_numbers_never_become_categories_silently(form):
    with pytest.raises(InvalidInput, match="looks like a column of numbers"):
        fitted(beside_noise([form.format(value % 20 + 1) for value in range(60)]))


@pytest.mark.parametrize(
    "levels",
    [("0", "1", "2", "3+"), ("36 months", "60 months"), [f"5 ft {n} in" for n in range(15)]],
)
def test_worded_levels_are_categories_with_a_notice(levels):
    preparation = fitted(beside_noise(levels * 4))
    assert kinds(preparation)["x"] == "category"
    assert "'x' was read as categories" in preparation.warnings[0]


@pytest.mark.parametrize(
    "levels", [("1st", "2nd", "3rd"), ("10-19", "20-29"), ("A", "B", "7"), ("jan", "may"), "mf"]
)
def test_words_are_categories(levels):
    preparation = fitted(beside_noise(list(levels) * 10))
    assert (kinds(preparation)["x"], preparation.warnings) == ("category", ())


def test_infinity_as_text_is_refused():
    with pytest.raises(NotFinite, match="column 'x' is infinite in row 1"):
        prepared({"x": ["1", "-Inf", "?"]})


def test_spaces_and_case_do_not_matter_in_categories():
    clean = {"x": ["male", "new york", "male", "é"]}
    untidy = {"x": ["Male ", "New\xa0 York", " MALE", "E\u0301"]}
    assert_array_equal(prepared(untidy), prepared(clean))
    assert_array_equal(rows(fitted(clean), untidy), prepared(clean))


def test_a_number_matches_its_text():
    numbers, texts = {"x": [7, 1234, 7, 0.5]}, {"x": ["7", "01234", "7.0", "0.50"]}
    for first, later in ((numbers, texts), (texts, numbers)):
        preparation = fitted(first, categorical=("x",))
        assert preparation.width == 3
        assert_array_equal(rows(preparation, later), rows(preparation, first))
    assert fitted({"x": ["01", "1", str(2**60), str(2**60 + 1)]}, categorical=("x",)).width == 4


def test_a_column_sent_as_categories_stays_so():
    codes = TextColumn(np.array([0, 1, 3, -7], np.int32), ("1", "2", "unused", "None"), True)
    assert fitted({"x": codes}).describe()[0].categories == ("1", "2", "none")


def test_unseen_categories_and_gaps_are_counted_and_mark_nothing():
    result = fitted({"x": list("abab")}).apply(table({"x": ["b", "z", None, "z"]}))
    assert (result.filled_gaps, result.unseen_categories) == (1, 2)
    assert_array_equal(result.rows != 0, [[0, 1], [0, 0], [0, 0], [0, 0]])


def test_past_100_categories_the_rarest_share_one():
    postcodes = [f"P{code}" for code in RANDOM.integers(30_000, size=100_000)]
    cells = {"x": ["common"] * 50 + postcodes[50:]}
    preparation = fitted(cells)
    result = preparation.apply(table(cells))
    assert (result.rows.shape, result.rows.nnz) == ((100_000, 101), 100_000)
    assert result.unseen_categories == 0
    assert "common" in preparation.describe()[0].categories
    assert "100 commonest" in preparation.warnings[0]
    later = preparation.apply(table({"x": ["never seen"]}))
    assert (later.unseen_categories, later.rows.indices.tolist()) == (1, [100])


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (list(range(1, 13)), "row numbers"),
        ([str(row) for row in range(1000, 1060)], "row numbers"),
        ([f"name {row}" for row in range(60)], "different text"),
        ([None] * 9, "no values"),
        (["?"] * 9, "no values"),
    ],
)
def test_identifiers_and_empty_columns_are_left_out(cells, reason):
    preparation = fitted(beside_noise(cells))
    assert f"left out column 'x': {reason}" in preparation.warnings[0]
    assert reason in preparation.describe()[1].reason
    assert rows(preparation, {"noise": [1.0]}).shape == (1, 1)


@pytest.mark.parametrize("box", [np.asarray, csr_array])
def test_row_numbers_are_left_out_of_a_matrix(box):
    matrix = RANDOM.normal(size=(300, 3))
    matrix[:, 1] = np.arange(300)
    assert kinds(fitted(box(matrix))) == {"1": "ignored"}
    assert_array_equal(prepared(box(matrix)), prepared(matrix[:, [0, 2]]))
    matrix[-1, 1] = 5
    assert fitted(box(matrix)).width == 3


@pytest.mark.parametrize(
    "matrix",
    [
        [[0, 0.5], [1, 0.1], [2, 0.7]],
        np.arange(50)[:, None],
        np.column_stack([np.arange(50), np.ones(50)]),
        np.arange(100).reshape(50, 2),
        np.column_stack([*RANDOM.random((5, 60)).argsort(), NOISE]),
        np.column_stack([np.arange(1960, 2020), NOISE]),
        np.column_stack([np.arange(18, 78), NOISE]),
        np.column_stack([np.arange(-30, 30), NOISE]),
        np.column_stack([np.argsort(NOISE[:20]), NOISE[:20]]),
    ],
    ids=["tiny", "alone", "varying alone", "even", "ranks", "years", "ages", "grid", "few ranks"],
)
def test_whole_numbers_that_may_be_measurements_stay(matrix):
    assert fitted(matrix).width == np.shape(matrix)[1]


@pytest.mark.parametrize(
    ("name", "first", "kind"),
    [
        ("PassengerId", 892, "ignored"),
        ("Unnamed: 0", 500, "ignored"),
        ("day_id", 1, "ignored"),
        ("patient", 1, "ignored"),
        ("humidity", 30, "number"),
        ("Rank", 1, "number"),
        ("dose_mg", 0, "number"),
    ],
)
def test_a_name_tells_row_numbers_from_a_measurement(name, first, kind):
    assert kinds(fitted({name: first + np.arange(60), "x": NOISE}))[name] == kind


@pytest.mark.parametrize("size", [40, 300])
def test_shuffled_numbers_count_the_rows_only_at_the_left(size):
    random = np.random.default_rng(1)
    ranks, noise = random.permutation(size) + 1, random.normal(size=size)
    split = random.permutation(size * 5 // 4)[:size]
    names = [f"name {row}" for row in range(size)]
    assert kinds(fitted({"noise": noise, "finish": ranks}))["finish"] == "number"
    assert fitted(np.column_stack([noise, ranks])).width == 2
    assert kinds(fitted({"who": names, "patient": split, "x": noise}))["patient"] == "ignored"
    assert kinds(fitted({"noise": noise, "row no": ranks}))["row no"] == "ignored"


def test_the_warning_says_how_to_keep_a_measurement():
    assert "`numeric`" in fitted({"x": np.arange(60), "noise": NOISE}).warnings[0]
    for name in ("x value", "Voltage", "gap_mm"):
        assert fitted({name: np.arange(60), "noise": NOISE}).width == 2


@pytest.mark.parametrize(
    ("name", "step", "width"),
    [
        ("customer_id", 37, 1),
        ("ID", 37, 1),
        ("Unnamed: 0", 5, 1),
        ("price_index", 37, 2),
        ("lipid", 37, 2),
        ("id", 0.37, 2),
        ("shop_id", 0, 2),
    ],
)
def test_identifiers_that_are_far_apart_are_known_by_name(name, step, width):
    cells = 1000 + step * np.arange(60)
    assert fitted({"noise": NOISE, name: cells}).width == width
    assert fitted(Table(np.column_stack([NOISE, cells]), ("noise", name))).width == width


def test_unique_text_stays_if_it_is_the_only_column():
    preparation = fitted({"x": list("abcdef")})
    assert preparation.width == 6
    assert "only different text" in preparation.warnings[0]


def test_a_table_with_nothing_left_is_refused():
    with pytest.raises(InvalidInput, match=r"every column was left out \(no values; named in"):
        fitted({"a": [None, None], "b": [1, 2]}, ignore=("b",))


def test_a_later_column_of_gaps_may_have_any_type():
    preparation = fitted({"n": [1, 3], "c": ["a", "a"], "d": ["2024-01-01", "2024-01-03"]})
    for gaps in ([None], ["NA"], NumberColumn(np.array([5]), np.array([True]), is_time=True)):
        result = preparation.apply(table(dict.fromkeys("ncd", gaps)))
        assert (result.filled_gaps, result.rows.tolist()) == (3, [[0, 0, 0]])


def test_rows_of_weight_zero_are_absent():
    cells = {"x": [1, 2, 4, 900], "c": ["a", "b", "a", "z"]}
    kept = {name: values[:3] for name, values in cells.items()}
    assert_array_equal(prepared(cells, [1, 1, 1, 0])[:3], prepared(kept))


def test_a_numeric_category_matches_its_spelling_with_a_decimal_comma():
    preparation = fitted({"dose": [0.5, 1.5, 2]}, categorical=("dose",))
    resaved = rows(preparation, {"dose": ["0,5", "1,50", "2,0"]})
    assert_array_equal(resaved, rows(preparation, {"dose": [0.5, 1.5, 2]}))
    assert preparation.apply(table({"dose": ["1,500"]})).unseen_categories == 1
