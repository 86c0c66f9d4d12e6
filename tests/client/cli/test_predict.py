import gzip
import io
import sys

import numpy as np
import polars as pl
import pytest

import margrave as mg
from margrave.files import parquet
from margrave.files import text as text_files
from margrave.files.later import open_later
from margrave.files.reading import Reading


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(text_files, "BLOCK_CHARACTERS", 3000)
    monkeypatch.setattr(text_files, "LEAST_LINES", 1)
    monkeypatch.setattr(parquet, "BATCH_CELLS", 800)
    monkeypatch.setattr(parquet, "LEAST_BATCH_ROWS", 1)


@pytest.fixture(scope="module")
def frame(penguins):
    return pl.read_csv(penguins, null_values="NA")


@pytest.fixture(scope="module")
def expected(client, birds, frame):
    with pytest.warns(match="missing values"):
        return client.model(birds).predict(frame).tolist()


LATER_FILES = {
    "as trained": lambda frame: frame.write_csv(),
    "no target": lambda frame: frame.drop("species").write_csv(null_value="?"),
    "reordered": lambda frame: frame.select(*frame.columns[::-1], more=1).write_csv(),
    "other case": lambda frame: frame.write_csv().upper(),
    "decimal commas": lambda frame: frame.write_csv(separator=";", decimal_comma=True),
    "title": lambda frame: f"Season 2\n\n{frame.write_csv()},,,,,,,\n",
    "no header": lambda frame: frame.write_csv(include_header=False),
    "no header or target": lambda frame: frame.drop("species").write_csv(include_header=False),
    "json lines": lambda frame: frame.write_ndjson(),
}


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("write", LATER_FILES.values(), ids=LATER_FILES)
def test_a_later_file_gets_the_sdks_answers_in_order(margrave, save, birds, frame, expected, write):
    outcome = margrave("predict", birds, save(write(frame)))
    assert outcome.predictions == expected
    assert outcome.err.count("missing values") == 1


@pytest.mark.usefixtures("small_batches")
def test_parquet_in_and_out_with_probabilities_and_kept_columns(margrave, birds, frame, expected):
    frame.write_parquet("in.parquet")
    options = ["--probabilities", "--keep", "YEAR,sex", "--json"]
    summary = margrave("predict", birds, "in.parquet", "-o", "out.parquet", *options).json
    result = pl.read_parquet("out.parquet")
    assert (summary["rows"], summary["version"]) == (344, 1)
    assert result["prediction"].to_list() == expected
    assert result[:, 4:].equals(frame["year", "sex"])
    likeliest = np.array(result.columns[1:4])[result[:, 1:4].to_numpy().argmax(axis=1)]
    assert likeliest.tolist() == [f"probability_{label}" for label in expected]


@pytest.mark.usefixtures("small_batches")
def test_compressed_standard_input_to_json(margrave, monkeypatch, birds, penguins, expected):
    piped = io.BufferedReader(io.BytesIO(gzip.compress(penguins.read_bytes())))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    result = margrave("predict", birds, "-", "--json").json
    assert [row["prediction"] for row in result["predictions"]] == expected


