"""L-BFGS steps on the Parzen error.

They are compiled because a search of many classes makes thousands of small descents, on which
SciPy's optimiser makes the whole fit three times as slow, and holds the GIL.
"""

import math

import numpy as np
from numba import float64

from margrave_server.learn.arrays import Floats
from margrave_server.learn.compiled import compiled, subroutine, writes
from margrave_server.learn.max_margin.linear_solver.packed import PACKED, Packed, dot
from margrave_server.learn.parzen_hyperplane.error import OBJECTIVE, Objective, log_error
from margrave_server.learn.vectors import inner

# SciPy's number of remembered steps, and enough bisections to exhaust a line search.
_MEMORY = 10
_MOST_TRIALS = 30
# By then the Hessian that preconditions a run is stale.
_MOST_STEPS = 25


@subroutine
def _combine(out: Floats, base: Floats, times: float, added: Floats) -> None:
    for at in range(len(out)):
        out[at] = base[at] + times * added[at]


@subroutine
def _measure(preconditioner: Packed, vector: Floats) -> float:
    total = 0.0
    for at in range(len(vector)):
        total += vector[at] * dot(preconditioner, at, vector)
    return total


@subroutine
def _find_uphill(
    preconditioner: Packed,
    moves: Floats,
    changes: Floats,
    taken: int,
    rest: Floats,
    shares: Floats,
    direction: Floats,
) -> None:
    """The inverse Hessian times `rest`, which is used up, by the two-loop recursion."""
    oldest, scale = max(taken - _MEMORY, 0), 1.0
    for step in range(taken - 1, oldest - 1, -1):
        move, change = moves[step % _MEMORY], changes[step % _MEMORY]
        shares[step] = inner(move, rest) / inner(move, change)
        _combine(rest, rest, -shares[step], change)
        if step == taken - 1:
            scale = inner(move, change) / _measure(preconditioner, change)
    for at in range(len(direction)):
        direction[at] = scale * dot(preconditioner, at, rest)
    for step in range(oldest, taken):
        move, change = moves[step % _MEMORY], changes[step % _MEMORY]
        share = shares[step] - inner(change, direction) / inner(move, change)
        _combine(direction, direction, share, move)


@compiled([OBJECTIVE, PACKED, *[writes(float64)] * 3, float64, float64], allocates=True)
def take_steps(
    objective: Objective,
    preconditioner: Packed,
    plane: Floats,
    gradient: Floats,
    curvatures: Floats,
    value: float,
    tolerance: float,
) -> tuple[float, float, int]:
    """Move the plane, from where `log_error` gave `value`, until its slope meets `tolerance`.

    `preconditioner` is an inverse Hessian, which the last moves and their changes to the gradient
    correct. Gives log E, the slope in the preconditioner's norm, and the number of steps.
    """
    moves, changes = np.empty((_MEMORY, len(plane))), np.empty((_MEMORY, len(plane)))
    scratch, shares, taken = np.empty((3, len(plane))), np.empty(_MOST_STEPS), 0
    direction, trial, new_gradient = scratch[0], scratch[1], scratch[2]
    while True:
        slope = math.sqrt(_measure(preconditioner, gradient))
        if taken == _MOST_STEPS or not slope > tolerance:
            return value, slope, taken
        _combine(trial, gradient, 0.0, gradient)
        _find_uphill(preconditioner, moves, changes, taken, trial, shares, direction)
        rate = inner(direction, gradient)
        # Bisect for Wolfe's conditions. The first is strict, or a step could leap past the minimum
        # to the plateau where every row has one label.
        low, high, length = 0.0, math.inf, 1.0
        for _ in range(_MOST_TRIALS):
            _combine(trial, plane, -length, direction)
            reached = log_error(objective, trial, new_gradient, curvatures)
            if not reached < value - 0.2 * length * rate:
                high = length
            elif inner(direction, new_gradient) > 0.9 * rate:
                low = length
            else:
                break
            length = 4 * low if high == math.inf else (low + high) / 2
        else:
            return value, slope, taken
        _combine(moves[taken % _MEMORY], trial, -1.0, plane)
        _combine(changes[taken % _MEMORY], new_gradient, -1.0, gradient)
        for at in range(len(trial)):
            plane[at], gradient[at] = trial[at], new_gradient[at]
        value, taken = reached, taken + 1
