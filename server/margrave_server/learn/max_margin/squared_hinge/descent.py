"""Dual coordinate descent for many machines on one kernel matrix.

The classes, the folds and the values of C all share the kernel values, which cost more than the
descent does. The method is that of Hsieh and others, "A dual coordinate descent method for
large-scale linear SVM" (2008), with an augmented Lagrangian for Σ β = 0.
"""

import numpy as np
from numba import float32, float64, int64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.max_margin.squared_hinge.gram import Gram
from margrave_server.learn.work import in_threads, thread_count

# Any centre is valid. A sample of this size finds the middle well enough to speed the descent.
_CENTRE_ROWS = 128
# The penalty on Σ β, as a share of a typical diagonal entry. More would shorten every step.
_PENALTY = 0.1
# So many rows of the matrix stay in the processor's cache while each machine reads them in turn.
_CACHED_ROWS = 16
# In kernel values read: a task that repays waking a thread, and one that delays no cancel.
_LEAST_TASK, _LARGEST_TASK = 2**23, 2**30


class CoordinateDescent:
    """One machine for each row of `weights` (fits, n) and of `signs` (classes, n), fit by fit.

    A row of weight zero is held out: it has no effect, but its decision is kept up to date.

    Attributes:
        coefficients: (machines, n) β.
        variance: Of the rows in feature space, which is the scale of a ridge.
    """

    def __init__(self, gram: Gram, signs: Floats, weights: Floats) -> None:
        self._gram, self._signs, self._weights = gram, signs, weights
        count = signs.shape[1]
        self.coefficients = np.zeros((len(weights) * len(signs), count))
        # y − Kβ − ridge β − b. It tends to zero, so float32 can refine it as far as is asked.
        self._residuals = np.tile(signs.astype(np.float32), (len(weights), 1))
        # For each machine: Σ β, the change in b, and the last epoch's largest violation.
        self._scalars = np.zeros((len(self.coefficients), 3))
        self._ridges = np.zeros_like(weights)
        self._random = np.random.default_rng(0)

        # Since Σ β = 0, centring the rows in feature space changes only b. It removes the
        # matrix's largest eigenvalue, which would otherwise set the pace.
        sample = np.arange(0, count, count // _CENTRE_ROWS + 1)
        values = gram.block(sample, None, np.float32)
        self._means = values.mean(axis=0, dtype=np.float64)
        self._mean = float(self._means[sample].mean())
        variance = float(values[:, sample].diagonal().mean()) - self._mean
        # Rows beyond float32's range give NaN, and are left to Newton's method.
        self.variance = variance if variance > 0 else 0.0

    def set_costs(self, C: float) -> None:
        """The present coefficients stay, as a warm start."""
        with np.errstate(divide="ignore", over="ignore"):
            ridges = np.where(self._weights > 0, (0.5 / C / self._weights).clip(1e-300, 1e300), 0.0)
        self._residuals -= self._by_machine(ridges - self._ridges) * self.coefficients
        self._ridges = ridges

    def restart(self, machine: int, coefficients: Floats, decisions: Floats) -> None:
        """Replace a machine's state with exact values."""
        fit, side = divmod(machine, len(self._signs))
        self.coefficients[machine] = coefficients
        self._residuals[machine] = self._signs[side] - decisions - self._ridges[fit] * coefficients
        self._scalars[machine] = 0.0

    def decisions(self) -> Floats:
        """(machines, n), to float32's precision."""
        totals, shifts = self._scalars[:, :1], self._scalars[:, 1:2]
        slack = self._residuals + self._by_machine(self._ridges) * self.coefficients
        signs = np.tile(self._signs, (len(self._weights), 1))
        return np.asarray(signs - slack + shifts - totals * self._means)

    def epoch(self, machines: Indices, tolerance: float) -> Floats:
        """Visit every row once for each of these machines, and return their largest violations."""
        gram, scalars = self._gram, self._scalars
        penalty = _PENALTY * (self.variance + np.median(self._ridges[0, self._weights[0] > 0]))
        scalars[machines, 2] = 0.0
        for number in self._random.permutation(len(gram.slabs)):
            self._sweep(number, machines, penalty, tolerance)
        scalars[machines, 1] += penalty * scalars[machines, 0]
        finite = np.isfinite(scalars[machines]).all(axis=1)
        return np.where(finite, scalars[machines, 2], np.inf)

    def _sweep(self, number: int, machines: Indices, penalty: float, tolerance: float) -> None:
        values, rows = self._gram.slab(number), self._gram.slabs[number]
        order = self._random.permutation(len(rows))

        def sweep(some: Indices) -> None:
            # Steps far below the tolerance would cost a pass over the rows each, and gain little.
            _sweep(
                values, rows, order, some, self._signs, self._ridges, self._means, self._mean,
                penalty, tolerance / 4, self.coefficients, self._residuals, self._scalars,
            )  # fmt: skip

        work = values.size * len(machines)
        tasks = max(min(work // _LEAST_TASK, thread_count()), work // _LARGEST_TASK, 1)
        in_threads(sweep, np.array_split(machines, min(tasks, len(machines))))

    def _by_machine(self, by_fit: Floats) -> Floats:
        return np.repeat(by_fit, len(self._signs), axis=0)


@compiled(
    [
        *(reads(float32, 2), reads(int64), reads(int64), reads(int64), reads(float64, 2)),
        *(reads(float64, 2), reads(float64), float64, float64, float64),
        *(writes(float64, 2), writes(float32, 2), writes(float64, 2)),
    ]
)
def _sweep(
    values: NDArray[np.float32],
    rows: Indices,
    order: Indices,
    machines: Indices,
    signs: Floats,
    ridges: Floats,
    means: Floats,
    mean: float,
    penalty: float,
    least_step: float,
    coefficients: Floats,
    residuals: NDArray[np.float32],
    scalars: Floats,
) -> None:
    """Minimise over each β_i in turn. `values[place]` holds the kernel values of `rows[place]`."""
    for start in range(0, len(order), _CACHED_ROWS):
        for machine in machines:
            fit, side = machine // len(signs), machine % len(signs)
            residual = residuals[machine]
            total, shift, worst = scalars[machine, 0], scalars[machine, 1], scalars[machine, 2]
            for turn in range(start, min(start + _CACHED_ROWS, len(order))):
                row, i = values[order[turn]], rows[order[turn]]
                ridge, old = ridges[fit, i], coefficients[machine, i]
                if ridge == 0:
                    continue
                curvature = max(row[i] - 2 * means[i] + mean, 0.0) + penalty + ridge
                step = (residual[i] + means[i] * total - shift) / curvature
                if (old + step) * signs[side, i] < 0:
                    step = -old
                violation = abs(step) * curvature
                worst = max(worst, violation)
                if (violation <= least_step and old + step != 0) or step == 0:
                    continue
                coefficients[machine, i] = old + step
                total += step
                shift += step * (mean - means[i] + penalty)
                residual[i] -= ridge * step
                single = np.float32(step)
                for j in range(len(row)):
                    residual[j] -= single * row[j]
            scalars[machine, 0], scalars[machine, 1], scalars[machine, 2] = total, shift, worst
