"""Published results and exact optima from a separate server, before and after it restarts.

The two RBF results are those of Hsu, Chang and Lin's practical guide to LIBSVM. The linear optima
come from the solver Clarabel at a tolerance of 1e-11.
"""

import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import MinMaxScaler, scale

import margrave as mg
from benchmarks.common import parser, print_header, print_row
from tests.servers import running_server


class Case(NamedTuple):
    title: str
    X: Any
    y: Any
    spec: mg.MaxMargin
    figure: Callable[[mg.Model], float]
    known: float


def guide(data: Path, name: str, C: float, gamma: float, right: int) -> Case:
    X, y, X_test, y_test = datasets.load_svmlight_files(
        [data / "files" / name, data / "files" / f"{name}.t"]
    )
    ranges = MinMaxScaler((-1, 1)).fit(X.toarray())

    def count_right(model: mg.Model) -> float:
        return np.sum(model.predict(ranges.transform(X_test.toarray())) == y_test)

    spec = mg.MaxMargin(C=C, gamma=gamma, scale=False)
    return Case(f"{name}, rows right", ranges.transform(X.toarray()), y, spec, count_right, right)


def linear(title: str, X: Any, y: Any, C: float, known: float) -> Case:
    def figure(model: mg.Model) -> float:
        hinge = np.maximum(0, 1 - np.where(y, 1, -1) * model.decision_function(X)).sum()
        norm = np.linalg.norm(model.coef)
        return 1 / norm if math.isinf(C) else norm**2 / 2 + C * hinge

    return Case(title, X, y, mg.MaxMargin(kernel="linear", C=C, scale=False), figure, known)


def cases(data: Path) -> Iterator[Case]:
    yield guide(data, "svmguide1", 2, 2, 3875)
    yield guide(data, "svmguide3", 128, 0.125, 36)
    X, y = datasets.load_iris(return_X_y=True)
    yield linear("iris, setosa, margin", X, y == 0, math.inf, 0.817555769)
    X, y = datasets.load_digits(return_X_y=True)
    pair = np.isin(y, (3, 8))
    yield linear("digits, 3 against 8, margin", X[pair], y[pair] == 8, math.inf, 3.329492936)
    X, y = datasets.load_breast_cancer(return_X_y=True)
    yield linear("breast cancer, standardised, margin", scale(X), y, math.inf, 0.00139984681)
    yield linear("breast cancer, raw, C = 1, objective", X, y, 1, 48.8757257)
    yield linear("breast cancer, raw, C = 100, objective", X, y, 100, 2892.08851)


def main() -> None:
    problems = list(cases(parser(__doc__).parse_args().data))
    with tempfile.TemporaryDirectory() as store:
        with running_server(store) as server, mg.connect(server.address) as client:
            before = [case.figure(client.fit("m", case.X, case.y, case.spec)) for case in problems]
        with running_server(store) as server, mg.connect(server.address) as client:
            after = [case.figure(client.model(f"m@{n}")) for n, case in enumerate(problems, 1)]
    print_header("problem", "known", "Margrave", "the same after a restart")
    for case, first, second in zip(problems, before, after, strict=True):
        print_row(case.title, f"{case.known:.10g}", f"{first:.10g}", first == second)
    known = [case.known for case in problems]
    sys.exit(before != after or not np.allclose(before, known, rtol=1e-8, atol=0))


if __name__ == "__main__":
    main()
