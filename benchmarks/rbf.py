"""RBF fit and batch predict through the SDK, against oneDAL at the faster of its two precisions.

Both get the same standardised rows, gamma = 1 / columns and a tolerance of 1e-3. "Parity" joins
a set's classes into two. The last column counts predictions that differ from the labels of the
model's float64 decision values.
"""

import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearnex.svm import SVC

import margrave as mg
from benchmarks.common import Split, load, parser, print_header, print_ratios, print_row, timed


class Case(NamedTuple):
    source: str
    C: float
    parity: bool = False


CASES = {
    "phoneme": Case("phoneme", 100),
    "cod-rna": Case("cod-rna", 1),
    "pendigits": Case("pendigits", 10),
    "letter": Case("letter", 10),
    "ijcnn1": Case("ijcnn1_val", 100),
    "covtype": Case("covtype15k", 100),
    "adult": Case("adult", 1),
    "usps-parity": Case("usps", 10, parity=True),
    "w8a": Case("w8a", 10),
    "mnist": Case("mnist10k", 10),
    "mnist-parity": Case("mnist10k", 10, parity=True),
    "sms_spam": Case("sms_spam", 1),
    "pima": Case("pima", 1),
}
MOST_TEST_ROWS = 20_000


class Run(NamedTuple):
    fit: float
    predict: float
    accuracy: float


def onedal_runs(split: Split, C: float) -> Iterator[Run]:
    for dtype in (np.float32, np.float64):
        X, X_test = split.X.astype(dtype), split.X_test.astype(dtype)
        peer = SVC(C=C, gamma=1 / X.shape[1], tol=1e-3, cache_size=2000)
        fit, _ = timed(lambda X=X, peer=peer: peer.fit(X, split.y), budget=1)
        predict, labels = timed(lambda X=X_test, peer=peer: peer.predict(X), repeats=5, budget=0.5)
        yield Run(fit, predict, float(np.mean(labels == split.y_test)))


def margrave_run(client: Any, split: Split, C: float) -> tuple[Run, int]:
    spec = mg.MaxMargin(C=C, gamma=1 / split.X.shape[1], tol=1e-3, scale=False)
    fit, model = timed(lambda: client.fit("rbf", split.X, split.y, spec), budget=1)
    predict, labels = timed(lambda: model.predict(split.X_test), repeats=5, budget=0.5)
    decisions = model.decision_function(split.X_test)
    top = (decisions > 0).astype(int) if decisions.ndim == 1 else decisions.argmax(axis=1)
    differing = np.count_nonzero(np.asarray(model.classes)[top] != labels)
    return Run(fit, predict, float(np.mean(labels == split.y_test))), differing


def main() -> None:
    arguments = parser(__doc__, list(CASES)).parse_args()
    fit_ratios, predict_ratios = {}, {}
    print_header(
        "set", "rows × columns", "classes", "C",
        "fit s", "oneDAL", "ratio", "predict s", "oneDAL", "ratio",
        "accuracy", "oneDAL", "unlike float64",
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        warm_up = load(arguments.data, "usps", most=1500)
        margrave_run(client, warm_up, 1)
        list(onedal_runs(warm_up, 1))
        for name in arguments.sets:
            source, C, parity = CASES[name]
            split = load(arguments.data, source)
            y, y_test = (split.y % 2, split.y_test % 2) if parity else (split.y, split.y_test)
            split = Split(split.X, y, split.X_test[:MOST_TEST_ROWS], y_test[:MOST_TEST_ROWS])
            ours, differing = margrave_run(client, split, C)
            runs = list(onedal_runs(split, C))
            fit, predict = min(run.fit for run in runs), min(run.predict for run in runs)
            fit_ratios[name], predict_ratios[name] = fit / ours.fit, predict / ours.predict
            print_row(
                name, "{:,} × {:,}".format(*split.X.shape), len(np.unique(y)), C,
                ours.fit, fit, fit_ratios[name], ours.predict, predict, predict_ratios[name],
                ours.accuracy, runs[-1].accuracy, differing,
            )  # fmt: skip
    print_ratios("Fit", fit_ratios)
    print_ratios("Predict", predict_ratios)


if __name__ == "__main__":
    main()
