import pytest

from margrave.errors import InvalidInput
from margrave.files.reading import Roles


def table(cells, other="1", delimiter=";"):
    rows = [("x", "z", "y"), *((f'"{cell}"', other, "ab"[at % 2]) for at, cell in enumerate(cells))]
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1,5", "-2,25e1", "NA", ",5"], "1", [1.5, -22.5, None, 0.5]),
        (["1.234,5", "2.000"], "1", [1234.5, 2000]),
        (["1,234", "2,500"], "0,5", [1.234, 2.5]),
        (["1,234", "2,500"], "0.5", [1234, 2500]),
        (["1.234", "2.500"], "0,5", [1234, 2500]),
        (["1.234", "2.500"], "0.5", [1.234, 2.5]),
        (["1'234.5", "12,34,567"], "1", [1234.5, 1234567]),
        ([" 1.5 ", "−2", "?", "n/a"], "1", [1.5, -2, None, None]),
    ],
)
def test_numbers_follow_the_marks_that_the_file_shows(read, cells, other, expected):
    assert read(table(cells, other)).rows.features["x"].to_list() == expected


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]
)
def test_a_mark_that_nothing_shows_must_be_given(read, cell, point, comma):
    text = table(["7", cell])
    with pytest.raises(InvalidInput, match=f"line 3 has '{cell}' in the column 'x'.*--decimal"):
        read(text)
    assert read(text, decimal="point").rows.features["x"][1] == point
    assert read(text, decimal="comma").rows.features["x"][1] == comma


def test_a_column_of_plain_decimals_keeps_its_points_beside_decimal_commas(read):
    assert read(table(["0.5", "1.234"], "0,5")).rows.features["x"].to_list() == [0.5, 1.234]
    with pytest.raises(InvalidInput, match=r"line 3 has '1\.234'.*decimals or thousands"):
        read(table(["0.5", "1.234", "2,5"], "0,5"))


def test_json_may_hold_decimal_commas_as_text(read):
    rows = '{"x": "1,5", "z": 1.234, "y": 1}\n{"x": "%s", "z": 0.5, "y": 2}\n'
    assert read(rows % "2,500").rows.features.rows() == [(1.5, 1.234), (2.5, 0.5)]
    with pytest.raises(InvalidInput, match="decimals or thousands"):
        read(rows % "2.500")


def test_between_commas_a_point_is_a_decimal_mark(read):
    assert read(table(["7", "1.234"], delimiter=",")).rows.features["x"][1] == 1.234


def test_two_marks_in_one_file_are_refused(read):
    text = table(["1", "1,2", "3"], "0.5")
    with pytest.raises(InvalidInput, match=r"line 3 has '1,2'.*--categorical"):
        read(text)
    assert read(text, roles=Roles(categorical=["x"])).rows.features["x"][1] == "1,2"


@pytest.mark.parametrize(
    "cells", [["01", "1"], ["12345678901234567", "12345678901234568"], ["1", "12..5", "2"]]
)
def test_a_column_stays_text_if_numbers_would_lose_something(read, cells):
    assert read(table(cells)).rows.features["x"].to_list() == cells


def test_a_further_gap_is_one_in_any_column(read):
    roles = Roles(drop_unlabelled=True)
    rows = read("x,z,y\n-999.0,u,a\n1,-999,b\n2,v,-999\n", roles=roles, gaps=("-999",)).rows
    assert rows.features.rows() == [(None, "u"), (1, None)]
