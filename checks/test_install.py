"""Installs as users do, outside the checkout and in clean environments, and runs the main job."""

import json
import shutil
import subprocess

import pytest

from checks.programs import run
from tests.servers import environment, running_server

pytestmark = pytest.mark.timeout(900)

PLAIN_SDK_PROGRAM = """
import asyncio, importlib.util, sys
import margrave as mg

assert not any(map(importlib.util.find_spec, ["scipy", "numba", "cvxopt"]))
X, y = {"x": [0, 1, 4, 5], "kind": ["a", "b", "a", "b"]}, ["no", "no", "yes", "yes"]
with mg.connect(sys.argv[1]) as client:
    model = client.fit("plain", X, y, mg.MaxMargin(kernel="linear"), notes={"by": "check"})
    assert model.predict(X).tolist() == y and model.evaluate(X, y).accuracy == 1
    assert model.info.notes == {"by": "check"} and len(model.coef) > 1
    assert client.sigma_sweep(X, y).best_sigma > 0

async def predict():
    async with mg.aio.connect(sys.argv[1]) as client:
        return await (await client.model("plain")).predict(X)

assert asyncio.run(predict()).tolist() == y
try:
    mg.local()
except ImportError as error:
    print(error)
"""


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run("uv", "build", "--wheel", "--out-dir", folder, checkout)
    return next(folder.glob("*.whl"))


def install(folder, *requirements):
    run("uv", "venv", "--no-project", "env", cwd=folder)
    run("uv", "pip", "install", "--python", "env", *requirements, cwd=folder)
    return folder / "env/bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_command_line_fits_and_predicts(source, wheel, checkout, tmp_path):
    location = wheel.as_uri() if source == "wheel" else f"git+{checkout.as_uri()}"
    margrave = install(tmp_path, f"margrave[server,cli] @ {location}") / "margrave"
    shutil.copy(checkout / "examples/penguins.csv", tmp_path)
    here = {"cwd": tmp_path, "env": environment(MARGRAVE_STORE=str(tmp_path / "store"))}
    run(margrave, "fit", "penguins.csv", "--target", "species", **here)
    score = json.loads(run(margrave, "score", "penguins", "penguins.csv", "--json", **here))
    assert score["accuracy"] >= 0.97
    predicted = run(margrave, "predict", "penguins", "penguins.csv", **here).splitlines()
    assert (predicted[:2], len(predicted)) == (["prediction", "Adelie"], 345)


@pytest.mark.parametrize("pins", [[], ["protobuf==4.25.*", "grpcio==1.62.*", "numpy==1.26.*"]])
def test_the_plain_sdk_calls_a_server_on_the_newest_and_oldest_libraries(pins, wheel, tmp_path):
    programs = install(tmp_path, wheel, *pins)
    with running_server(tmp_path / "store") as server:
        printed = run(programs / "python", "-c", PLAIN_SDK_PROGRAM, server.address, cwd=tmp_path)
    assert "pip install" in printed
    refused = subprocess.run([programs / "margrave", "fit"], capture_output=True, text=True)
    assert refused.returncode
    assert "pip install" in refused.stderr
    assert "Traceback" not in refused.stderr