@pytest.mark.usefixtures("small_batches")
def test_a_late_fault_names_its_line_and_leaves_the_old_output(
    margrave, save, birds, penguins, tmp_path
):
    lines = penguins.read_text().splitlines()
    lines[300:300] = ["", "Adelie,Dream,12..5,18,190,3700,male,2009"]
    save("old", "out.csv")
    error = margrave("predict", birds, save("\n".join(lines)), "-o", "out.csv", code=2).err
    assert all(part in error for part in ("'12..5'", "line 302"))
    assert (tmp_path / "out.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_decision_values(margrave, client, fit, name, birds, frame, penguins):
    fit("x,y\n0,a\n4,b\n", "--kernel", "linear", "-C", "inf")
    values = margrave("predict", name, "training.csv", "--decisions").table["decision"]
    assert values.cast(float).to_list() == pytest.approx([-1, 1])
    table = margrave("predict", birds, penguins, "--decisions").table[:3, 1:]
    assert table.columns == ["decision_Adelie", "decision_Chinstrap", "decision_Gentoo"]
    expected = client.model(birds).decision_function(frame[:3])
    assert table.cast(pl.Float64).to_numpy() == pytest.approx(expected)


def test_an_empty_row_inside_the_table_keeps_its_place(margrave, fit, save, name):
    fit("x,z,y\n0,0,a\n1,0,a\n1,1,a\n5,5,b\n")
    text = "x,z\n5,5\n\n,\n5,5\n,\n"
    assert margrave("predict", name, save(text), "--keep", "x").table["x"].to_list() == [
        "5",
        None,
        "5",
    ]
    assert margrave("predict", name, save("x,z\n")).out == "prediction\n"


@pytest.mark.parametrize(
    ("labels", "printed"),
    [
        (["NA", "EU", "None"], ["NA", "EU", "None"]),
        (["01", "1"], ["01", "1"]),
        (["+1", "-1"], ["+1", "-1"]),
        (["1.0", "2.0"], ["1.0", "2.0"]),
        (["=1+1", "TRUE"], ["'=1+1", "TRUE"]),
    ],
)
def test_labels_print_as_the_file_spelt_them(margrave, fit, name, labels, printed):
    fit("x,y\n" + "".join(f"{at},{label}\n" for at, label in enumerate(labels)), "-C", 100)
    assert margrave("predict", name, "training.csv").predictions == printed
    assert margrave("score", name, "training.csv", "--json").json["accuracy"] == 1


def test_a_later_file_is_read_by_the_models_types(margrave, fit, save, name):
    fit("zip,prediction,y\n01,1,a\n1,1,b\nX,1,c\n" + "01,1,a\n1,1,b\nX,1,c\n")
    table = margrave(
        "predict", name, save("zip,prediction\n1,1.0\n01,1.0\n"), "--keep", "zip,prediction"
    ).table
    assert table.columns == ["prediction", "zip", "input_prediction"]
    assert table.rows() == [("b", "1", "1.0"), ("a", "01", "1.0")]


def test_a_model_of_a_file_without_a_header(margrave, fit, save, name):
    fit("a,red,0\na,red,1\nb,blue,4\nb,blue,5\n", "--target", 0)
    for text in ("b,blue,5\n", "blue,5\n", ",blue,5\n", "blue,5,\n", "colour,size\nblue,5\n"):
        assert margrave("predict", name, save(text)).predictions == ["b"]
    assert "by position" in margrave("predict", name, save("1,2,blue,5\n"), code=2).err


def test_a_model_of_an_array(margrave, client, save, name):
    client.fit(name, [[0, 0], [1, 0], [4, 1], [5, 1]], [7, 7, 9, 9], mg.MaxMargin())
    for text in ("5,1\n0,0\n", "u,v,y\n5,1,9\n0,0,7\n", "9 1:5 2:1\n7\n"):
        assert margrave("predict", name, save(text)).predictions == ["9", "7"]


@pytest.mark.parametrize("base", [0, 1])
def test_a_libsvm_file_takes_its_training_files_width_and_base(margrave, fit, save, name, base):
    fit("".join(f"{label} {base + label}:1\n" for label in (0, 1, 2) * 2))
    for label in (0, 1, 2):
        path = save(f"{label} {base + label}:1\n")
        assert margrave("predict", name, path).predictions == [str(label)]
    wider = margrave("predict", name, save(f"{base + 1}:1 9:5\n"))
    assert (wider.predictions, "indices above" in wider.err) == (["1"], True)


def test_a_libsvm_file_with_another_base_is_refused(margrave, fit, save, name):
    fit("1 1:1\n2 2:1\n")
    path = save("1 1:1\n2 0:1\n")
    assert "line 2 has the index 0" in margrave("predict", name, path, code=2).err
    assert margrave("predict", name, path, "--index-base", 0).predictions == ["2", "1"]


def test_a_terminal_gets_no_escapes(margrave, fit, name, monkeypatch):
    fit("x,y\n0,a\x1b[2J\n1,b\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert margrave("predict", name, "training.csv").predictions == ["a\ufffd[2J", "b"]


def test_mistakes_are_explained(margrave, fit, save, name):
    fit("length,y\n0,a\n1,b\n")
    path = save("lenght\n1\n")
    assert "did you mean 'lenght'" in margrave("predict", name, path, code=2).err
    assert "would be lost" in margrave("predict", name, path, "-o", f"./{path}", code=2).err
    assert "'none.csv'" in margrave("predict", name, "none.csv", code=3).err
    assert "cli-none" in margrave("predict", "cli-none", path, code=3).err
    uncalibrated = margrave("predict", name, "training.csv", "--probabilities", "--json", code=2)
    assert ("--probability" in uncalibrated.err, uncalibrated.out) == (True, "")


def test_kept_columns_never_take_one_name(margrave, fit, save, name):
    fit("x,y\n0,a\n1,b\n")
    path = save("prediction,input_prediction,x\nu,v,1\n")
    out = margrave("predict", name, path, "--keep", "prediction,input_prediction").out
    assert out == "prediction,input_prediction,input_input_prediction\nb,u,v\n"


def test_a_prediction_for_totals_is_pointed_out(margrave, fit, save, name):
    fit("x,y\n0,a\n1,b\n")
    outcome = margrave("predict", name, save("who,x\nu,0\nv,1\nTotal,1\n"))
    assert outcome.predictions == ["a", "b", "b"]
    assert "line 4, a row of totals" in outcome.err


def test_an_ignored_columns_cells_are_not_sent_from_a_file_without_a_header(
    margrave, client, fit, name, tmp_path
):
    fit("secret,0,a\nhidden,4,b\n", "--no-header", "--ignore", "0")
    assert margrave("predict", name, "training.csv", "--no-header").predictions == ["a", "b"]
    reading = Reading(print, header=False)
    with open_later(tmp_path / "training.csv", reading, [client.model(name).info]) as file:
        assert file.features(file.first).X.rows() == [(None, 0), (None, 4)]
