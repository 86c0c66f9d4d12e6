import polars as pl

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
    client.fit(name, pl.DataFrame({"x": [0, 1, 4, 5]}), [False, False, True, True])
    path = save("y,x,note\ntrue,5,u\nfalse,0,v\n")
    assert margrave("score", name, path, "--json").json["accuracy"] == 1


def test_many_classes_give_a_list_of_mistakes(margrave, fit, save, name):
    fit("x,y\n" + "".join(f"{at // 2},c{at // 2}\n" for at in range(60)), "--model", "parzen")
    report = margrave("score", name, save("x,y\n3,c3\n4,c9\n4,c9\n")).out
    assert report.splitlines()[-1].split() == ["c9", "c4", "2"]
