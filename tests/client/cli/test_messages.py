import math

import numpy as np
import pytest

from margrave.cli.messages import explain, located
from margrave.cli.terminal import plain
from margrave.errors import InvalidInput


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("name it in `categorical` or `ignore`", "name it in --categorical or --ignore"),
        ("it's best to use scale=False.", "it's best to use --no-scale."),
        ("fit with missing='error' or `tune=True`", "fit with --missing error or --tune"),
        ("the cell '`ignore` scale=False' is text", "the cell '`ignore` scale=False' is text"),
    ],
)
def test_settings_become_options(message, expected):
    assert explain(message) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("'row 1' in row 1; fix it", "'row 1' in line 11; fix it"),
        ("9 rows, starting with rows 1, 2 and 7", "9 rows, starting with lines 11, 12 and 17"),
        ("rows 1, 2 and 1,200 more", "lines 11, 12 and 1,200 more"),
    ],
)
def test_rows_become_lines(message, expected):
    with pytest.raises(InvalidInput) as caught, located("line", lambda row: row + 10):
        raise InvalidInput(message, rows=[1, 2])
    assert str(caught.value) == expected


def test_json_has_no_nan_or_infinity():
    assert plain({"a": np.array([math.nan, -math.inf, 1])}) == {"a": [None, "-inf", 1]}
