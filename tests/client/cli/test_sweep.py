from pathlib import Path

import pytest

X = [[0, 0], [1, 0.5], [0, 2], [4, 0], [5, 1], [4.5, 3]]
Y = "aaabbb"
TABLE = "u,v,y\n" + "".join(f"{u},{v},{label}\n" for (u, v), label in zip(X, Y, strict=True))


def test_json_has_the_sdks_figures(margrave, client, save):
    result = margrave("sweep", save(TABLE), "--sigmas", "3,1,.3", "--no-scale", "--json").json
    expected = client.sigma_sweep(X, list(Y), [3, 1, 0.3], scale=False)
    assert result["best_sigma"] == expected.best_sigma
    losses = [step["loo_log_loss"] for step in result["steps"]]
    assert losses == pytest.approx([step.loo_log_loss for step in expected.steps])


def test_planes_are_scored_and_drawn(margrave, fit, name):
    fit(TABLE, "--kernel", "linear")
    options = ["--sigmas", "1,.5", "--best-hyperplane", "--hyperplane", name, "--plot", "sweep.png"]
    lines = margrave("sweep", "training.csv", *options).out.splitlines()
    assert lines[1].split()[-5:] == [name, "max-margin", "best", "plane", "angle"]
    assert len(lines[2].removesuffix("best").split()) == 8
    assert Path("sweep.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_that_cannot_be_written_is_refused_before_the_work(margrave):
    assert "--plot" in margrave("sweep", "none.csv", "--plot", "no/sweep.png", code=2).err
