"""The grpcurl calls in the README and the docs, as they are typed there."""

import re
import sys

import pytest

from checks.programs import ROOT, run
from tests.servers import running_server


@pytest.mark.parametrize(("page", "label"), [("README.md", "Gentoo"), ("docs/api.md", "cat")])
def test_grpcurl_lists_the_service_and_gets_a_prediction(page, label, tmp_path):
    (calls,) = re.findall(r"```sh\n(grpcurl.*?)```", (ROOT / page).read_text(), re.DOTALL)
    with running_server(tmp_path) as server:
        fit = ["fit", ROOT / "examples/penguins.csv", "--target=species", "--folds=0"]
        run(sys.executable, "-m", "margrave.cli", *fit, "--server", server.address)
        printed = run("sh", "-ec", calls.replace("127.0.0.1:50051", server.address))
    assert "margrave.v1.Classifier" in printed.splitlines()
    assert f'"{label}"' in printed[printed.rindex('"labels"') :]
