"""A file's cells and labels, as the server reads them and the options steer that."""

import re

import pandas as pd
import pytest

import margrave as mg

LINEAR = ("--kernel", "linear", "-C", "inf", "--no-scale")


def labelled(labels):
    return "x,y\n" + "".join(f"{at}.5,{label}\n" for at, label in enumerate(labels))


def european(text):
    return text.replace(",", ";").replace(".", ",")


NUMBERS = "x,z,y\n1000,0.5,a\n1200,1.5,a\n3500,0.25,b\n4000,NA,b\n"
SPELLINGS = {
    "decimal commas": european(NUMBERS),
    "quoted decimal commas": re.sub(r"(\d)\.(\d+)", r'"\1,\2"', NUMBERS),
    "thousands points": re.sub(r"(\d)(\d{3});", r"\1.\2;", european(NUMBERS)),
    "thousands commas": re.sub(r"(\d)(\d{3}),", r'"\1,\2",', NUMBERS),
    "thousands spaces": re.sub(r"(\d)(\d{3}),", "\\1\u202f\\2,", NUMBERS),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_numbers_in_any_spelling_give_one_model(fit, client, name, margrave, text):
    fit(NUMBERS, *LINEAR)
    clean = margrave("predict", name, "training.csv", "--decisions").out
    fit(text, *LINEAR)
    assert margrave("predict", name, "training.csv", "--decisions").out == clean
    assert client.model(name).coef == pytest.approx(client.model(f"{name}@1").coef)


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("3,000", "point", 3000),
        ("3,000", "comma", 3),
        ("3.000", "point", 3),
        ("3.000", "comma", 3000),
    ],
)
def test_a_mark_that_nothing_shows_must_be_given(fit, client, name, cell, mark, value):
    text = f"x;y\n1;a\n{cell};b\n"
    assert re.search("line 3.*--decimal", fit(text, code=2).err)
    fit(text, "--decimal", mark, *LINEAR)
    assert client.model(name).info.margin == pytest.approx((value - 1) / 2)


def test_a_later_file_follows_the_models_mark_unless_one_is_given(fit, margrave, save, name):
    fit("x;y\n1,5;a\n2.234,5;b\n", *LINEAR)
    path = save("x\n2.500\n")
    assert margrave("predict", name, path).predictions == ["b"]
    assert margrave("predict", name, path, "--decimal", "point").predictions == ["a"]
    assert margrave("predict", name, save("x;z\n2,500;0\n1,5;0\n")).predictions == ["a", "a"]
    assert margrave("predict", name, save("x;z\n2.500;0\n1,5;0\n")).predictions == ["b", "a"]


def test_a_later_files_other_columns_show_a_mark_that_the_model_lacks(fit, margrave, save, name):
    fit(NUMBERS, *LINEAR)
    clean = margrave("predict", name, "training.csv", "--decisions").out
    for text in SPELLINGS.values():
        assert margrave("predict", name, save(text), "--decisions").out == clean
    assert margrave("predict", name, save("x;z\n3.500;0.5\n")).predictions == ["a"]
    assert "--decimal" in margrave("predict", name, save("x;z\n3.500;1\n"), code=2).err


@pytest.mark.parametrize(("cell", "z"), [("2.500", "0.5"), ("$2.500", "0.5"), ("2.500", "0,5")])
def test_a_later_file_is_read_as_its_cells_are_through_the_sdk(
    fit, client, margrave, name, cell, z
):
    fit("x;z;y\n1,5;0,5;a\n2.234,5;0,5;b\n", *LINEAR)
    cells = {"x": [cell], "z": [z]}
    pd.DataFrame(cells).to_csv("later.csv", index=False)
    expected = ["b" if "," in z else "a"]
    assert client.model(name).predict(cells).tolist() == expected
    assert margrave("predict", name, "later.csv").predictions == expected


def test_a_missing_values_spelling_holds_for_every_caller(fit, client, margrave, save, name):
    fit("x,z,y\n0,0,a\n1,-999.0,a\n4,1,b\n5,1,b\n", "--gap=-999", *LINEAR)
    path = save("x;z\n0,5;-999,0\n4,5; -999\n4,5;-999,5\n-1;1\n")
    command = ("predict", name, path, "-o", "out.csv", "--json")
    assert margrave(*command).json["filled_gaps"] == 2
    assert margrave(*command, "--gap", "-1").json["filled_gaps"] == 3
    with pytest.warns(match="1 missing value"):
        client.model(name).predict({"x": 1, "z": -999})


@pytest.mark.parametrize(
    ("given", "classes"),
    [
        (["1", "1.0", "+1", "-1"], [-1, 1]),
        (["Yes", "Yes", " yes.", "No"], ["No", "Yes"]),
    ],
)
def test_which_labels_are_one_class(fit, given, classes):
    assert fit(labelled(given), "-t", "y", *LINEAR, "--json").json["classes"] == classes


def test_case_in_a_short_label_must_be_settled(fit):
    text = labelled("aaAb")
    assert "--label-case" in fit(text, code=2).err
    for case, classes in (("keep", "Aab"), ("ignore", "ab")):
        assert fit(text, "--label-case", case, *LINEAR, "--json").json["classes"] == list(classes)


@pytest.mark.parametrize("labels", [["a", "", "b"], ["a", "?", "b"], [1, "NA", 2], [1, -9, 2]])
def test_a_row_without_a_label_is_refused_or_skipped(fit, labels):
    assert re.search("line 3.*--drop-unlabelled", fit(labelled(labels), "--gap=-9", code=2).err)
    outcome = fit(labelled(labels), "--gap=-9", "--drop-unlabelled", *LINEAR, "--json")
    assert (outcome.json["rows"], "line 3" in outcome.err.lower()) == (2, True)


