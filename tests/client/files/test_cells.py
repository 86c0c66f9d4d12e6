import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.errors import InvalidInput
from margrave.files.cells import packed
from margrave.files.reading import Reading, Roles
from margrave.files.source import Source
from margrave_server.features.encoder import Cells
from margrave_server.features.number_formats import NumberFormat
from margrave_server.features.numbers import read_numbers
from margrave_server.features.rules import Rules
from margrave_server.features.table import Table, TextColumn


def table(cells):
    return "x;y\n" + "".join(f'"{cell}";{"ab"[at % 2]}\n' for at, cell in enumerate(cells))


def test_plain_numbers_are_packed(read):
    features = read(
        table([" 1.5", "-2e1", "?", "N/A", "1.234", "gone"]), gap=("gone",)
    ).rows.features
    assert features["x"].fill_nan(None).to_list() == [1.5, -20, None, None, 1.234, None]


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "1"],
        ["12345678901234567", "12345678901234568"],
        ["1", "12..5", "2"],
        ["1,5", "2"],
        ["7", "2.500", "."],
        ["NA", "None"],
        ["inf", "1"],
    ],
)
def test_a_column_stays_text_if_numbers_could_change_its_meaning(read, cells):
    assert read(table(cells), "y").rows.features["x"].to_list() == cells


@pytest.mark.parametrize("roles", [Roles(categorical=["X"]), Roles(text=["x"]), Roles(groups="x")])
def test_so_does_one_that_is_named_as_text(read, roles):
    assert read(table(["1.0", "NA"]), roles=roles).rows.features["x"].to_list() == ["1.0", "NA"]


NUMERALS = st.lists(st.from_regex(r" ?-?[019]{0,4}([.,][05]{0,4})?", fullmatch=True), max_size=4)


@given(NUMERALS.filter(len), st.sampled_from(["point", "comma"]))
def test_the_server_would_read_a_packed_column_alike_whatever_its_mark(texts, mark):
    cells = pl.DataFrame({"x": texts})
    column = packed(cells, ["x"], Source(iter(())), Reading(print), for_training=False)["x"]
    if column.dtype != pl.String:
        sent = Table((TextColumn(np.arange(len(texts)), tuple(texts)),))
        read = read_numbers(Cells(sent, Rules()), 0, NumberFormat(mark))
        np.testing.assert_array_equal(column.to_numpy(), read)


def test_the_spelling_of_a_whole_label_is_remembered(read):
    file = read("x,y\n1,+1\n2,+1\n3,1\n4,-1\n5,2.0\n")
    assert file.origin.spellings == {"1": "+1", "2": "2.0"}


def test_a_target_is_found_in_any_spelling_or_suggested(read, penguins):
    assert read(penguins, " Bill Length (mm)").origin.target == "bill_length_mm"
    with pytest.raises(InvalidInput, match="did you mean 'species'"):
        read(penguins, "speceis")
