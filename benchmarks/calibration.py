"""Test log loss and fit time of `probability=True` against scikit-learn's calibrated SVC."""

import tempfile
import warnings
from functools import partial

from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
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
    arguments = parser(__doc__, (*SEARCH_SETS, "sonar"))
    arguments.add_argument("--rows", type=int, default=3000, help="the most rows in either part")
    arguments.add_argument("--kernel", default="rbf")
    arguments.add_argument("-C", type=float, default=1.0)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    settings = {"kernel": options.kernel, "C": options.C}
    spec = mg.MaxMargin(**settings, probability=True, scale=False)
    peers = {
        "SVC(probability=True)": SVC(**settings, probability=True, random_state=0),
        "CalibratedClassifierCV": CalibratedClassifierCV(SVC(**settings), ensemble=False),
    }
    loss_ratios, time_ratios = {}, {}
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        fits = [
            *(peer.fit for peer in peers.values()),
            partial(client.fit, "calibrated", spec=spec),
        ]
        warm = load(options.data, "pendigits", most=300)
        fits[-1](warm.X, warm.y)
        print_header("set", "classes", *peers, "Margrave", "faster peer, s", "Margrave, s")
        for name in options.sets:
            data = load(options.data, name, most=options.rows)
            seconds, losses = [], []
            for fit in fits:
                taken, model = timed(partial(fit, data.X, data.y), budget=0.5)
                seconds.append(taken)
                losses.append(float(log_loss(data.y_test, model.predict_proba(data.X_test))))
            loss_ratios[name] = min(losses[:-1]) / losses[-1]
            time_ratios[name] = min(seconds[:-1]) / seconds[-1]
            print_row(name, len(model.classes), *losses, min(seconds[:-1]), seconds[-1])
    print_ratios("The better peer's log loss over Margrave's", loss_ratios)
    print_ratios("The faster peer's fit time over Margrave's", time_ratios)


if __name__ == "__main__":
    main()
