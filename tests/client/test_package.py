"""What `import margrave` gives, and what it loads."""

import subprocess
import sys
from importlib.metadata import version
from importlib.resources import files

import pytest

import margrave as mg
from margrave import errors

OTHER_NAMES = """
    aio connect local Client Model Prediction Progress RawTable MissingExtra
    Spec Auto MaxMargin Parzen ParzenHyperplane Hyperplane BoundaryScore Sweep SweepStep
    Evaluation ClassFigures ModelInfo ModelVersion Feature SolverReport Trial Weights
    ColumnOptions Explanation Importance Change Comparison Difference Notice
"""
PREDICTION = """
import sys
import margrave as mg

def loaded():
    return {name.partition(".")[0] for name in sys.modules}

assert not loaded() & {"numpy", "grpc"}
with mg.connect(sys.argv[1]) as client:
    assert client.model("m").predict([[1.0]]) == [1]
print(*loaded())
"""


def is_exception(kind):
    return isinstance(kind, type) and issubclass(kind, Exception)


def test_the_exported_names():
    error_names = [name for name, kind in vars(errors).items() if is_exception(kind)]
    assert set(mg.__all__) == {*OTHER_NAMES.split(), *error_names}
    assert all(hasattr(mg, name) for name in mg.__all__)
    assert mg.__version__ == version("margrave")
    assert mg.sklearn.__all__ == ["MargraveClassifier"]
    assert (files("margrave") / "py.typed").is_file()


def test_a_prediction_loads_only_the_plain_sdk(scripted):
    command = [sys.executable, "-c", PREDICTION, scripted.address]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "grpc" in loaded
    heavy = "scipy numba cvxopt margrave_server pandas polars narwhals rich sklearn matplotlib"
    assert not loaded & set(heavy.split())


def test_a_missing_extra_gives_the_install_command(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cvxopt", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[server\]"') as failure:
        mg.local(tmp_path)
    assert isinstance(failure.value, mg.MargraveError)
