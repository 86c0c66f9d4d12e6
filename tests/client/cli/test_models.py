def test_a_models_life(margrave, fit, name):
    def versions():
        listed = margrave("models", "list", name, "--json").json
        return {each["version"]: each["aliases"] for each in listed}

    fit("x,y\n0,+1\n1,-1\n")
    fit("x,y\n0,a\n1,b\n")
    assert margrave("models", "alias", name, "prod", 1, "--json").json["version"] == 1
    assert "is version 2" in margrave("models", "alias", name, "next").out
    assert versions() == {1: ["prod"], 2: ["next"]}
    assert f"{name}@2" in margrave("models", "list").out
    assert "y: -1 and +1" in margrave("models", "show", name).out

    file = margrave("models", "export", name, "--json").json["file"]
    assert "exists" in margrave("models", "export", name, code=2).err
    assert margrave("models", "import", name, file, "--json").json["version"] == 3
    assert margrave("predict", f"{name}@3", "training.csv").predictions == ["+1", "-1"]

    assert "which version" in margrave("models", "delete", name, code=2).err
    assert "prod" in margrave("models", "delete", f"{name}@1", code=2).err
    margrave("models", "alias", name, "prod", "--remove")
    margrave("models", "delete", name, 1)
    assert versions() == {2: ["next"], 3: []}
