import pytest

from margrave.errors import InvalidInput
from margrave.files.reading import Roles


def table(labels):
    return "x,y\n" + "".join(f"{at}.5,{label}\n" for at, label in enumerate(labels))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
        (["01", "1"], ["01", "1"]),
        (["+", "-"], ["+", "-"]),
        (["0.5", "1.5"], ["0.5", "1.5"]),
        (["1", "1.0", "+1", "-1"], [1, 1, 1, -1]),
        (["Yes", "Yes ", " yes.", "No"], ["Yes", "Yes", "Yes", "No"]),
        (["No", "No", "NO", "Yes"], ["No", "No", "No", "Yes"]),
        (["é", "é", "e\u0301", "no"], ["é", "é", "é", "no"]),
    ],
)
def test_which_labels_are_one_class(read, given, expected):
    assert read(table(given), "y").rows.labels.to_list() == expected


def test_the_spelling_of_a_number_is_remembered(read):
    assert read(table(["+1", "+1", "1", "-1", "2.0"])).notes.spellings == {"1": "+1", "2": "2.0"}


def test_case_in_a_short_label_must_be_settled(read):
    text = table("aaAb")
    with pytest.raises(InvalidInput, match=r"'a' and 'A'.*--label-case"):
        read(text)
    assert "".join(read(text, roles=Roles(label_case="keep")).rows.labels) == "aaAb"
    assert "".join(read(text, roles=Roles(label_case="ignore")).rows.labels) == "aaab"


@pytest.mark.parametrize("labels", [["a", "", "b"], ["a", " ", "b"], ["a", "?", "b"], [1, "NA", 2]])
def test_a_row_without_a_label_is_refused_or_skipped(read, notices, labels):
    with pytest.raises(InvalidInput, match=r"no label on line 3.*--drop-unlabelled"):
        read(table(labels))
    assert read(table(labels), roles=Roles(drop_unlabelled=True)).rows.lines.tolist() == [2, 4]
    assert "Skipped line 3, without a label." in notices


@pytest.mark.parametrize("target", ["bill_length_mm", "bill_depth_mm"])
def test_a_measurement_is_no_target(read, penguins, target):
    with pytest.raises(InvalidInput, match="looks like a measurement"):
        read(penguins, target)


def test_an_identifier_is_no_target(read):
    with pytest.raises(InvalidInput, match="30 different values in 30 rows"):
        read(table(range(30)))


def test_a_target_is_found_in_any_case_or_suggested(read, penguins):
    assert read(penguins, " SPECIES").notes.target == "species"
    with pytest.raises(InvalidInput, match="did you mean 'species'"):
        read(penguins, "speceis")
