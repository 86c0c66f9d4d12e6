import polars as pl
import pytest

import margrave as mg

TRAINING = "y,x\nno,0\nno,1\nyes,4\nyes,5\n"


def test_figures_count_every_label_in_any_spelling(margrave, fit, save, name):
    fit(TRAINING, "-t", "y")
    path = save("x,Y\n0,No \n5,YES.\n5,no\n0,maybe\n")
    result = margrave("score", name, path, "--json").json
    assert (result["accuracy"], result["classes"]) == (0.5, ["no", "yes", "maybe"])
    assert result["confusion"] == [[1, 1, 0], [0, 1, 0], [1, 0, 0]]
    assert "50.0%" in margrave("score", name, path).out


def test_a_renamed_target_must_be_named(margrave, fit, save, name):
    fit(TRAINING, "-t", "y")
    path = save("x,truth\n0,no\n5,\n")
    assert "--target" in margrave("score", name, path, code=2).err
    assert "line 3" in margrave("score", name, path, "-t", "truth", code=2).err
    assert (
        margrave("score", name, path, "-t", "truth", "--drop-unlabelled", "--json").json["rows"]
        == 1
    )


def test_the_labels_are_found_for_a_model_that_the_sdk_made(margrave, client, save, name):
    client.fit(name, pl.DataFrame({"x": [0, 1, 4, 5]}), [False, False, True, True], mg.MaxMargin())
    path = save("y,x,note\ntrue,5,u\nfalse,0,v\n")
    assert margrave("score", name, path, "--json").json["accuracy"] == 1
    assert "lacks this column" in margrave("score", name, save("y,z\ntrue,5\n"), code=2).err


def test_many_classes_give_a_list_of_mistakes(margrave, fit, save, name):
    fit("x,y\n" + "".join(f"{at // 2},c{at // 2}\n" for at in range(60)), "--model", "parzen")
    report = margrave("score", name, save("x,y\n3,c3\n4,c9\n4,c9\n")).out
    assert report.splitlines()[-1].split() == ["c9", "c4", "2"]


@pytest.mark.parametrize(
    ("trained", "resaved"),
    [
        (("0.5", "1.5"), ("0,5", "1,5")),
        (("0.5", "1.5"), ("0.50", "1.50")),
        (("01", "02"), ("1", "2")),
        (("False", "True"), ("0", "1")),
    ],
)
def test_labels_match_as_another_program_saves_them(margrave, fit, save, name, trained, resaved):
    fit("x,y\n0,{0}\n1,{0}\n4,{1}\n5,{1}\n".format(*trained))
    path = save("x;y\n0;{}\n5;{}\n".format(*resaved))
    assert margrave("score", name, path, "--json").json["accuracy"] == 1


def test_a_label_beside_its_lookalike_is_another_class(margrave, fit, save, name):
    fit("x,y\n0,1.1\n1,1.1\n4,1.2\n5,1.2\n")
    outcome = margrave("score", name, save("x,y\n0,1.1\n0,1.10\n"), "--json")
    assert outcome.json["accuracy"] == 0.5
    assert "'1.10'" in outcome.err


def test_labels_that_are_all_unknown_give_no_score(margrave, fit, save, name):
    fit(TRAINING, "-t", "y")
    outcome = margrave("score", name, save("x,y\n0,N\n5,Y\n"), code=2)
    assert ("classes, 'no' and 'yes'" in outcome.err, outcome.out) == (True, "")


def test_a_last_row_with_a_known_category_is_not_taken_for_totals(margrave, fit, save, name):
    fit("state,x,y\nAverage,0,a\nGood,1,a\nAverage,4,b\nGood,5,b\n")
    path = save("state,x,y\nGood,0,a\nAverage,5,b\n")
    assert margrave("score", name, path, "--json").json["rows"] == 2
