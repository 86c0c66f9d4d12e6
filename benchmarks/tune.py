"""`tune=True` against GridSearchCV on the same 5 × 5 grid with 5 folds, final fit included."""

import statistics
import tempfile
from functools import partial

from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import margrave as mg
from benchmarks.common import (
    SEARCH_SETS,
    load,
    parser,
    print_header,
    print_ratios,
    print_row,
    timed,
)


def main() -> None:
    arguments = parser(__doc__, SEARCH_SETS)
    arguments.add_argument("--rows", type=int, default=2000, help="the most rows to train on")
    options = arguments.parse_args()
    ratios, gains = {}, {}
    spec = mg.MaxMargin(tune=True, scale=False)
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        # Neither side is charged for starting its workers.
        warm = load(options.data, "pendigits", most=300)
        client.fit("tune", warm.X, warm.y, spec)
        GridSearchCV(SVC(), {"C": [1, 2]}, n_jobs=2).fit(warm.X, warm.y)

        print_header(
            "set",
            "rows × columns",
            "GridSearchCV, s",
            "Margrave, s",
            "ratio",
            "test rows",
            "accuracy, %",
        )
        for name in options.sets:
            data = load(options.data, name)
            X, y = data.X[: options.rows], data.y[: options.rows]
            X_test, y_test = data.X_test[:10_000], data.y_test[:10_000]
            ours, model = timed(partial(client.fit, "tune", X, y, spec))
            grid = {
                setting: sorted({getattr(trial, setting) for trial in model.info.trials})
                for setting in ("C", "gamma")
            }
            theirs, peer = timed(partial(GridSearchCV(SVC(), grid, cv=5, n_jobs=2).fit, X, y))
            expected, got = 100 * peer.score(X_test, y_test), 100 * model.score(X_test, y_test)
            ratios[name], gains[name] = theirs / ours, got - expected
            shape, accuracies = "{:,} × {}".format(*X.shape), f"{expected:.2f} → {got:.2f}"
            print_row(name, shape, theirs, ours, ratios[name], f"{len(y_test):,}", accuracies)
    print_ratios("Against GridSearchCV", ratios)
    worst = min(gains, key=gains.__getitem__)
    print(
        f"Test accuracy: mean {statistics.mean(gains.values()):+.2f} points, "
        f"worst {gains[worst]:+.2f} ({worst})"
    )


if __name__ == "__main__":
    main()
