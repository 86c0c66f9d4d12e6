"""A cross-validated search for C and gamma, by successive halving.

All settings are first fitted on a small sample, and the best of them go on, fold by fold, on all
the rows. The settings of one gamma share their kernel values, and each C starts from the last.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from margrave.errors import NotConverged, NotSeparable
from margrave.results.model import Trial
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples, Predictions
from margrave_server.learn.folds import (
    Fold,
    LeavingGroups,
    Part,
    leaving_groups,
    split,
    split_method,
    stratified_sample,
)
from margrave_server.learn.intervals import influences
from margrave_server.learn.max_margin.calibration import calibrated_predictions
from margrave_server.learn.max_margin.model import row_blocks
from margrave_server.learn.max_margin.problem import Problem
from margrave_server.learn.repeats import merge_copies
from margrave_server.learn.scoring import best_cut, loss
from margrave_server.learn.voting import join_predictions, vote
from margrave_server.learn.work import parallel_map, step

# These five were chosen with benchmarks/tune.py, as the fastest that match a full grid's accuracy.
# How many of 25 settings may go on after the sample, and after each fold.
_AFTER_SAMPLE = 8
_AFTER_FOLD = (8, 5, 3, 2, 1)
# The z-score by which a setting may trail the leader. A sample can mislead, so it needs more proof.
_SAMPLE_Z, _FOLD_Z = 4.0, 2.0
# A setting goes on only if it could yet cut the leader's loss by this much, or by this share.
_WORTHWHILE, _WORTHWHILE_SHARE = 0.002, 0.05
# The fewest rows that a sample is fitted on, and as many as it is worth testing on.
_FEWEST_SAMPLED, _ENOUGH_TESTED = 150, 2000
# Enough to rank settings, unless a tolerance is given. The winner is solved again.
_TOLERANCE = 0.02
# About the share of the time that the sample and each fold take, as the settings thin out.
_TIME_SHARES = (0.15, 0.4, 0.2, 0.12, 0.08, 0.05)
_SAMPLE = -1


class _Setting(NamedTuple):
    """Positions in the rising lists of candidates."""

    gamma: int
    C: int


class _Outcome(NamedTuple):
    """One setting on held-out rows.

    Attributes:
        deviations: Each independent group's part in the loss's sampling error. The distance
            between two settings' deviations is the standard error of their difference.
    """

    rows: int
    weight: float
    error: float
    loss: float
    deviations: Floats


@dataclass(frozen=True, eq=False)
class _Grid:
    """What every part of the work needs. `rounds` has the folds, then any sample."""

    problem: Problem
    Cs: Sequence[float]
    gammas: Sequence[float | None]
    rounds: list[Fold]
    groups: LeavingGroups
    scoring: str
    thresholded: bool


def search(
    problem: Problem,
    Cs: Sequence[float],
    gammas: Sequence[float | None],
    scoring: str = "accuracy",
    *,
    thresholded: bool = False,
) -> list[Trial]:
    """Every setting's trial, the best first; none if no row can be held out.

    With `thresholded`, two classes are divided where the scoring is best, and not at zero.
    A setting that could not be solved has an error of 1 on no rows.
    """
    examples = merge_copies(problem.examples)
    problem = replace(problem, examples=examples, tol=problem.tol or _TOLERANCE)
    folds = split(examples, len(_AFTER_FOLD))
    if not folds:
        return []
    groups = leaving_groups(replace(examples, order=None, timestamps=None))
    samples = _sample(examples, folds[0], groups) if len(Cs) * len(gammas) > _AFTER_SAMPLE else []
    halving = _Halving(_Grid(problem, Cs, gammas, folds + samples, groups, scoring, thresholded))
    halving.run(len(folds))
    return halving.trials()


def _sample(examples: Examples, fold: Fold, groups: LeavingGroups) -> list[Fold]:
    """A fold that trains on a tenth of the table, unless that would save too little."""
    training, held_out = fold
    size = max(len(examples) / 10, _FEWEST_SAMPLED, 10 * len(examples.classes))
    if size > len(examples) / 4:
        return []
    part = training.of(examples)
    share = size / len(part)
    kept = stratified_sample(part, share)
    if split_method(examples) == "stratified" and groups.sizes.max() == 1:
        # Independent rows that the sample leaves over can be tested too.
        more = max(_ENOUGH_TESTED - len(held_out.positions), 0) / len(part)
        spare = np.setdiff1d(stratified_sample(part, share + more), kept)
        held_out = Part.joined([held_out, training.take(spare)])
    return [Fold(training.take(kept), held_out)]


class _Halving:
    """Each setting's outcome: on the folds so far, or on the sample if it got no further."""

    def __init__(self, grid: _Grid) -> None:
        self._grid = grid
        self._settings = [_Setting(*at) for at in np.ndindex(len(grid.gammas), len(grid.Cs))]
        self._totals: dict[_Setting, _Outcome] = {}
        self._unsolved: set[_Setting] = set()
        self._rounds_run = dict.fromkeys(self._settings, 0)

    def run(self, folds: int) -> None:
        alive = self._settings
        if len(self._grid.rounds) > folds:
            with step(_TIME_SHARES[0], "searching"):
                alive = self._survivors(self._try(alive, _SAMPLE), _SAMPLE_Z, _AFTER_SAMPLE)
        for fold in range(folds):
            with step(_TIME_SHARES[fold + 1], "searching"):
                alive = self._try(alive, fold)
                if fold == 0:
                    alive = self._with_neighbours(alive)
            alive = self._survivors(alive, _FOLD_Z, _AFTER_FOLD[fold])
            if len(alive) <= 1:
                break

    def trials(self) -> list[Trial]:
        grid, trials = self._grid, []
        for setting in sorted(self._settings, key=self._rank):
            rows, _, error, mean_loss, _ = self._totals[setting]
            scored = mean_loss if rows and grid.scoring != "accuracy" else None
            C, gamma = grid.Cs[setting.C], grid.gammas[setting.gamma]
            trials.append(Trial(C=C, gamma=gamma, error=error, loss=scored, rows=rows))
        return trials

    def _try(self, settings: list[_Setting], number: int) -> list[_Setting]:
        """Run one round, and return the settings that could be solved."""
        paths = [list(path) for _, path in groupby(sorted(settings), lambda one: one.gamma)]
        paths.sort(key=len, reverse=True)
        solved = parallel_map(_follow_path, self._grid, [(number, path) for path in paths])
        for path, outcomes in zip(paths, solved, strict=True):
            self._unsolved.update(unsolved := path[len(outcomes) :])
            self._totals |= dict.fromkeys(unsolved, _Outcome(0, 0.0, 1.0, 1.0, np.empty(0)))
            for setting, outcome in zip(path, outcomes, strict=False):
                # The first fold supersedes the sample.
                pooled = _pooled(self._totals[setting], outcome) if number > 0 else outcome
                self._totals[setting] = pooled
                self._rounds_run[setting] += 1
        return [setting for setting in settings if setting not in self._unsolved]

    def _with_neighbours(self, alive: list[_Setting]) -> list[_Setting]:
        """More rows favour a larger C and gamma than a sample does, so try the next ones up."""
        while alive:
            gamma, C = min(alive, key=self._rank)
            finer = {_Setting(gamma + 1, C), _Setting(gamma, C + 1)}
            untried = finer.intersection(self._settings).difference(alive, self._unsolved)
            if not untried:
                break
            alive = alive + self._try(list(untried), 0)
        return alive

    def _survivors(self, settings: list[_Setting], z: float, most: int) -> list[_Setting]:
        """The best, less any that trails the leader significantly on the same rows."""
        if not settings:
            return []
        room = round(most * max(math.sqrt(len(self._settings) / 25), 1))
        leader, *others = sorted(settings, key=self._rank)[:room]
        best = self._totals[leader]
        worthwhile = min(_WORTHWHILE, _WORTHWHILE_SHARE * best.loss)

        def has_a_chance(setting: _Setting) -> bool:
            other = self._totals[setting]
            apart = float(np.linalg.norm(other.deviations - best.deviations))
            # Settings that agree on every row so far could still differ on the next one.
            return other.loss - best.loss + worthwhile <= z * math.hypot(apart, 1 / best.rows)

        return [leader, *filter(has_a_chance, others)]

    def _rank(self, setting: _Setting) -> tuple[bool, int, float, float, _Setting]:
        """Those that got furthest come first. Equal losses go to the middle of the grid."""
        last = self._settings[-1]
        return (
            setting in self._unsolved,
            -self._rounds_run[setting],
            round(self._totals[setting].loss, 12),
            math.dist(setting, (last.gamma / 2, last.C / 2)),
            setting,
        )


