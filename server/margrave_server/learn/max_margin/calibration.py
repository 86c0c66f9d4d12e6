"""Probabilities from out-of-fold decisions.

Each pair's decision f becomes the log-odds a f + b (Platt, "Probabilistic outputs for support
vector machines", 1999). With more than two classes the coupled probabilities are underconfident,
so one inverse temperature sharpens them. A pair whose w is zero gets its classes' base rates.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples, Predictions
from margrave_server.learn.folds import FOLDS, Part, class_sizes, split, untested
from margrave_server.learn.max_margin.coupling import class_scores, couple
from margrave_server.learn.max_margin.model import Surface, row_blocks
from margrave_server.learn.max_margin.platt import fit_inverse_temperature, fit_sigmoids
from margrave_server.learn.max_margin.problem import Problem
from margrave_server.learn.max_margin.trained import Scaling
from margrave_server.learn.solution import PairSolution
from margrave_server.learn.voting import join_predictions, own_pairs
from margrave_server.learn.work import parallel_map, report

# The loss is flat near the best inverse temperature, so stopping short of it costs little, and it
# is safer on rows that are harder than the training rows.
_SHARPENING = 0.75


class _Machines(NamedTuple):
    """A fit's surface, and (pairs,) which of its decisions are constant, because w is zero."""

    surface: Surface
    flat: NDArray[np.bool_]

    @classmethod
    def of(cls, problem: Problem, solutions: list[PairSolution]) -> "_Machines":
        surface = problem.surface(solutions)
        flat = np.array([solution.norm_squared == 0 for solution in solutions])
        if problem.one_vs_rest:
            earlier, later = np.triu_indices(len(flat), 1)
            flat = flat[earlier] & flat[later]
        return cls(surface, flat)


def calibrate(problem: Problem, solutions: list[PairSolution]) -> Scaling:
    report("calibrating")
    examples, sizes = problem.examples, class_sizes(problem.examples)
    # With more folds than rows in a class, each fold would leave only some classes a row short.
    folds = split(examples, int(np.clip(sizes.max(), 2, FOLDS)))
    fits = parallel_map(_fit_fold, problem, [fold.training for fold in folds])
    whole, parts = _Machines.of(problem, solutions), [fold.held_out for fold in folds]
    # A class that is too small to hold out is calibrated on the whole model's decisions.
    if len((seen := untested(examples, folds)).positions):
        fits, parts = [*fits, whole], [*parts, seen]
    return _fit(examples, sizes, whole, fits, parts)


def calibrated_predictions(surface: Surface, unseen: Examples) -> Predictions:
    """Probabilities for rows that the surface has not seen, calibrated on those same rows."""
    whole = _Machines(surface, np.zeros(len(surface.biases), np.bool_))
    fitted = _fit(unseen, class_sizes(unseen), whole, [whole], [Part.counting(unseen.counts)])
    surface, power = surface.rescaled(fitted.slopes, fitted.offsets), fitted.inverse_temperature
    blocks = (rows for _, rows in row_blocks(unseen.rows, len(surface.biases)))
    return join_predictions([couple(surface.pair_decisions(b, exact=True), power) for b in blocks])


def _fit_fold(problem: Problem, training: Part) -> _Machines:
    part = replace(problem, examples=training.of(problem.examples))
    return _Machines.of(part, part.solve())


def _fit(
    examples: Examples,
    sizes: Indices,
    whole: _Machines,
    fits: Sequence[_Machines],
    parts: Sequence[Part],
) -> Scaling:
    """Each of the `fits` decides its own part of the examples. `sizes` are the `class_sizes`."""

    def blocks() -> Iterator[tuple[Indices, Floats]]:
        for (surface, flat), part in zip(fits, parts, strict=True):
            for block, rows in row_blocks(examples.rows[part.positions], len(flat)):
                values = surface.pair_decisions(rows, exact=True)
                if flat.any():
                    # A constant says nothing of the whole model's slope.
                    values[:, flat] = whole.surface.pair_decisions(rows, exact=True)[:, flat]
                yield part.positions[block], values

    held_out = Part.joined(parts)
    labels, weights = examples.labels[held_out.positions], held_out.weights(examples)
    pairs = own_pairs(len(sizes))
    decisions = np.vstack(
        [np.take_along_axis(values, pairs[examples.labels[at]], axis=1) for at, values in blocks()]
    )
    slopes, offsets = fit_sigmoids(decisions, labels, weights, sizes)
    if whole.flat.any():
        earlier, later = np.log(examples.class_totals())[np.stack(np.triu_indices(len(sizes), 1))]
        slopes, offsets = slopes * ~whole.flat, np.where(whole.flat, later - earlier, offsets)
    if len(sizes) == 2:
        return Scaling(slopes, offsets, held_out, expit(slopes * decisions[:, 0] + offsets))
    scores = np.vstack([class_scores(values * slopes + offsets) for _, values in blocks()])
    best = fit_inverse_temperature(scores, labels, weights, sizes)
    return Scaling(slopes, offsets, held_out, None, 1 + _SHARPENING * (best - 1))
