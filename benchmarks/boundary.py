"""The boundary score of 50,000 rows, against one Parzen prediction of the same rows."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

import margrave as mg
from benchmarks.common import load, parser, print_header, print_ratios, print_row, timed

SETS = ("cod-rna", "ijcnn1_val", "letter", "phoneme", "covtype15k", "adult")
ROWS = 50_000
SIGMAS = (0.01, 0.3, 3.0)


def enlarged(data: Path, name: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Standardised rows, with odd classes against even ones.

    A smaller set is filled up with its own rows, jittered in the columns of more than two values:
    exact copies would be merged, and make the score's work smaller than it looks.
    """
    split, random = load(data, name), np.random.default_rng(0)
    X, y = np.vstack([split.X, split.X_test])[:ROWS], np.append(split.y, split.y_test)[:ROWS]
    copied = random.integers(len(y), size=ROWS - len(y))
    varied = ((X.min(axis=0) < X) & (X.max(axis=0) > X)).any(axis=0)
    jitter = 0.05 * varied * random.normal(size=(len(copied), X.shape[1]))
    classes = np.unique(np.append(y, y[copied]), return_inverse=True)[1]
    return np.vstack([X, X[copied] + jitter]), classes % 2 == 1


def least_squares_plane(X: NDArray[np.float64], y: NDArray[np.bool_]) -> mg.Hyperplane:
    """It runs through the thick of the rows, where pruning helps least."""
    design = np.column_stack([X, np.ones(len(X))])
    *w, b = np.linalg.solve(design.T @ design + np.eye(design.shape[1]), design.T @ (2 * y - 1))
    return mg.Hyperplane(w, b)


def main() -> None:
    options = parser(__doc__, SETS)
    options.add_argument("--rbf", action="store_true", help="score an RBF model, and not a plane")
    arguments = options.parse_args()
    ratios: dict[float, dict[str, float]] = {sigma: {} for sigma in SIGMAS}
    print_header("set", "columns", "σ", "score, s", "prediction, s", "ratio", "bound − score, nats")
    with TemporaryDirectory() as store, mg.local(store=store) as client:
        for name in arguments.sets:
            X, y = enlarged(arguments.data, name)
            if arguments.rbf:
                plane = client.fit("rbf", X, y, mg.MaxMargin(scale=False))
            else:
                plane = least_squares_plane(X, y)
            for sigma in SIGMAS:
                scoring = partial(client.boundary_score, X, y, plane, sigma, scale=False)
                seconds, score = timed(scoring)
                model = client.fit("parzen", X, y, mg.Parzen(sigma, scale=False))
                peer_seconds, _ = timed(partial(model.predict, X), repeats=2)
                ratio = ratios[sigma][name] = peer_seconds / seconds
                gap = round(score.log_upper_bound - score.log_score, 2)
                print_row(name, X.shape[1], sigma, seconds, peer_seconds, ratio, gap)
    for sigma in SIGMAS:
        print_ratios(f"Prediction time over score time at σ = {sigma:g}", ratios[sigma])


if __name__ == "__main__":
    main()
