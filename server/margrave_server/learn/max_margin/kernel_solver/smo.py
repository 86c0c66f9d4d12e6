"""Sequential minimal optimisation on one working set, whose kernel matrix is in memory.

Pairs are chosen by their second-order gain (Fan, Chen and Lin, 2005).
"""

from typing import Any

import numpy as np
from numba import float32, float64, int64
from numpy.typing import NDArray

from margrave_server.learn.arrays import Floats
from margrave_server.learn.compiled import compiled, reads, subroutine, writes
from margrave_server.learn.kernels.lanes import (
    aligned_empty,
    filled,
    first_at_least,
    larger,
    largest,
    load,
    store,
    width_of,
)
from margrave_server.learn.work import checkpoint

# The rows of the loop's state. A bar is −∞ for a coefficient that cannot move that way, else 0.
_GRADIENT, _RISE_BAR, _FALL_BAR, _DIAGONAL, _SCORE = range(5)
# Steps times rows between checkpoints.
_BATCH_WORK = 1 << 26


def optimise_pairs(
    gram: NDArray[Any],
    gradient: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    goal: float,
    most_steps: int,
) -> bool:
    """Move `coefficients` until the violation is at most `goal`; False if the steps run out.

    `gram` has finite spare columns up to a whole number of vectors, and sets the precision.
    """
    state = aligned_empty(5 * gram.shape[1], gram.dtype).reshape(5, -1)
    limits = np.finfo(gram.dtype)
    resolution, least = 2 * float(limits.eps), float(limits.tiny) ** 0.5
    batch = min(most_steps, _BATCH_WORK // len(gradient))
    for _ in range(most_steps // batch):
        steps = _take_steps(
            gram, gradient, coefficients, lower, upper, state, goal, resolution, least, batch
        )
        STATS[0] += steps
        if steps < batch:
            return True
        checkpoint()
        gradient = state[_GRADIENT, : len(gradient)].astype(np.float64)
    return False


STATS = [0]


@subroutine
def _best_scored(state: Any, best: Any) -> int:
    lanes, size = width_of(state), state.shape[1]
    for start in range(0, size, lanes):
        lane: int = first_at_least(load(state, _SCORE * size + start), best)
        if lane < lanes:
            return start + lane
    return 0


@compiled(
    *(
        [
            reads(real, 2),
            reads(float64),
            writes(float64),
            *[reads(float64)] * 2,
            writes(real, 2),
            *[float64] * 3,
            int64,
        ]
        for real in (float32, float64)
    ),
    exact=True,
)
def _take_steps(
    gram: NDArray[Any],
    gradient: Floats,
    coefficients: Floats,
    lower: Floats,
    upper: Floats,
    state: NDArray[Any],
    goal: float,
    resolution: float,
    least_curvature: float,
    most_steps: int,
) -> int:
    lanes, size = width_of(state), state.shape[1]
    for k in range(size):
        real = k < len(gradient)
        state[_GRADIENT, k] = gradient[k] if real else 0.0
        state[_DIAGONAL, k] = gram[k, k] if real else 0.0
        state[_RISE_BAR, k] = 0.0 if real and coefficients[k] < upper[k] else -np.inf
        state[_FALL_BAR, k] = 0.0 if real and coefficients[k] > lower[k] else -np.inf
    i = j = 0
    step = 0.0
    for steps in range(most_steps + 1):
        tops = filled(state, -np.inf)
        for k in range(0, size, lanes):
            change = load(gram, j * size + k) - load(gram, i * size + k)
            slope = load(state, _GRADIENT * size + k) + change * step
            store(state, _GRADIENT * size + k, slope)
            score = slope + load(state, _RISE_BAR * size + k)
            store(state, _SCORE * size + k, score)
            tops = larger(score, tops)
        top = largest(tops)
        i = _best_scored(state, top)

        own = state[_DIAGONAL, i]
        floor = resolution * abs(own) + least_curvature
        gaps = gains = filled(state, 0)
        for k in range(0, size, lanes):
            gap = load(state, _FALL_BAR * size + k) + top - load(state, _GRADIENT * size + k)
            gap = larger(gap, 0)
            bend = load(state, _DIAGONAL * size + k) + own - load(gram, i * size + k) * 2
            gain = gap * gap / larger(bend, floor)
            store(state, _SCORE * size + k, gain)
            gaps, gains = larger(gap, gaps), larger(gain, gains)
        best_gain = largest(gains)
        if largest(gaps) <= goal or not best_gain > 0 or steps == most_steps:
            return steps
        j = _best_scored(state, best_gain)

        curvature = max(own + state[_DIAGONAL, j] - 2.0 * gram[i, j], floor)
        rise, fall = upper[i] - coefficients[i], coefficients[j] - lower[j]
        step = min((top - state[_GRADIENT, j]) / curvature, rise, fall)
        coefficients[i] = upper[i] if step == rise else min(coefficients[i] + step, upper[i])
        coefficients[j] = lower[j] if step == fall else max(coefficients[j] - step, lower[j])
        for k in (i, j):
            state[_RISE_BAR, k] = 0.0 if coefficients[k] < upper[k] else -np.inf
            state[_FALL_BAR, k] = 0.0 if coefficients[k] > lower[k] else -np.inf
    return most_steps
