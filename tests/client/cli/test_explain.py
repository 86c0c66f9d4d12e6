import polars as pl
import pytest

PLANTED = "noise,signal,y\n" + "".join(
    f"{at % 3},{at % 2 * 4 + at / 100},{'ab'[at % 2]}\n" for at in range(30)
)


def test_the_report_and_explain_name_the_column_that_matters(fit, margrave, name):
    report = fit(PLANTED, "--kernel", "linear").out
    assert report.partition("Columns that matter")[2].split()[0] == "signal"
    assert margrave("explain", name).out.splitlines()[1].split()[0] == "signal"
    assert margrave("explain", name, "--json").json["importance"]["signal"] > 0.9


def test_each_row_has_its_reasons(fit, margrave, save, name):
    fit(PLANTED, "--kernel", "linear")
    path = save("Signal,noise,who\n0,1,Ann\n\n4.5,1,Bo\n")
    lines = margrave("explain", name, path, "--top", 1, "--keep", "who").out.splitlines()
    assert [line.partition("(+")[0] for line in lines] == [
        "line 2, Ann: a  Signal = 0 ",
        "line 4, Bo: b  Signal = 4.5 ",
    ]
    margrave("explain", name, path, "-o", "why.csv")
    why = pl.read_csv("why.csv")
    assert why.columns == ["prediction", "baseline", "contribution_noise", "contribution_signal"]
    decisions = margrave("predict", name, path, "--decisions").table["decision"].cast(float)
    assert why[:, 1:].sum_horizontal().to_list() == pytest.approx(decisions.to_list())
    assert margrave("explain", name, path, "--json").json["explanations"] == why.to_dicts()


def test_libsvm_rows_are_explained_by_their_indices(fit, margrave, name):
    fit("-1 1:1\n+1 1:1 2:4\n", "--kernel", "linear")
    assert "line 2: +1  2 = 4.0 (+" in margrave("explain", name, "training.csv").out


def test_a_libsvm_files_columns_go_by_its_own_indices(margrave, fit, name):
    report = fit("0 1:1 2:7\n0 1:2 2:7\n1 1:5 2:7\n1 1:6 2:7\n", "--ignore", "2").out
    assert "2 (as asked)" in report
    assert margrave("explain", name, "--json").json["importance"] == {"1": 1, "2": 0}
    row = margrave("explain", name, "training.csv", "--json").json["explanations"][0]
    assert (row["contribution_1"] < 0, row["contribution_2"]) == (True, 0)
