import numpy as np
import pytest

from margrave.errors import InvalidInput
from margrave_server.features.labels import encode_labels, match_labels
from margrave_server.features.table import LabelColumn


def labels(*values):
    return LabelColumn(np.arange(len(values)), values)


@pytest.mark.parametrize(
    "given",
    [(True, False), (1.5, 0.5), ("é", "no"), ("NA", "EU", "None"), ("1", "01"), (2**62 + 1, 2**62)],
)
def test_labels_come_back_as_given_and_sorted(given):
    classes, positions = encode_labels(labels(*given, *given))
    assert classes == tuple(sorted(given))
    assert [repr(classes[at]) for at in positions] == [repr(label) for label in given * 2]


def test_a_value_that_no_row_has_is_no_class():
    assert encode_labels(LabelColumn(np.array([2, 0]), (5.0, np.nan, 1.0, 3.0)))[0] == (1, 5)


@pytest.mark.parametrize(
    "given",
    [
        labels(1.0, np.nan),
        labels(1.0, np.inf),
        labels("a", " "),
        LabelColumn(np.array([0, -3]), (4,)),
    ],
)
def test_a_missing_label_is_refused(given):
    with pytest.raises(InvalidInput, match=r"label is missing.* in row 1") as caught:
        encode_labels(given)
    assert caught.value.rows == (1,)


@pytest.mark.parametrize(
    ("given", "classes", "positions"),
    [
        ((7, 1), ("01", "1", "7"), [2, 1]),
        ((7.0, 2.0), ("02", "7"), [1, 0]),
        (("7", "1.0", "+3"), (1, 3, 7), [2, 0, 1]),
        (("TRUE", "0"), (False, True), [1, 0]),
        ((True,), ("False", "True"), [1]),
        (("male ", "a"), ("A", "Male", "a"), [1, 2]),
    ],
)
def test_a_label_finds_its_class_in_another_spelling(given, classes, positions):
    known, found = match_labels(labels(*given), classes)
    assert (known, found.tolist()) == (classes, positions)


def test_unseen_labels_come_after_the_classes():
    known, found = match_labels(labels("z", "1", "01", "z"), ("1", "2"))
    assert (known, found.tolist()) == (("1", "2", "01", "z"), [3, 0, 2, 3])
