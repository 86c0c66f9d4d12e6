"""Test accuracy of ParzenHyperplane against the tuned linear SVM, clean and with label noise.

Each model chooses its own setting by cross-validation on the training rows. In the noisy run a
tenth of the training labels are flipped; the test labels never are.
"""

import tempfile
import warnings

import numpy as np

import margrave as mg
from benchmarks.common import load, parser, print_header, print_row

SETS = ["pima", "ionosphere", "sonar", "phoneme", "ijcnn1_val", "cod-rna", "adult", "sms_spam"]
SPECS = mg.ParzenHyperplane(), mg.MaxMargin(kernel="linear", tune=True)


def flipped(y: np.ndarray, share: float) -> np.ndarray:
    """`y` with that share of its labels changed to another class."""
    random = np.random.default_rng(0)
    classes, positions = np.unique(y, return_inverse=True)
    chosen = random.choice(len(y), round(share * len(y)), replace=False)
    positions[chosen] += random.integers(1, len(classes), len(chosen))
    return classes[positions % len(classes)]


def main() -> None:
    options = parser(__doc__, SETS).parse_args()
    warnings.simplefilter("ignore", mg.MargraveWarning)
    print_header(
        *("set", "test rows", "clean: ParzenHyperplane", "linear SVM"),
        *("10% flipped: ParzenHyperplane", "linear SVM"),
    )
    table = []
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        for name in options.sets:
            rows = load(options.data, name, standardise=False)
            accuracies = [
                client.fit("plane", rows.X, flipped(rows.y, share), spec).score(
                    rows.X_test, rows.y_test
                )
                for share in (0.0, 0.1)
                for spec in SPECS
            ]
            print_row(name, f"{len(rows.y_test):,}", *(f"{one:.2%}" for one in accuracies))
            table.append(accuracies)
    print_row("mean", "", *(f"{one:.2%}" for one in np.mean(table, axis=0)))
    print()
    leads = np.array(table)[:, ::2] - np.array(table)[:, 1::2]
    for title, lead in zip(("Clean", "Flipped"), leads.T, strict=True):
        print(f"{title}: ParzenHyperplane is ahead on {sum(lead > 0)}, behind on {sum(lead < 0)}.")


if __name__ == "__main__":
    main()
