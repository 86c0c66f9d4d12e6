"""What the benchmarks share: data sets, timing and the closing table."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

R = TypeVar("R")

# For the benchmarks of fits that cross-validate.
SEARCH_SETS = (
    *("cod-rna", "a9a", "letter", "covtype15k", "ijcnn1_val"),
    *("pendigits", "usps", "phoneme", "pima", "ionosphere"),
)


@dataclass(frozen=True)
class Split:
    X: NDArray[np.float64]
    y: NDArray[Any]
    X_test: NDArray[np.float64]
    y_test: NDArray[Any]


def parser(description: str | None, sets: Sequence[str] = ()) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="a folder with arrays/*.npz and files/")
    if sets:
        arguments.add_argument("--sets", nargs="+", default=list(sets))
    return arguments


def load(data: Path, name: str, *, most: int | None = None, standardise: bool = True) -> Split:
    """A shuffled set, with its standard split or else a fifth held out. `most` caps both parts."""
    arrays = np.load(data / "arrays" / f"{name}.npz")
    random = np.random.default_rng(0)

    def shuffled(rows: str, labels: str) -> tuple[NDArray[np.float64], NDArray[Any]]:
        order = random.permutation(len(arrays[labels]))
        return arrays[rows][order].astype(np.float64), arrays[labels][order]

    X, y = shuffled("X", "y")
    if "X_test" in arrays:
        X_test, y_test = shuffled("X_test", "y_test")
    else:
        cut = len(y) * 4 // 5
        X, y, X_test, y_test = X[:cut], y[:cut], X[cut:], y[cut:]
    X, y, X_test, y_test = X[:most], y[:most], X_test[:most], y_test[:most]
    if standardise:
        mean, spread = X.mean(axis=0), X.std(axis=0)
        spread[spread == 0] = 1
        X, X_test = (X - mean) / spread, (X_test - mean) / spread
    return Split(X, y, X_test, y_test)


def timed(work: Callable[[], R], *, repeats: int = 3, budget: float = 2.0) -> tuple[float, R]:
    """The best time of up to `repeats` runs, stopping early once `budget` seconds are spent."""
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < budget):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def print_row(*cells: object) -> None:
    """One row of a Markdown table."""
    texts = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_ratios(title: str, ratios: dict[str, float]) -> None:
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    print(f"\n{title}: geometric mean {mean:.2f}×, worst {ratios[worst]:.2f}× ({worst})")
