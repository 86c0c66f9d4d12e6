from pathlib import Path

import pytest

from margrave.files.reading import Reading, Roles
from margrave.files.training import read_training

PENGUINS = Path(__file__).parents[3] / "examples" / "penguins.csv"


@pytest.fixture(scope="session")
def penguins():
    return PENGUINS.read_text()


@pytest.fixture
def notices():
    return []


@pytest.fixture
def read(tmp_path, notices):
    """Reads text, bytes or a path as a training file. Keywords are for `Reading`."""

    def read(content, target=None, roles=None, **options):
        path = content
        if not isinstance(content, Path):
            path = tmp_path / "table"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_training(path, Reading(notices.append, **options), roles or Roles(target))

    return read