def _pooled(first: _Outcome, second: _Outcome) -> _Outcome:
    weight = first.weight + second.weight
    earlier, later = first.weight / weight, second.weight / weight
    return _Outcome(
        first.rows + second.rows,
        weight,
        earlier * first.error + later * second.error,
        earlier * first.loss + later * second.loss,
        np.concatenate([earlier * first.deviations, later * second.deviations]),
    )


def _follow_path(grid: _Grid, part: tuple[int, list[_Setting]]) -> list[_Outcome]:
    """The outcomes along rising C at one gamma, as far as the solver gets."""
    number, path = part
    training, unseen = (side.of(grid.problem.examples) for side in grid.rounds[number])
    problem = replace(grid.problem, examples=training).at(None, grid.gammas[path[0].gamma])
    solved = []
    with suppress(NotSeparable, NotConverged):
        for solutions in problem.solve_path([grid.Cs[setting.C] for setting in path]):
            solved.append(solutions)
    if not solved:
        return []
    if grid.scoring == "log_loss":
        predictions = [calibrated_predictions(problem.surface(one), unseen) for one in solved]
    else:
        # All the settings go into one surface, so each kernel value is computed once.
        surface = problem.surface([solution for solutions in solved for solution in solutions])
        blocks = [
            list(map(vote, np.hsplit(surface.pair_decisions(rows, exact=True), len(solved))))
            for _, rows in row_blocks(unseen.rows, len(surface.biases))
        ]
        predictions = [join_predictions(parts) for parts in zip(*blocks, strict=True)]
    held_out, (ids, sizes) = grid.rounds[number].held_out, grid.groups
    present, groups = np.unique(ids[held_out.positions], return_inverse=True)
    # A group of m separate observations varies by 1 / √m of its weight.
    separate = np.minimum(sizes[present], np.bincount(groups, held_out.counts))
    noise = unseen.weights / np.sqrt(separate)[groups]
    return [_outcome(grid, one, unseen, groups, noise) for one in predictions]


def _outcome(
    grid: _Grid, predictions: Predictions, unseen: Examples, groups: Indices, noise: Floats
) -> _Outcome:
    truth, weights, decisions = unseen.labels, unseen.weights, predictions.decisions
    if grid.thresholded and decisions is not None and decisions.ndim == 1:
        cut = best_cut(grid.scoring, truth, decisions, weights, 0.0)
        predictions.labels = (decisions > cut).astype(np.int64)
    deviations = noise * influences(grid.scoring, truth, predictions, weights)
    return _Outcome(
        int(unseen.counts.sum()),
        float(weights.sum()),
        loss("accuracy", truth, predictions, weights),
        loss(grid.scoring, truth, predictions, weights),
        np.bincount(groups, deviations).astype(np.float64),
    )
