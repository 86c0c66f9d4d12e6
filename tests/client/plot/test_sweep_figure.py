import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import margrave as mg
from tests.cases.boundary_scores import CASES


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_two_columns_show_the_planes_and_users_text_stays_text(client, tmp_path):
    case = CASES["triangle"]
    frame = pd.DataFrame(case["X"], columns=[r"$\nonsense$", "cost in $"])
    y = np.where(np.array(case["y"]) > 0, "_hidden", r"$\frac$")
    sweep = client.sigma_sweep(frame, y, sigmas=[0.05, 1], best_hyperplane=True)
    figure = sweep.plot(tmp_path / "sweep.png")
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")

    wide, _, errors, scores, angles = figure.axes
    assert wide.get_xlabel() == r"\$\nonsense\$"
    assert "_hidden" in [text.get_text() for text in figure.subfigs[0].legends[0].texts]
    falling = sweep.steps[::-1]
    (line,) = (line for line in wide.lines if line.get_label() == "best plane")
    plane = falling[0].best.hyperplane
    assert line.get_xydata() @ plane.w + plane.b == pytest.approx([0, 0], abs=1e-9)
    assert list(errors.lines[0].get_ydata()) == [step.loo_error for step in falling]
    assert list(scores.lines[0].get_ydata()) == [step.best.log_score for step in falling]
    assert list(angles.lines[0].get_ydata()) == [step.angle for step in falling]


def test_a_score_of_zero_is_named(client):
    plane = mg.Hyperplane([1], -2.5)
    sweep = client.sigma_sweep([[0], [1], [4], [5]], [0, 0, 1, 1], sigmas=[1], hyperplanes=[plane])
    figure = sweep.plot()
    assert pyplot.gcf() is figure
    pyplot.close(figure)
    assert titles(figure)[1] == "Leave-one-out log loss"
    assert figure.axes[2].lines[0].get_label() == "hyperplane 1 (a score of zero)"


def test_without_matplotlib_the_error_gives_the_install_command(client, monkeypatch):
    sweep = client.sigma_sweep([[0], [1], [4], [5]], [0, 0, 1, 1], sigmas=[1])
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(mg.MargraveError, match=r"pip install .*\[plot\]"):
        sweep.plot()
