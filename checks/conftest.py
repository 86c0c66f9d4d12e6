import shutil
from pathlib import Path

import pytest

from checks.programs import ROOT, run


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A repository of the tracked files as they are now, with nothing installed or compiled."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=checks", "-c", "user.email=checks@example.invalid"]
    run("git", *author, "commit", "--message", "Copy", cwd=folder)
    return folder


@pytest.fixture(scope="session")
def secrets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secrets")
    run(ROOT / "deploy/make-secrets.sh", folder)
    return folder
