from datetime import date
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import margrave as mg

BAYES = mg.Parzen(sigma=0.5)
X = [[0], [1], [4], [5]]


class Answer(str, Enum):  # noqa: UP042 - this older form prints as "Answer.NO"
    NO = "no"
    YES = "yes"


def twice(first, second):
    return [first, first, second, second]


@pytest.mark.parametrize(
    ("y", "first", "second"),
    [
        (twice(True, False), True, False),
        (twice(0.5, 1.5), 0.5, 1.5),
        (twice(1, 2.5), 1.0, 2.5),
        (twice("é", "no"), "é", "no"),
        (twice("a", "a\0"), "a", "a\0"),
        (twice("01", "1"), "01", "1"),
        (twice("NA", "None"), "NA", "None"),
        (twice(-(2**63), 2**63 - 1), -(2**63), 2**63 - 1),
        (twice(Answer.YES, Answer.NO), "yes", "no"),
        (np.array(twice(7, 3), ">u2"), 7, 3),
        (np.array(twice(1.0, 0.0), "f4"), 1.0, 0.0),
        (np.array(twice(7, 3), object), 7, 3),
        (np.array(twice("b", "a"))[:, None], "b", "a"),
        (twice([7], [3]), 7, 3),
        (iter(twice([7], [3])), 7, 3),
        (pd.Series(twice(7, 3), dtype="Int64", index=[9, 8, 7, 6]), 7, 3),
        (pd.Series(twice(True, False), dtype="boolean"), True, False),
        (pd.Series(twice("b", "a"), dtype="string"), "b", "a"),
        (pd.Categorical(twice(7, 3), categories=[7, 5, 3]), 7, 3),
        (pd.Series(twice(True, False), dtype="category"), True, False),
        (pd.DataFrame({"y": twice("b", "a")}), "b", "a"),
        (pl.Series(twice("b", "a"), dtype=pl.Categorical), "b", "a"),
        (pa.array(twice(7, 3)).dictionary_encode(), 7, 3),
        (pa.chunked_array([[0.5, 0.5], [1.5, 1.5]]), 0.5, 1.5),
    ],
)
def test_labels_come_back_as_they_were_given(client, y, first, second):
    model = client.fit("sdk-labels", X, y, BAYES)
    labels = model.predict([[0], [5]]).tolist()
    assert [(label, type(label)) for label in labels] == [(v, type(v)) for v in (first, second)]
    assert model.classes.tolist() == sorted([first, second])


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_labels_and_weights_may_be_columns_of_x(client, frame):
    table = frame({"kind": twice(7, 3), "size": [0.0, 1.0, 4.0, 5.0], "times": [1, 3, 1, 1]})
    model = client.fit("sdk-labels", table, "kind", BAYES, sample_weight="times")
    plain = client.fit("sdk-labels", X, twice(7, 3), BAYES, sample_weight=[1, 3, 1, 1])
    assert [feature.name for feature in model.info.features] == ["size"]
    assert model.classes.dtype.kind == "i"
    assert_allclose(model.log_density(table), plain.log_density(X))
    assert model.score(table, "kind") == 1


@pytest.mark.parametrize(
    ("table", "y", "cause"),
    [
        (X, [1, 1, 1, 1], "one class"),
        (np.empty((0, 2)), [], "no rows"),
        ([], [], "no rows"),
        (X, [0, 0, 1], "4 rows, but y has 3"),
        (X, [0, None, 1, 1], "label"),
        (X, [0, np.nan, 1, 1], "label"),
        (X, ["a", np.nan, "b", "b"], "label"),
        (X, pd.array([0, pd.NA, 1, 1]), "label"),
        (X, pd.Categorical(["a", None, "b", "b"]), "label"),
        (X, np.ma.masked_equal([0, 9, 1, 1], 9), "label"),
        (X, twice(1, "1"), "all numbers, all truth values or all text"),
        (X, twice(b"a", b"b"), "all numbers, all truth values or all text"),
        (X, twice(date.min, date.max), "y holds dates"),
        (X, twice(0, 2**70), "label cannot be sent"),
        (X, np.eye(4), r"one value for each row, not the shape \(4, 4\)"),
        (X, None, "one value for each row, not None"),
        (X, "kind", "no column names"),
        ({"size": [0, 1], "kind": [0, 1]}, "Kind ", "did you mean 'kind'"),
    ],
)
def test_bad_labels_are_refused_with_their_cause(client, table, y, cause):
    with pytest.raises(mg.InvalidInput, match=cause):
        client.fit("sdk-refused", table, y, BAYES)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 1], "sample_weight has 2"),
        (list("abcd"), "weight is not a number"),
        ([1, None, 1, 1], "weight"),
    ],
)
def test_bad_weights_are_refused(client, weights, cause):
    with pytest.raises(mg.InvalidInput, match=cause):
        client.fit("sdk-refused", X, twice(0, 1), BAYES, sample_weight=weights)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("y", [twice("a", "b"), twice(0, 1)])
def test_labels_taken_from_the_frame_are_not_also_a_feature(client, library, y):
    frame = library.DataFrame({"y": y, "x": [0, 1, 4, 5]})
    model = client.fit("own-labels", frame, frame["y"], BAYES)
    asked = client.fit("own-labels", frame, frame["y"], BAYES, ignore="y")
    assert [feature.kind for feature in model.info.features] == ["ignored", "number"]
    assert asked.info.features == model.info.features
    assert model.score(frame, frame["y"]) == model.score(frame[["x"]], frame["y"]) == 1
    derived = client.fit("own-labels", frame, frame["x"] > 2, BAYES)
    assert "ignored" not in [feature.kind for feature in derived.info.features]


def test_pandas_indexes_in_different_orders_are_refused(client):
    frame, y = pd.DataFrame({"x": [5, 0, 4, 1]}), pd.Series([1, 0, 1, 0])
    model, by_x = client.fit("aligned", frame, y, BAYES), frame.sort_values("x")
    for call in (
        lambda: client.fit("aligned", by_x, y, BAYES),
        lambda: client.fit("aligned", by_x, y[by_x.index], BAYES, sample_weight=y + 1),
        lambda: model.evaluate(by_x, y.to_frame()),
        lambda: model.predict({"x": by_x["x"], "other": y}),
    ):
        with pytest.raises(mg.InvalidInput, match="same labels in different orders"):
            call()
    assert model.score(frame.set_axis([0, 0, 0, 0]), y) == model.score(by_x, [0, 0, 1, 1]) == 1


def test_a_misspelt_or_misused_option_is_named(client):
    with pytest.raises(TypeError, match="categoricals"):
        client.fit("sdk-refused", X, twice(0, 1), BAYES, categoricals=[0])
    with pytest.raises(mg.InvalidInput, match="groups names one column"):
        client.fit("sdk-refused", X, twice(0, 1), BAYES, groups=[1, 2, 1, 2])
