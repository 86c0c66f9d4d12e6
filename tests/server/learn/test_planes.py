import subprocess
import sys

import numpy as np
import pytest
from scipy.sparse import csr_array

from margrave.errors import InvalidInput
from margrave_server.learn.planes import Planes


@pytest.mark.parametrize(("width", "pairs"), [(1, 1), (37, 1), (9, 3), (130, 45)])
def test_decisions_do_not_depend_on_the_batch(width, pairs):
    random = np.random.default_rng(0)
    planes = Planes(random.standard_normal((width, pairs)), random.standard_normal(pairs))
    rows = random.standard_normal((1001, width))
    for container in (np.ascontiguousarray, csr_array):
        together = planes.pair_decisions(container(rows))
        np.testing.assert_allclose(together, rows @ planes.normals + planes.biases, atol=1e-12)
        for part in (slice(0, 1), slice(5, 6), slice(3, 900), slice(1000, None), slice(0)):
            alone = planes.pair_decisions(container(rows[part]))
            np.testing.assert_array_equal(alone, together[part])


@pytest.mark.parametrize(
    ("normals", "biases"),
    [
        (np.ones((2, 3)), np.ones(2)),
        (np.ones(3), np.ones(3)),
        (np.ones((2, 1), np.float32), np.ones(1)),
        (np.ones((2, 1)), np.array([np.nan])),
    ],
)
def test_inconsistent_planes_are_refused(normals, biases):
    with pytest.raises(ValueError, match=r"normals|biases"):
        Planes(normals, biases)


@pytest.mark.parametrize("container", [np.array, csr_array])
def test_a_decision_that_overflows_is_refused(container):
    planes = Planes(np.array([[10.0], [-10.0]]), np.zeros(1))
    with pytest.raises(InvalidInput, match="row 1") as caught:
        planes.pair_decisions(container([[1.0, 2.0], [1e308, 1e308]]))
    assert caught.value.rows == (1,)


def test_serving_loads_no_solver():
    code = "import sys, margrave_server.learn.kinds; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "learn.planes" in loaded
    assert "cvxopt" not in loaded
    assert "linear_solver" not in loaded
