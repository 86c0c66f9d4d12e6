"""Fit every cell, on a cluster if there is one, and calibrate on rows that the cells held out."""

import math
import time
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave.specs import MaxMargin
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.folds import Part, split
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.approximate.cells import Cells
from margrave_server.learn.max_margin.approximate.partition import Partition
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.max_margin.problem import Problem
from margrave_server.learn.max_margin.settings import has_squared_hinge
from margrave_server.learn.max_margin.squared_hinge.calibration import calibrate
from margrave_server.learn.max_margin.squared_hinge.solver import Solver, one_vs_rest
from margrave_server.learn.max_margin.trained import Trained, solver_report
from margrave_server.learn.repeats import shuffled_order
from margrave_server.learn.solution import PairSolution
from margrave_server.learn.work import parallel_map, report, step

CELL_ROWS = 2048
# A second and a third partition add up to half a point of AUC each, and less on larger tables.
# Each holds the rows again, so past this many in all there is one.
_MOST_PARTITIONS, _ROWS_IN_ALL = 3, 400_000
# Far below the error of the approximation itself.
_TOLERANCE = 0.1
# In rows × classes: more would not move a calibration.
_MOST_HELD_OUT = 2**18


@dataclass(frozen=True, eq=False)
class _Task:
    """What every cell needs.

    Attributes:
        fits: (fits, n) the rows' weights; then, to calibrate, their weights with a fold left out.
        tested: (n,) whether a row's decisions in the last fit are wanted.
    """

    examples: Examples
    scales: Floats
    fits: Floats
    tested: NDArray[np.bool_]
    kernel: Kernel
    C: float
    squared: bool
    tolerance: float


class _Cell(NamedTuple):
    solutions: list[PairSolution]
    tested_decisions: Floats


def train(spec: MaxMargin, examples: Examples, scales: Floats, kernel: Kernel, C: float) -> Trained:
    """The rows are scaled cell by cell, which saves a copy of the table."""
    began, count = time.perf_counter(), len(examples)
    report("partitioning")
    shuffled = shuffled_order(examples.rows)
    fits, tested = [examples.weights], np.zeros(count, np.int64)
    if spec.probability:
        tested, training = _hold_out(examples, shuffled)
        fits.append(training)
    partitions = [
        Partition.of(examples.rows, scales, shuffled, math.ceil(count / CELL_ROWS), seed)
        for seed in range(min(math.ceil(_ROWS_IN_ALL / count), _MOST_PARTITIONS))
    ]
    members = [partition.members(examples.rows, scales) for partition in partitions]
    parts = [part for cells in members for part in cells.values()]
    squared, tolerance = has_squared_hinge(spec, C), spec.tol or _TOLERANCE
    task = _Task(examples, scales, np.array(fits), tested > 0, kernel, C, squared, tolerance)
    with step(0.95, "solving cells"):
        cells = parallel_map(_fit_cell, task, parts)

    held_out = Part.counting(tested)
    machines = len(cells[0].solutions)
    expansions, solutions, decisions = [], [], np.zeros((len(held_out.positions), machines))
    for part, cell in zip(parts, cells, strict=True):
        expansions.append(KernelExpansion.of(kernel, _scaled(task, part), cell.solutions))
        solutions += [replace(one, support=part[one.support]) for one in cell.solutions]
        places = np.searchsorted(held_out.positions, part[task.tested[part]])
        decisions[places] += cell.tested_decisions / len(partitions)
    each = iter(expansions)
    by_partition = tuple(tuple(islice(each, len(one))) for one in members)
    surface = Cells(tuple(partitions), by_partition, np.zeros(machines))
    suffix = f"; approximate, in {len(parts):,} cells"
    solver = replace(
        solver_report(spec, solutions, time.perf_counter() - began, suffix), margin=None
    )
    row_weight = examples.weights.sum() / examples.counts.sum()
    scaling = calibrate(examples, held_out, decisions, row_weight)[0] if spec.probability else None
    return Trained(surface, kernel, C, tolerance, solver, (), scaling, one_vs_rest=True)


def _hold_out(examples: Examples, shuffled: Indices) -> tuple[Indices, Floats]:
    """The counts to calibrate on, and every row's weight without them."""
    training, held_out = next(iter(split(examples)), [Part.counting(examples.counts)] * 2)
    counts = np.zeros(len(examples), np.int64)
    counts[held_out.positions] = held_out.counts
    counts[shuffled[counts[shuffled] > 0][_MOST_HELD_OUT // len(examples.classes) :]] = 0
    return counts, training.all_weights(examples)


def _scaled(task: _Task, part: Indices) -> Examples:
    examples = task.examples.take(part)
    return replace(examples, rows=scale_columns(examples.rows, task.scales))


def _fit_cell(task: _Task, part: Indices) -> _Cell:
    """One-vs-rest with either loss, since most cells lack some classes."""
    examples, fits, tested = _scaled(task, part), task.fits[:, part], task.tested[part]
    signs = one_vs_rest(examples.labels, len(examples.classes))
    solutions = [_constant(sign) for sign in signs[:, 0]]
    decisions = np.tile(signs[:, 0], (tested.sum(), 1))
    # A cell that is held out whole, as a block of time can be, knows nothing of its rows.
    if not fits[-1].any():
        fits, decisions[:], tested = fits[:1], 0.0, np.zeros_like(tested)
    mixed = np.flatnonzero(np.ptp(signs, axis=1))
    if task.squared and len(mixed):
        solver = Solver(task.kernel, examples, list(fits), signs[mixed])
        if tested.any():
            decisions[:, mixed] = solver.decisions(task.C)[-1, tested]
        for machine, solution in zip(mixed, solver.solutions(task.C, task.tolerance), strict=True):
            solutions[machine] = solution
    elif not task.squared:
        for machine in mixed:
            solutions[machine] = _solve_hinge(task, examples, signs[machine], fits[0])
            if tested.any():
                solution = _solve_hinge(task, examples, signs[machine], fits[-1])
                expansion = KernelExpansion.of(task.kernel, examples, [solution])
                decisions[:, [machine]] = expansion.pair_decisions(
                    examples.rows[tested], exact=True
                )
    return _Cell(solutions, decisions)


def _solve_hinge(task: _Task, examples: Examples, signs: Floats, weights: Floats) -> PairSolution:
    used = np.flatnonzero(weights)
    if not np.ptp(signs[used]):
        return _constant(signs[used[0]])
    binary = replace(examples, labels=(signs > 0).astype(np.int64), classes=(0, 1), weights=weights)
    (solution,) = Problem(binary.take(used), task.kernel, task.C, task.tolerance).solve()
    return replace(solution, support=used[solution.support])


def _constant(sign: float) -> PairSolution:
    """The machine of rows that are all on one side."""
    return PairSolution(np.empty(0, np.int64), np.empty(0), sign, 0.0, 0.0, 0.0, 0.0, 0, "")
