import csv
import gzip
import io

import polars as pl
import pytest

from margrave.errors import InvalidInput
from margrave.files.writers import write_csv, write_file


def as_csv(frame):
    buffer = io.BytesIO()
    write_csv(buffer, [frame])
    return list(csv.reader(io.StringIO(buffer.getvalue().decode(), newline="")))


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
@pytest.mark.parametrize("text", ["=1+1", "+A1", "-1+2", "@SUM(1)", " =1", "\t1", "\r=1", "-1\n=2"])
def test_a_formula_stays_text_in_a_cell_and_a_header(text, dtype):
    assert as_csv(pl.DataFrame({text: [text]}, {text: dtype})) == [[f"'{text}"]] * 2


@pytest.mark.parametrize("text", ["-1", "+1", "-1.5e-3", "-1,5", "-", "a=b", "007"])
def test_numbers_and_plain_text_are_not_altered(text):
    assert as_csv(pl.DataFrame({"x": [text], "n": [-1]}))[1] == [text, "-1"]


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("out.csv", pl.read_csv),
        ("out.TSV", lambda path: pl.read_csv(path, separator="\t")),
        ("out.csv.gz", lambda path: pl.read_csv(gzip.decompress(path.read_bytes()))),
        ("out.parquet", pl.read_parquet),
    ],
)
def test_batches_are_joined_in_order_or_nothing_is_written(tmp_path, name, load):
    frames = [pl.DataFrame({"n": [at], "text": ["a"]}) for at in range(12)]
    write_file(tmp_path / name, frames)

    def failing():
        yield frames[5]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_file(tmp_path / name, failing())
    assert load(tmp_path / name).equals(pl.concat(frames))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    (tmp_path / "private.csv").touch(0o600)
    (tmp_path / "link.csv").symlink_to("private.csv")
    write_file(tmp_path / "link.csv", [pl.DataFrame({"x": [1]})])
    assert (tmp_path / "private.csv").read_text() == "x\n1\n"
    assert (tmp_path / "private.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("name", "message"), [("a.xlsx", "written as"), ("no/a.csv", "cannot write")]
)
def test_an_output_that_cannot_be_written_is_explained(tmp_path, name, message):
    with pytest.raises(InvalidInput, match=message):
        write_file(tmp_path / name, [pl.DataFrame({"x": [1]})])
