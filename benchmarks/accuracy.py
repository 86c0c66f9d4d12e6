"""Test accuracy with default settings, against scikit-learn's StandardScaler and SVC."""

import statistics
import tempfile

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import margrave as mg
from benchmarks.common import load, parser, print_header, print_row

SETS = (
    *("a9a", "adult", "cod-rna", "covtype15k", "ijcnn1_val", "ionosphere", "letter", "mnist10k"),
    *("mushrooms", "pendigits", "phoneme", "pima", "sms_spam", "sonar", "usps", "w8a"),
)


def main():
    arguments = parser(__doc__, SETS)
    arguments.add_argument(
        "--rows", type=int, default=60_000, help="the most in each part of a set"
    )
    arguments.add_argument("--cells", type=int, default=20_000_000, help="the most training cells")
    given = arguments.parse_args()
    gains = {}
    print_header("set", "rows × columns", "Margrave, %", "StandardScaler and SVC, %", "difference")
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        for name in given.sets:
            split = load(given.data, name, most=given.rows, standardise=False)
            rows = given.cells // split.X.shape[1]
            X, y, test = split.X[:rows], split.y[:rows], (split.X_test, split.y_test)
            ours = 100 * client.fit("default", X, y).score(*test)
            peer = 100 * make_pipeline(StandardScaler(), SVC()).fit(X, y).score(*test)
            gains[name] = ours - peer
            shape = "{:,} × {:,}".format(*X.shape)
            print_row(name, shape, f"{ours:.2f}", f"{peer:.2f}", f"{gains[name]:+.2f}")
    worst = min(gains, key=gains.__getitem__)
    mean = statistics.mean(gains.values())
    print(f"\nDifference in points: mean {mean:+.2f}, worst {gains[worst]:+.2f} ({worst})")


if __name__ == "__main__":
    main()
