"""A store written in each released format opens, whole, with the same answers.

Never rewrite a folder here. A new format adds one, made by `python FILE FOLDER`.
"""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import margrave as mg
from margrave.cli import main

FORMATS = sorted(Path(__file__).parent.glob("format_?"))
pytestmark = pytest.mark.filterwarnings("ignore::margrave.MargraveWarning")


def answers(model, rows):
    info = model.info
    return {
        "probabilities": model.predict_proba(rows).tolist() if info.spec.has_probabilities else [],
        "rows": rows,
        "labels": model.predict(rows).tolist(),
        "decisions": model.decision_function(rows).tolist(),
        "about": [info.version, list(info.aliases), list(info.classes), info.notes, info.created],
    }


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_a_released_store_gives_the_same_answers(folder, tmp_path):
    recorded = json.loads((folder / "answers.json").read_text())
    with mg.local(shutil.copytree(folder, tmp_path / "store")) as client:
        stored = client.models()
        assert {each.name for each in stored} == recorded.keys()
        assert {each.kind for each in stored} == {"max_margin", "parzen", "parzen_hyperplane"}
        for name, then in recorded.items():
            now = answers(client.model(name), then["rows"])
            for key in then:
                if key in ("decisions", "probabilities"):
                    np.testing.assert_allclose(now[key], then[key], 1e-9, 1e-9, err_msg=name)
                else:
                    assert now[key] == then[key], name
        assert client.fit("Kernel", [[0], [1]], [0, 1], mg.MaxMargin()).version == 3


COMMAND_LINE = Path(__file__).with_name("format_1_command_line")


@pytest.fixture(scope="module")
def command_line_store(tmp_path_factory):
    with mg.local(shutil.copytree(COMMAND_LINE, tmp_path_factory.mktemp("cli") / "a")) as client:
        yield client


@pytest.mark.parametrize(
    "then", json.loads((COMMAND_LINE / "answers.json").read_text()), ids=lambda then: then["file"]
)
def test_a_model_from_the_released_command_line_reads_files_as_it_did(
    command_line_store, capsys, then
):
    def run(command, option):
        file, server = str(COMMAND_LINE / then["file"]), command_line_store.address
        assert main([command, then["model"], file, option, "--server", server]) == 0
        return capsys.readouterr().out

    now = np.array(list(csv.reader(run("predict", "--probabilities").splitlines())))
    before = np.array(list(csv.reader(then["predictions"])))
    assert (now[0].tolist(), now[:, 0].tolist()) == (before[0].tolist(), before[:, 0].tolist())
    np.testing.assert_allclose(now[1:, 1:].astype(float), before[1:, 1:].astype(float), 1e-9, 1e-9)
    if then["confusion"]:
        assert json.loads(run("score", "--json"))["confusion"] == then["confusion"]


def write_store(folder):
    random = np.random.default_rng(0)
    table = {
        "size": [None, *random.normal(size=23).round(2).tolist()],
        "colour": random.choice(["red", "Green ", "blue"], 24).tolist(),
        "day": [f"2024-01-{day:02}" for day in random.integers(1, 29, 24)],
        "id": list(range(24)),
    }
    asked = {name: column[:4] for name, column in table.items()}
    wide = (random.random((24, 80)) < 0.05).astype(int).tolist()
    three, two = np.array(["a", "b", "é"] * 8), np.arange(24) % 2
    hours = np.arange(0, 960 * 7, 7).astype("m8[h]")
    untidy = {
        "price": [f"{value:.2f} €".replace(".", ",") for value in random.normal(50, 5, 960)],
        "dose": np.where(np.arange(960) % 9, random.normal(size=960).round(1), 99999).tolist(),
        "seen": (np.datetime64("2024-01-01T00:00") + hours).astype(str).tolist(),
        "review": random.choice(["good and cheap", "bad and dear", "good enough"], 960).tolist(),
    }
    by_day = (hours.astype(int) % 24 < 12) | (np.arange(960) % 9 == 0)
    later = {name: column[:4] for name, column in untidy.items()} | {"dose": [99999, -1, 70, None]}
    line = np.linspace(-1, 1, 6500)[:, None]
    skewed = {"pay": random.lognormal(5, 3, 100).round(2).tolist(), "year": [2020, 2021] * 50}
    options = {"untidy": {"text": ["review"], "missing_values": [-1]}, "cells": {"folds": 0}}
    fits = {
        "auto": (table, asked, three, mg.Auto()),
        "untidy": (untidy, later, by_day, mg.MaxMargin("linear", threshold=0.3)),
        "cells": (line, [[-0.5], [0.9]], line[:, 0] > 0, mg.MaxMargin(C=100, approximate=True)),
        "skewed": (
            skewed,
            {"pay": [0, 3.5, 1e4], "year": [2020, 2021, 2022]},
            np.array(skewed["pay"]) > 150,
            mg.MaxMargin(),
        ),
        "Kernel": (table, asked, three, mg.MaxMargin(probability=True, C=[1, 10])),
        "linear": (table, asked, two == 1, mg.MaxMargin("linear", class_weight={True: 2})),
        "sparse": (wide, wide[:2], two + 0.5, mg.MaxMargin("poly", coef0=1)),
        "hard": (wide, wide[:2], three, mg.MaxMargin("linear", C=np.inf)),
        "parzen": (
            table,
            asked,
            three,
            mg.Parzen(sigma=0.7, priors="balanced", feature_weights={"size": 2}),
        ),
        "plane": (table, asked, two, mg.ParzenHyperplane(sigma=0.5)),
    }
    with mg.local(folder) as client:
        for name, (X, _, y, spec) in fits.items():
            client.fit(
                name,
                X,
                y,
                spec,
                notes={"made": "for a test"},
                **{"folds": 3} | options.get(name, {}),
            )
        client.set_alias("Kernel", "prod", 1)
        client.set_alias("Kernel", "prod", client.fit("Kernel", table, three, mg.Parzen()).version)
        client.rollback("Kernel", "prod")
        client.delete_model("Kernel", 2)
        recorded = {name: answers(client.model(name), fit[1]) for name, fit in fits.items()}
    (folder / "models/.reserve").unlink()
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in recorded.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_store(Path(sys.argv[1]))
