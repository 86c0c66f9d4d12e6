"""The method of multipliers, with Newton steps on the rows near the margin.

A round minimises over the plane the function whose gradient is (w, 0) − Σ α⁺ y x, where
α⁺ = clip(α + ρ s, 0, bound), and then takes α⁺ for α. That function is the objective with the
hinge's corner rounded. It is piecewise quadratic, so Newton's method ends, and only the rows in
the corner (the free ones) enter its Hessian. A rising penalty ρ sharpens the corner.
"""

from collections.abc import Iterator

import numpy as np
from numba import float64, int64

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.compiled import compiled, reads, writes
from margrave_server.learn.max_margin.linear_solver.packed import PACKED, Packed, add_row, dot
from margrave_server.learn.max_margin.linear_solver.problem import Point, Problem, assess
from margrave_server.learn.max_margin.linear_solver.systems import Systems
from margrave_server.learn.work import checkpoint

MOST_STEPS = 60
GROWTH = 5.0
ENOUGH = 0.01
FIRST = 10.0
SPARE = 3
TRACE = False
STEPS = [0]


def newton_rounds(problem: Problem, point: Point, penalty: float | None = None) -> Iterator[Point]:
    """Ever better points, without end."""
    systems = Systems(problem)
    if penalty is None:
        penalty = min(
            FIRST, 0.9 * float(problem.bounds.mean()) / max(min(point.violation, 1), 1e-3)
        )
    floor = 0
    while True:
        near = _near_rows(problem, point, floor)
        point, steps = _minimise(problem, systems, point, near, penalty)
        STEPS[0] += steps
        if TRACE:
            free = np.count_nonzero((point.multipliers > 0) & (point.multipliers < problem.bounds))
            print(
                f"rho {penalty:.1e} near {len(near)} free {free} steps {steps} viol {point.violation:.1e} gap {point.gap / point.objective:.1e}"
            )
        yield point
        if point.violation > -2 * point.depths[near].min() and len(near) < len(problem):
            floor = len(near)
        elif steps < MOST_STEPS:
            floor = 0
            penalty *= GROWTH if steps > 2 else GROWTH**2
            penalty = min(penalty, 1e10 * point.multipliers.max() or penalty)


def _near_rows(problem: Problem, point: Point, floor: int) -> Indices:
    depths = point.depths
    count = max(SPARE * np.count_nonzero(depths <= 0), floor, 200)
    if 1.5 * count > len(problem):
        return np.arange(len(problem))
    return np.flatnonzero(depths <= np.partition(depths, count)[count])


def _minimise(
    problem: Problem, systems: Systems, point: Point, near: Indices, penalty: float
) -> tuple[Point, int]:
    """One round, in which only the multipliers of the `near` rows move."""
    signs, bounds, anchors = problem.signs[near], problem.bounds[near], point.multipliers[near]
    pushes = anchors + penalty * point.slacks[near]
    plane, gradient, moved = point.plane.copy(), point.residual.copy(), anchors.copy()
    direction, rates, free = np.zeros_like(plane), np.empty(len(near)), np.empty_like(near)
    for steps in range(MOST_STEPS + 1):
        checkpoint()
        count, done = _advance(
            problem.packed,
            near,
            signs,
            bounds,
            anchors,
            direction,
            penalty,
            plane,
            gradient,
            pushes,
            moved,
            rates,
            free,
            ENOUGH,
        )
        if done:
            break
        direction = systems.direction(free[:count], penalty, gradient)
    multipliers = point.multipliers.copy()
    multipliers[near] = moved
    return assess(problem, plane, multipliers), steps


@compiled(
    [
        PACKED,
        reads(int64),
        *[reads(float64)] * 4,
        float64,
        *[writes(float64)] * 5,
        writes(int64),
        float64,
    ]
)
def _advance(
    rows: Packed,
    near: Indices,
    signs: Floats,
    bounds: Floats,
    anchors: Floats,
    direction: Floats,
    penalty: float,
    plane: Floats,
    gradient: Floats,
    pushes: Floats,
    moved: Floats,
    rates: Floats,
    free: Indices,
    enough: float,
) -> tuple[int, bool]:
    """Go to the minimum along `direction`. Gives the number of free rows, and whether to stop."""
    last = len(plane) - 1
    slope, curvature = gradient[last] * direction[last], 0.0
    for column in range(last):
        slope += gradient[column] * direction[column]
        curvature += direction[column] ** 2

    length = 0.0
    if slope < 0.0:
        for at in range(len(near)):
            rates[at] = penalty * signs[at] * dot(rows, near[at], direction)
        low, high, length = 0.0, np.inf, 1.0
        for _ in range(100):
            first = second = 0.0
            for at in range(len(near)):
                push = pushes[at] - length * rates[at]
                clipped = push if push > 0.0 else 0.0
                clipped = clipped if clipped < bounds[at] else bounds[at]
                first += rates[at] * (moved[at] - clipped)
                second += rates[at] ** 2 if clipped == push else 0.0
            first = slope + length * curvature + first / penalty
            if first < 0.0:
                low = length
            else:
                high = length
            guess = length - first / (curvature + second / penalty)
            if abs(guess - length) <= 1e-9 * length or high - low <= 1e-9 * length:
                break
            length = guess if low < guess < high else min(0.5 * (low + high), 4.0 * length)
        for at in range(len(near)):
            pushes[at] -= length * rates[at]
        for column in range(last):
            plane[column] += length * direction[column]
            gradient[column] += length * direction[column]
        plane[last] += length * direction[last]

    count, crossings, travel = 0, 0, 0.0
    for at in range(len(near)):
        old, new = moved[at], min(max(pushes[at], 0.0), bounds[at])
        inside = 0.0 < new < bounds[at]
        if new != old:
            moved[at] = new
            add_row(rows, near[at], (old - new) * signs[at], gradient)
            crossings += not (inside and 0.0 < old < bounds[at])
        free[count] = near[at]
        count += inside
        travel += (new - anchors[at]) ** 2
    exact = crossings == 0 and abs(length - 1.0) < 1e-6
    return count, length > 0.0 and (exact or -slope * penalty < enough * travel)
