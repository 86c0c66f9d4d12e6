"""Planes in two dimensions whose scores were found by brute force in 60-digit arithmetic."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

CASES = {case["name"]: case for case in json.loads(Path(__file__).with_suffix(".json").read_text())}
# In the other cases, the first plane is the max-margin one.
WITHOUT_MAX_MARGIN = {"peak-away-from-points", "scattered-1"}


def rotation(dimensions):
    """(2, dimensions) with orthonormal rows."""
    if dimensions == 2:
        return np.eye(2)
    return np.linalg.qr(np.random.default_rng(0).normal(size=(dimensions, 2)))[0].T


def assert_matches(scores, plane, dimensions=2):
    for score, known in zip(scores, plane["log_scores"], strict=True):
        assert score.margin == pytest.approx(plane["margin"], abs=1e-9)
        assert score.critical_distance == pytest.approx(plane["critical_distance"], abs=1e-9)
        assert score.balanced == (plane["critical_distance"] != plane["margin"])
        if known is None:
            assert score.log_score == score.log_upper_bound == -math.inf
            assert score.point is None
        else:
            known -= (dimensions - 2) / 2 * math.log(math.tau * score.sigma**2)
            tolerance = 1e-6 + 1e-9 * abs(known)
            assert score.log_score == pytest.approx(known, abs=tolerance, rel=0)
            assert score.log_score <= score.log_upper_bound < known + 0.5
