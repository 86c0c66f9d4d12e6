"""The error of `explain`, against Shapley values by brute force over all the training rows.

The error is the root mean square difference, as a share of that of the exact values. Brute force
takes 2^columns predictions for each training row, so the tables are narrow.
"""

import tempfile
import warnings
from itertools import product
from math import comb
from typing import Any

import numpy as np
import pandas as pd

import margrave as mg
from benchmarks.common import parser, print_header, print_row

TABLES = ["cps1988", "flights", "pima", "taxi"]
SPECS = {
    "Auto": mg.Auto(),
    "RBF": mg.MaxMargin(),
    "linear": mg.MaxMargin("linear", loss="squared_hinge"),
    "Parzen": mg.Parzen(),
}


def exact_values(model: Any, training: pd.DataFrame, rows: pd.DataFrame) -> Any:
    """(rows, columns), for two classes."""
    width, values = rows.shape[1], np.zeros(rows.shape)
    for known in map(np.array, product([False, True], repeat=width)):
        mixed = training.loc[:, ~known].merge(rows.loc[:, known], how="cross")
        worth = model.decision_function(mixed).reshape(len(training), -1).mean(axis=0)
        shares = [(1 if has else -1) / comb(width - 1, known.sum() - has) for has in known]
        values += np.outer(worth, shares) / width
    return values


def main() -> None:
    arguments = parser(__doc__, TABLES)
    arguments.add_argument("--rows", type=int, default=20, help="how many rows to explain")
    arguments.add_argument("--training-rows", type=int, default=750)
    options = arguments.parse_args()
    warnings.simplefilter("ignore", mg.MargraveWarning)
    print_header("table", *(f"{name}, %" for name in SPECS))
    with tempfile.TemporaryDirectory() as store, mg.local(store=store) as client:
        for name in options.sets:
            X = pd.read_parquet(options.data / "tables" / f"{name}.parquet")
            y, errors = X.pop("label"), []
            training, rows = X[: options.training_rows], X[-options.rows :]
            for spec in SPECS.values():
                model = client.fit("shapley", training, y[: len(training)], spec)
                exact, found = exact_values(model, training, rows), model.explain(rows)
                error = np.linalg.norm(found.contributions - exact) / np.linalg.norm(exact)
                errors.append(round(100 * error, 1))
            print_row(name, *errors)


if __name__ == "__main__":
    main()