def test_a_measurement_is_no_target_unless_it_is_named_a_category(fit):
    text = labelled(range(30))
    assert re.search("measurement.*--categorical", fit(text, code=2).err)
    assert len(fit(text, "--categorical", "y", "--model", "parzen", "--json").json["classes"]) == 30


def test_dates_text_groups_and_order(fit):
    rows = (
        f"0{at % 9 + 1}/02/2024,word {at % 2},p{at // 4},{at % 3},{at % 2}\n" for at in range(24)
    )
    text = "day,note,who,x,y\n" + "".join(rows)
    options = (
        "--text",
        "note",
        "--date-order",
        "dmy",
        "--kernel",
        "linear",
        "--folds",
        3,
        "--json",
    )
    grouped = fit(text, *options, "--groups", "who").json
    assert [each["kind"] for each in grouped["features"]] == ["date", "text", "ignored", "number"]
    assert grouped["cross_validation"]["split"] == "by groups"
    ordered = fit(text, *options, "--order-by", "day").json
    assert ordered["cross_validation"]["split"] == "forward in time"


def test_a_missing_values_spelling_holds_among_declared_categories(fit, margrave, save, name):
    fit("c,y\nu,a\nv,b\n", "--header")
    path = save("@relation r\n@attribute c {u,v}\n@data\nu\nv\n")
    assert (
        margrave("predict", name, path, "-o", "o.csv", "--gap", "v", "--json").json["filled_gaps"]
        == 1
    )


def test_a_later_tables_notation_means_the_same_through_the_sdk(fit, client, margrave, save, name):
    fit("x,z,y\n1.5,0,a\n2234.5,1,b\n", *LINEAR)
    cells = {"x": ["2.500", "-1", "none given"], "z": [-1, 1, 0]}
    path = save("x;z\n2.500;-1\n-1;1\nnone given;0\n")
    options = ("--decimal", "comma", "--gap", "-1", "--gap", "None Given")
    printed = margrave("predict", name, path, "--decisions", *options).table["decision"]
    model = client.model(name)
    raw = mg.RawTable(cells, missing_values=[-1, "None Given"], decimal="comma")
    clean = {"x": [2500, None, None], "z": [None, 1, 0]}
    with pytest.warns(match="3 missing values"):
        answers = [model.decision_function(X).tolist() for X in (raw, clean)]
    assert answers == [printed.cast(float).to_list()] * 2


def test_a_later_files_missing_value_holds_for_its_labels(fit, margrave, save, name):
    fit(labelled("aabb"), *LINEAR)
    command = ("score", name, save(labelled(["a", "later", "b"])), "--gap", "later")
    assert re.search("line 3.*--drop-unlabelled", margrave(*command, code=2).err)
    assert margrave(*command, "--drop-unlabelled", "--json").json["rows"] == 2


def test_weights_are_read_as_any_other_numbers_are(fit, client, name):
    def priors(text, *options):
        fit(text, "-t", "y", "--weight", "w", "--model", "parzen", "--sigma", 1, *options)
        return client.model(name).predict_proba({"x": 1})[0].tolist()

    clean = priors("x,w,y\n0,1200,a\n2,400,b\n")
    assert clean == pytest.approx([0.75, 0.25])
    grouped = "x;w;y\n0;1.200;a\n2;400;b\n"
    assert priors(grouped, "--decimal", "comma") == clean
    assert priors("x;w;y\n0;1.200;a\n2;400,0;b\n1;;\n", "--drop-unlabelled") == clean
    assert re.search("line 2.*--decimal", fit(grouped, "--weight", "w", code=2).err)
    for cell in ("heavy", ""):
        text = f"x,w,y\n0,1,a\n2,{cell},b\n"
        assert re.search("line 3.*sample weight", fit(text, "--weight", "w", code=2).err)

    X = {"x": [0, 2], "w": ["1.200", "400"]}
    model = client.fit(name, X, ["a", "b"], mg.Parzen(sigma=1), sample_weight="w", decimal="comma")
    assert model.predict_proba({"x": 1})[0].tolist() == clean


@pytest.mark.filterwarnings("ignore:found 1 cell far outside")
def test_a_true_number_among_text_is_not_read_by_the_decimal_mark(fit, client, margrave, name):
    fit("x;y\n0,5;a\n5,75;b\n", *LINEAR)
    for cells in ({"x": [2.125, "4,5"]}, {"x": [2.125, "4.500"], "note": ["0,5", "1"]}):
        assert client.model(name).predict(cells).tolist() == ["a", "b"]
        pd.DataFrame(cells).to_excel("mixed.xlsx", index=False)
        pd.DataFrame(cells).to_json("mixed.json", orient="records")
        for path in ("mixed.xlsx", "mixed.json"):
            values = margrave("predict", name, path, "--decisions").table["decision"].cast(float)
            assert values.to_list() == client.model(name).decision_function(cells).tolist()


def test_a_true_number_beside_a_missing_value_word_keeps_its_point(fit, margrave, name):
    fit("x;y\n0,5;a\n1,5;a\nunknown;b\n2000,5;b\n3000,5;b\n", *LINEAR, "--gap", "unknown")
    cells = pd.DataFrame({"x": [2.125, "unknown"]})
    cells.to_excel("later.xlsx", index=False)
    cells.to_json("later.json", orient="records")
    for path in ("later.xlsx", "later.json"):
        assert margrave("predict", name, path).table["prediction"][0] == "a"
