"""An interior-point method for a working set whose support is far from known.

Pivots change the support one row at a time, at the speed of memory. This takes a few dozen
factorisations at the speed of BLAS, however much must change (Mehrotra, 1992).
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from margrave_server.learn.arrays import Floats
from margrave_server.learn.work import checkpoint

_MOST_STEPS = 40
_JITTER = 1e-14
_TO_THE_BOUND = 0.99
# The mean of room × price at the end, as a share of the mean coefficient.
_CLOSE = 1e-13
# Row 0 is for the lower bounds, and row 1 for the upper.
_SIDES = np.array([[1.0], [-1.0]])


def approach_optimum(
    gram: Floats, gradient: Floats, coefficients: Floats, lower: Floats, upper: Floats
) -> None:
    """Move `coefficients` near their optimum, or leave them if that would gain nothing."""
    gram = gram[:, : len(gradient)]
    with np.errstate(all="ignore"):
        rooms, prices = _follow_path(gram, gradient, coefficients, lower, upper)
        # A coefficient is at a bound if moving it there changes its gradient less than the price.
        at_lower, at_upper = rooms * gram.diagonal() < prices
        inside = np.where(rooms[0] < rooms[1], lower + rooms[0], upper - rooms[1])
        found = np.where(at_lower, lower, np.where(at_upper, upper, inside))
        roomiest = np.argmax(np.minimum(found - lower, upper - found))
        found[roomiest] -= (found - coefficients).sum()
        change = found - coefficients
        gain = change @ (gradient - gram @ change / 2)
    if gain > 0 and lower[roomiest] <= found[roomiest] <= upper[roomiest]:
        coefficients[:] = found


def _follow_path(
    gram: Floats, gradient: Floats, start: Floats, lower: Floats, upper: Floats
) -> tuple[Floats, Floats]:
    """(2, n) each coefficient's room to its bounds, and the bounds' prices."""
    inset = np.minimum(np.abs(start).mean(), (upper - lower) / 4)
    point = start.clip(lower + inset, upper - inset)
    rooms = np.array([point - lower, upper - point])
    prices = inset.mean() * np.abs(gradient - gram @ (point - start)).mean() / rooms
    factor = np.empty(gram.shape)
    for _ in range(_MOST_STEPS):
        checkpoint()
        gap = (rooms * prices).mean()
        factor[:] = gram
        factor.flat[:: len(gram) + 1] += _JITTER * gram.diagonal() + (prices / rooms).sum(axis=0)
        if not gap > _CLOSE * np.abs(point).mean() or dpotrf(factor.T, 1, 0, 1)[1]:
            break
        slopes, excess = gradient - gram @ (point - start), (point - start).sum()
        evens = dpotrs(factor.T, np.ones(len(gram)), 1)[0]
        # The first pass aims at no gap at all, and shows the second what it can aim for.
        targets = np.zeros_like(rooms)
        for _ in range(2):
            step = dpotrs(factor.T, slopes + (_SIDES * targets / rooms).sum(axis=0), 1)[0]
            step -= evens * (step.sum() + excess) / evens.sum()
            moves = _SIDES * step
            rises = (targets - prices * moves) / rooms - prices
            length = 1 / max(1, -(moves / rooms).min(), -(rises / prices).min())
            reached = ((rooms + length * moves) * (prices + length * rises)).mean()
            targets = gap * (reached / gap) ** 3 - moves * rises
        length *= _TO_THE_BOUND
        point, rooms, prices = (
            point + length * step,
            rooms + length * moves,
            prices + length * rises,
        )
    return rooms, prices
