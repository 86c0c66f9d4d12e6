import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import date

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from xopen import xopen

from margrave.errors import InvalidInput
from margrave.files import text as text_files


def zipped(data, names=("penguins.csv",)):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


def zstandard(data):
    buffer = io.BytesIO()
    with xopen(buffer, "wb", threads=0, format="zst") as file:
        file.write(data)
    return buffer.getvalue()


def workbook(**sheets):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at + 1, 1, row)
    return buffer.getvalue()


def typed(data):
    return pl.read_csv(data, null_values="NA")


def parquet(data):
    buffer = io.BytesIO()
    typed(data).write_parquet(buffer)
    return buffer.getvalue()


FORMATS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstandard,
    "zip": zipped,
    "parquet": parquet,
    "gzipped parquet": lambda data: gzip.compress(parquet(data)),
    "json lines": lambda data: typed(data).write_ndjson(),
    "json array": lambda data: json.dumps(typed(data).to_dicts(), indent=1),
    "excel": lambda data: workbook(
        Cover=[["Exported", 2020]],
        Data=[["Penguins"], [], typed(data).columns, *typed(data).rows()],
    ),
}


@pytest.mark.parametrize("save", FORMATS.values(), ids=FORMATS)
def test_each_format_gives_the_same_table_whatever_its_name(read, penguins, save):
    expected = typed(penguins.encode())
    rows = read(save(penguins.encode()), "species").rows
    features = rows.features.fill_nan(None).with_columns(pl.col("sex").replace("NA", None))
    assert_frame_equal(features, expected.drop("species"), check_dtypes=False, check_exact=True)
    assert rows.labels.to_list() == expected["species"].to_list()


@pytest.mark.parametrize("save", FORMATS.values(), ids=FORMATS)
def test_a_file_that_is_cut_short_is_refused(read, penguins, save):
    with pytest.raises(InvalidInput, match=r"cut short|cannot be read|not valid JSON"):
        read(save(penguins.encode())[:-30], "species")


@pytest.mark.parametrize(("name", "save"), [("t.gz", bytes), ("t.xz", gzip.compress)])
def test_a_misleading_extension_does_not_matter(read, tmp_path, name, save):
    (tmp_path / name).write_bytes(save(b"x,y\n1,a\n2,b\n"))
    assert read(tmp_path / name).rows.labels.to_list() == ["a", "b"]


ARFF = """% A comment, with a comma
@RELATION birds
@attribute 'body mass'\tinteger
@attribute seen date "yyyy-MM-dd"
@attribute nest {1, 2}
@attribute y {a, 'b c'}
@data
3.5,2024-01-31,2,a
% skipped
{1 ?, 3 'b c'}
"""


def test_arff(read):
    rows = read(ARFF).rows
    assert rows.features.rows() == [(3.5, "2024-01-31", "2"), (0, None, "1")]
    assert rows.features.schema["nest"] == pl.Categorical
    assert (rows.labels.to_list(), rows.lines.tolist()) == (["a", "b c"], [8, 10])
    with pytest.raises(InvalidInput, match="line 11 is not valid ARFF"):
        read(ARFF + "1,2024-01-31,3,a\n")


def test_an_archive_of_several_files_is_refused(read):
    with pytest.raises(InvalidInput, match="holds 'train' and 'test'"):
        read(zipped("x,y\n", ["train", "test"]))


def test_a_workbook_keeps_digits_codes_dates_and_row_numbers(read):
    table = [["x", "zip", "day", "y"], [1.234567890123e-7, "01234", date(2024, 1, 31), 1]]
    rows = read(workbook(Data=[*table, [2, "2", date(2024, 2, 1), 2]])).rows
    assert rows.features.row(0) == (1.234567890123e-7, "01234", "2024-01-31")
    assert (rows.unit, rows.lines.tolist(), rows.labels.to_list()) == ("row", [3, 4], ["1", "2"])


def test_a_sheet_can_be_chosen(read, notices):
    book = workbook(Train=[["x", "y"], [1, "a"]], Test=[["x", "y"], [2, "b"]])
    assert read(book, "y").rows.labels.to_list() == ["a"]
    assert notices == ["Read the sheet 'Train', not 'Test'; --sheet chooses."]
    assert read(book, "y", sheet="test").rows.labels.to_list() == ["b"]
    with pytest.raises(InvalidInput, match="has 'Train' and 'Test'"):
        read(book, sheet="Other")


@pytest.mark.parametrize("index_name", [None, "id"])
def test_a_pandas_index_is_not_a_feature_or_the_target(read, index_name):
    frame = pd.DataFrame({"x": [1.5, 2.5], "y": ["a", "b"]}, pd.Index([70, 3], name=index_name))
    file = read(frame.to_parquet())
    assert (file.rows.features.columns, file.origin.target) == (["x"], "y")
    assert read(frame.rename_axis(None).to_csv()).rows.features.columns == ["x"]


def test_json_objects_may_differ_in_their_keys(read, monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 8)
    monkeypatch.setattr(text_files, "LEAST_LINES", 1)
    text = '{"y": "a", "x": 1}\n\n{"X": "2.5", "Y": "b", "at": {"z": [true, NaN]}}\n'
    rows = read(text, "y").rows
    assert rows.features.columns == ["x", "at.z.0", "at.z.1"]
    assert rows.features[:, :2].rows() == [(1, None), (2.5, "true")]
    assert rows.lines.tolist() == [1, 3]


@pytest.mark.parametrize("line", ['{"x": 1,}', "[1, 2]"])
def test_a_bad_json_line_is_named(read, line):
    with pytest.raises(InvalidInput, match="line 2 is not"):
        read(f'{{"x": 1, "y": "a"}}\n{line}\n')


@pytest.mark.parametrize(("base", "text"), [(1, "1:.5 3:2"), (0, "0:.5 2:2")])
def test_libsvm_text(read, base, text):
    file = read(f"# a comment\n-1\n+1 {text} # more\n\n-1 qid:4 {base + 1}:7\n")
    assert file.rows.features.toarray().tolist() == [[0, 0, 0], [0.5, 0, 2], [0, 7, 0]]
    assert (file.rows.labels.to_list(), file.rows.lines.tolist()) == (["-1", "+1", "-1"], [2, 3, 5])
    assert file.origin.index_base == base


@pytest.mark.parametrize("pairs", ["2:1 1:1", "1:x", "1", "-1:1", "99999999999999999999:1"])
def test_a_bad_libsvm_line_is_named(read, pairs):
    with pytest.raises(InvalidInput, match="line 3 is not a label and index:value pairs"):
        read(f"1 1:1\n2 1:2\n1 {pairs}\n2 1:1\n")
