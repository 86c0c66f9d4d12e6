"""One linear machine for each pair of classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from margrave.errors import NotConverged, NotSeparable
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.max_margin.linear_solver.binary import BinarySolver
from margrave_server.learn.max_margin.linear_solver.frame import BIAS_CELL, Frame
from margrave_server.learn.max_margin.linear_solver.hulls import HullsMeet
from margrave_server.learn.max_margin.linear_solver.problem import Point, Problem, assess
from margrave_server.learn.max_margin.solution import PairSolution
from margrave_server.learn.work import spread


@dataclass(frozen=True, eq=False)
class _Job:
    examples: Examples
    frame: Frame
    bounds: Floats
    members: list[Indices]
    tol: float | None


def solve_pairs(
    examples: Examples,
    bounds: Floats,
    tol: float | None,
    starts: Sequence[PairSolution] | None = None,
) -> list[PairSolution]:
    classes = range(len(examples.classes))
    members = [np.flatnonzero(examples.labels == label) for label in classes]
    frame = Frame.of(examples.rows)
    job = _Job(examples, frame, bounds * frame.scale**2, members, tol)
    return spread(_solve_pair, job, list(combinations(classes, 2)))


def _solve_pair(job: _Job, pair: tuple[int, int]) -> PairSolution:
    chosen = np.sort(np.concatenate([job.members[label] for label in pair]))
    rows = job.frame.rows if len(job.members) == 2 else job.frame.rows[chosen]
    problem = Problem(
        rows, np.where(job.examples.labels[chosen] == pair[1], 1.0, -1.0), job.bounds[chosen]
    )
    solver = BinarySolver(job.tol)
    try:
        point = solver.solve(problem, None)
    except HullsMeet as meeting:
        named = job.examples.origins[chosen[meeting.rows]]
        raise NotSeparable(
            f"the classes overlap in rows {named[:10].tolist()}; use a finite C", rows=named
        ) from None
    if not point.meets(job.tol):
        raise NotConverged(
            f"the solver stopped at a violation of {point.violation:.1e}; use scale=True or a smaller C"
        )
    support = np.flatnonzero(point.multipliers)
    normal, bias = job.frame.to_input(point.plane)
    unit = job.frame.scale**-2
    return PairSolution(
        chosen[support],
        (point.multipliers * problem.signs)[support] * unit,
        bias,
        float(normal @ normal),
        point.objective * unit,
        point.gap * unit,
        point.violation,
        solver.rounds,
        solver.method,
        normal,
    )
