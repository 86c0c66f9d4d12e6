"""As σ falls, the separating plane nearest to the Bayes boundary becomes the max-margin plane.

This is theorem 7.5 of Tong and Koller (1998). `python examples/theorem.py [PICTURE]` prints the
two planes' scores at each σ and draws them, by default in docs/theorem.png.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import margrave as mg

random = np.random.default_rng(14)
y = np.repeat(["left", "right"], [30, 20])
centres = np.where(y[:, None] == "left", [-1.6, -0.3], [1.6, 0.3])
X = random.normal(centres, [0.7, 1.0])

with TemporaryDirectory() as store, mg.local(store=store) as client:
    sweep = client.sigma_sweep(
        X, y, sigmas=np.geomspace(3, 0.02, 41), best_hyperplane=True, scale=False
    )

print(f"{'σ':>6} {'max-margin plane':>18} {'best plane':>12} {'angle':>8}")
for step in sweep.steps[::4]:
    scores = f"{step.max_margin.log_score:18.3f} {step.best.log_score:12.3f}"
    print(f"{step.sigma:6.3f} {scores} {step.angle:7.2f}°")
sweep.plot(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "theorem.png")
