import pytest

from checks.programs import ROOT, run


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A clone of the last commit, with nothing installed or compiled."""
    folder = tmp_path_factory.mktemp("checkout")
    run("git", "clone", ROOT, folder)
    return folder


@pytest.fixture(scope="session")
def secrets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    run(ROOT / "deploy/make-secrets.sh", folder)
    return folder
