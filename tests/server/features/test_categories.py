"""Categories and free text."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from sklearn.feature_extraction.text import TfidfVectorizer

from margrave.errors import LimitExceeded
from margrave_server.features.table import NumberColumn, TextColumn
from tests.server.features.tables import codes, fitted, kinds, prepared, rows, table


def test_spaces_and_case_do_not_matter_in_categories():
    clean = {"x": ["male", "new york", "male", "é"]}
    untidy = {"x": ["Male ", "New\xa0 York", " MALE", "E\u0301"]}
    assert_array_equal(prepared(untidy), prepared(clean))
    assert_array_equal(rows(fitted(clean), untidy), prepared(clean))


def test_a_stray_full_stop_does_not_make_another_category():
    clean = {"x": ["male", "male", "u.s.", "male"]}
    untidy = {"x": ["male", "Male.", "U.S.", "male"]}
    assert_array_equal(prepared(untidy), prepared(clean))
    assert_array_equal(rows(fitted(clean), untidy), prepared(clean))
    assert fitted(untidy).describe()[0].categories == ("male", "u.s.")


def test_a_number_matches_its_text_and_its_float32():
    numbers = [7, 1234, 7, 0.1]
    forms = [
        numbers,
        ["7", "01234", "7.0", "0,10"],
        NumberColumn(np.array(numbers, np.float32)),
        np.array(numbers, np.float32).tolist(),
        list(map(str, np.array(numbers, np.float32).tolist())),
    ]
    for first in forms:
        preparation = fitted({"x": first}, categorical=("x",))
        assert preparation.width == 3
        for later in forms:
            assert_array_equal(rows(preparation, {"x": later}), rows(preparation, {"x": first}))
    assert fitted({"x": ["01", "1", str(2**60), str(2**60 + 1)]}, categorical=("x",)).width == 4


def test_a_column_sent_as_categories_stays_so():
    column = TextColumn(np.array([0, 1, 3, -1], np.int32), ("1", "2", "unused", "None"), True)
    assert fitted({"x": column}).describe()[0].categories == ("1", "2", "none")


def test_na_is_a_category_where_the_caller_says_that_the_column_is_one():
    cells = {"x": ["NA", "EU", None, "?"]}
    assert fitted(cells).describe()[0].categories == ("eu",)
    marks = prepared(cells, categorical=("x",)) != 0
    assert marks.tolist() == [[0, 1], [1, 0], [0, 0], [0, 0]]


def test_a_null_stands_for_the_level_that_pandas_reads_as_one():
    preparation = fitted({"x": ["None", "Low"]}, categorical=("x",))
    assert_array_equal(rows(preparation, {"x": [None]}), rows(preparation, {"x": ["None"]}))


def test_unseen_categories_and_missing_values_are_counted_and_mark_nothing():
    result = fitted({"x": list("abab")}).apply(table({"x": ["b", "z", None, "z"]}))
    assert (result.filled_gaps, result.unseen_categories) == (1, 2)
    assert_array_equal(result.rows != 0, [[0, 1], [0, 0], [0, 0], [0, 0]])


def test_what_only_one_row_has_is_prepared_like_what_none_had():
    cells = {"c": ["a", "b"] * 15 + ["rare"], "t": ["a cough", "a fever"] * 15 + ["a secret"]}
    preparation = fitted(cells, text=("t",))
    own, other = (
        preparation.apply(table({"c": [category], "t": [text]}))
        for category, text in (("rare", "a secret"), ("never", "a mystery"))
    )
    assert_array_equal(own.rows, other.rows)
    assert (own.rare_categories, own.unseen_categories) == (1, 0)
    assert (other.rare_categories, other.unseen_categories) == (0, 1)


def test_thousands_of_categories_get_one_hots_only_if_they_matter():
    random = np.random.default_rng(0)
    places = np.arange(6000) % 1500
    cells = {"x": [f"P{place}" for place in places]}
    noise = fitted(cells, y=random.random(6000) < 0.5)
    assert (noise.width, codes(noise)) == (101, ["rare_categories"])
    assert noise.apply(table(cells)).unseen_categories == 0
    signal = fitted(cells, y=random.random(6000) < np.where(places % 2, 0.3, 0.7))
    result = signal.apply(table(cells)).rows
    assert (result.shape, result.nnz) == ((6000, 1500), 6000)


def sentences(count):
    random = np.random.default_rng(0)
    return [" ".join(f"w{word}" for word in random.zipf(1.3, 8) % 500) + "!" for _ in range(count)]


def test_free_text_is_found_and_weighted_as_scikit_learn_does():
    texts = sentences(190)
    cells = {"note": texts, "x": np.linspace(0, 1, 190).tolist()}
    preparation = fitted(cells)
    assert kinds(preparation) == {"note": "text", "x": "number"}
    result = preparation.apply(table(cells)).rows
    assert issparse(result)
    assert result.has_canonical_format
    peer = TfidfVectorizer(binary=True, min_df=2)
    assert_allclose(result[:, 1:].toarray(), 2 * peer.fit_transform(texts).toarray())
    assert preparation.coefficient_names[:-1] == tuple(
        f"note={w}" for w in peer.get_feature_names_out()
    )


@pytest.mark.parametrize("separator", [" ", "|"])
def test_short_phrases_are_text_where_their_words_tell_the_classes(separator):
    y = np.arange(400) % 2
    cells = {"x": [f"{['up', 'down'][at % 2]}{at % 4}{separator}w{at}" for at in range(400)]}
    cells["n"] = np.linspace(0, 1, 400).tolist()
    assert kinds(fitted(cells, y=y))["x"] == "text"
    assert kinds(fitted(cells, y=np.arange(400) < 200))["x"] == "ignored"


def test_telling_words_weigh_more_and_text_that_is_noise_has_no_words():
    y = np.arange(400) % 2
    cells = {
        "telling": [
            f"{text} {['up', 'down'][at % 2]} {['left', 'right'][at < 200]}"
            for at, text in enumerate(sentences(400))
        ],
        "noise": np.repeat(sentences(200), 2).tolist(),
    }
    telling, noise = fitted(cells, y=y, text=tuple(cells)).encoders
    weights = dict(zip(telling.words, telling.weights, strict=True))
    assert weights["up"] > 3 * weights["left"]
    assert noise.width == 0


def test_none_is_a_level_where_it_differs_in_class_from_the_blanks():
    cells, level = {"x": ["none", "1", "2", None] * 20}, np.arange(80) % 4
    assert fitted(cells, y=level == 0).describe()[0].categories == ("1", "2", "none")
    assert kinds(fitted(cells, y=level == 1)) == {"x": "number"}


def test_a_long_text_cannot_be_repeated_without_bound():
    preparation = fitted({"x": sentences(50)})
    repeated = TextColumn(np.zeros(10_000, np.int32), (" ".join(f"w{n}" for n in range(5000)),))
    with pytest.raises(LimitExceeded, match="50,000,000 words"):
        rows(preparation, {"x": repeated})


def test_words_are_found_in_any_script_and_long_numbers_by_their_length():
    texts = ["Café—£5, call 0871234567", "很好😀", "NA"]
    preparation = fitted({"x": texts}, text=("x",))
    words = {"café", "—", "£", "5", "call", "0" * 10, "很", "好", "😀"}
    assert set(preparation.describe()[0].categories) == words
    result = preparation.apply(table({"x": ["CAFE\u0301", "unheard of", None, "n/a"]}))
    assert ((result.rows != 0).sum(axis=1).tolist(), result.filled_gaps) == ([1, 0, 0, 0], 2)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["could not be better", "would not buy again"] * 30, "category"),
        ([f"{row:08x}-aaaa-bbbb-cccc" for row in range(60)], "ignored"),
        (sentences(30) * 2, "text"),
    ],
)
def test_free_text_is_told_from_wordy_categories_and_from_codes(cells, kind):
    assert kinds(fitted({"x": cells, "n": np.linspace(0, 1, 30).tolist() * 2}))["x"] == kind


@pytest.mark.parametrize(("values", "related", "warned"), [(60, 1, 1), (60, 0, 0), (6, 1, 0)])
def test_keys_that_tell_the_classes_apart_are_pointed_out(values, related, warned):
    keys = np.arange(600) % values
    cells = {"customer": [f"c{key}" for key in keys], "x": np.sin(np.arange(600)).tolist()}
    preparation = fitted(cells, y=keys % 2 if related else np.arange(600) < 300)
    assert [notice.setting for notice in preparation.warnings] == ["groups"] * warned
