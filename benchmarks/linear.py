"""Linear fits against scikit-learn's LinearSVC(loss="hinge"): soft margin, hard margin and sector.

Both sides get the same rows, with no further scaling. LinearSVC penalises the bias and often stops
at its iteration limit, so the table gives its objective as a multiple of Margrave's. With more than
two classes it solves one against the rest, as Margrave does only on sector, so accuracy compares.
"""

import math
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_files
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

import margrave as mg
from benchmarks.common import Split, load, parser, print_header, print_ratios, print_row, timed

DENSE = ["pima", "phoneme", "ijcnn1_val", "cod-rna", "pendigits", "letter", "usps"]
SPARSE = ["a9a", "w8a", "sms_spam"]


def fit_both(client: mg.Client, X: Any, y: Any, C: float, peer_C: float) -> tuple[Any, ...]:
    spec = mg.MaxMargin(kernel="linear", C=C, scale=False)
    ours, model = timed(lambda: client.fit("linear", X, y, spec), budget=4.0)
    peer = LinearSVC(loss="hinge", C=peer_C, random_state=0)
    theirs, _ = timed(lambda: peer.fit(X, y), budget=4.0)
    return ours, model, theirs, peer


def sparse(X: Any) -> csr_array:
    """With the 32-bit indices that LinearSVC needs."""
    X = csr_array(X)
    return csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape)


def objective(X: Any, signs: Any, C: float, w: Any, b: float) -> float:
    return float(w @ w / 2 + C * np.maximum(0, 1 - signs * (X @ w + b)).sum())


def compare(client: mg.Client, name: str, rows: Split, C: float) -> float:
    """Print one row of the table, and give the ratio of the times."""
    ours, model, theirs, peer = fit_both(client, rows.X, rows.y, C, C)
    excess = "–"
    if len(model.classes) == 2:
        signs = np.where(rows.y == model.classes[1], 1, -1)
        best = objective(rows.X, signs, C, model.coef, model.intercept)
        excess = f"{objective(rows.X, signs, C, peer.coef_[0], peer.intercept_[0]) / best:.6f}"
    accuracies = (f"{one.score(rows.X_test, rows.y_test):.2%}" for one in (model, peer))
    shape = "{:,} × {:,}".format(*rows.X.shape)
    print_row(name, shape, len(model.classes), C, ours, theirs, theirs / ours, excess, *accuracies)
    return float(theirs / ours)


def sector(data: Path) -> Split:
    files = [data / "files" / name for name in ("sector.scale.bz2", "sector.t.scale.bz2")]
    X, y, X_test, y_test = load_svmlight_files(files)
    return Split(sparse(X), y, sparse(X_test), y_test)


def hard_margin(client: mg.Client) -> None:
    """The margin is bracketed independently: below by the plane, above by the hulls' distance."""
    random = np.random.default_rng(0)
    X, direction = random.standard_normal((1_000_000, 20)), random.standard_normal(20)
    direction /= np.linalg.norm(direction)
    signs = np.where(X @ direction > 0, 1, -1)
    X += 0.05 * signs[:, None] * direction
    ours, model, theirs, _ = fit_both(client, X, signs, math.inf, 1.0)

    lower = (signs * (X @ model.coef + model.intercept)).min() / np.linalg.norm(model.coef)
    signed = np.column_stack([X, np.ones(len(X))])[model.support] * signs[model.support, None]
    shares = nnls(signed.T, np.append(model.coef, 0))[0]
    upper = np.linalg.norm(shares @ signed[:, :-1]) / shares.sum()
    print()
    print_header("hard margin", "Margrave s", "LinearSVC (C=1) s", "ratio", "margin", "error bound")
    print_row("1,000,000 × 20", ours, theirs, theirs / ours, lower, f"{abs(upper / lower - 1):.0e}")


def main() -> None:
    options = parser(__doc__, [*DENSE, *SPARSE, "sector", "hard"]).parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", mg.MargraveWarning)
    print_header(
        *("set", "rows × columns", "classes", "C", "Margrave s", "LinearSVC s", "ratio"),
        *("its objective", "accuracy", "its accuracy"),
    )
    ratios = {}
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        for C in (1, math.inf):  # load the solvers
            client.fit("linear", np.eye(200), np.arange(200) % 2, mg.MaxMargin("linear", C))
        for name in (name for name in options.sets if name not in ("sector", "hard")):
            rows = load(options.data, name, standardise=name not in SPARSE)
            if name in SPARSE:
                rows = Split(sparse(rows.X), rows.y, sparse(rows.X_test), rows.y_test)
            for C in (1, 100):
                ratios[f"{name}, C={C}"] = compare(client, name, rows, C)
        if "sector" in options.sets:
            compare(client, "sector", sector(options.data), 1)
        if ratios:
            print_ratios("Soft fit, sector aside", ratios)
        if "hard" in options.sets:
            hard_margin(client)


if __name__ == "__main__":
    main()
