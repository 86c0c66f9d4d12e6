"""Choose σ by cross-validation."""

from dataclasses import replace

import numpy as np

from margrave.results.model import Trial
from margrave_server.learn.arrays import Floats, Rows
from margrave_server.learn.contract import Examples
from margrave_server.learn.folds import Fold, Part, copy_groups, split
from margrave_server.learn.max_margin.linear_solver.class_pairs import Pair, map_pairs
from margrave_server.learn.parzen_hyperplane.descent import ParzenError, class_means
from margrave_server.learn.repeats import merge_copies
from margrave_server.learn.voting import vote
from margrave_server.learn.work import parallel_map

# Widths to try, each about half of the last.
_SIGMAS = 8
# The place among them of a σ that suits most tables.
_USUAL = 2
# Enough to rank the widths. The winner is solved again.
_TOLERANCE = 3e-3
# Later folds are skipped once this many rows have been held out.
_ENOUGH_ROWS = 5000
# The work grows with the square of the classes, so past this many the search takes a sample.
_MOST_CLASSES = 12
# A deviation counts as at most this many times the distance within which nine rows in ten lie.
# That is five times a normal distribution's, so it binds only beside outliers.
_OUTLYING = 3.0


def search(examples: Examples) -> tuple[float, tuple[Trial, ...]]:
    """The best σ, and what was tried: nothing, if no row can be held out."""
    examples = merge_copies(examples)
    if len(examples.classes) > _MOST_CLASSES:
        examples = _some_classes(examples)
    sigmas = _candidates(examples)
    folds = split(examples)
    if not folds:
        return float(sigmas[_USUAL]), ()
    folds = folds[: -(-_ENOUGH_ROWS // len(folds[0].held_out.positions))]

    wrong = np.sum(parallel_map(_weight_wrong, (examples, sigmas), folds), axis=0)
    tested = Part.joined([fold.held_out for fold in folds])
    errors = wrong / tested.weights(examples).sum()
    # Held-out errors are noisy, so each is averaged with its neighbours'.
    losses = np.convolve(np.pad(errors, 1, mode="edge"), [0.25, 0.5, 0.25], mode="valid")
    best = int(losses.round(12).argmin())
    return float(sigmas[best]), tuple(
        Trial(
            sigma=float(sigma),
            error=float(error),
            loss=float(loss),
            rows=int(tested.counts.sum()),
            chosen=place == best,
        )
        for place, (sigma, error, loss) in enumerate(zip(sigmas, errors, losses, strict=True))
    )


def _some_classes(examples: Examples) -> Examples:
    """Evenly spaced in the order of their groups, which does not depend on their names."""
    groups = copy_groups(examples).ids
    order = np.argsort(groups[np.unique(examples.labels, return_index=True)[1]])
    kept = np.sort(order[np.linspace(0, len(order) - 1, _MOST_CLASSES).astype(np.int64)])
    some = examples.take(np.flatnonzero(np.isin(examples.labels, kept)))
    classes = tuple(examples.classes[label] for label in kept)
    return replace(some, labels=np.searchsorted(kept, some.labels), classes=classes)


def _candidates(examples: Examples) -> Floats:
    """Falling from the rows' spread between the classes to far below it."""
    widest, narrowest = np.median(map_pairs(_spreads, examples.weights, examples), axis=0)
    if not 0 < narrowest <= widest < np.inf:
        widest = narrowest = 1.0
    return np.geomspace(widest, narrowest / 2 ** (_SIGMAS - 1), _SIGMAS)


def _spreads(weights: Floats, pair: Pair) -> list[float]:
    """The deviation along the line between the means, as it is and with the columns evened out."""
    rows, shares = pair.frame.rows, weights[pair.members] / weights[pair.members].sum()
    variances = shares @ (rows * rows) - (shares @ rows) ** 2
    first, second = class_means(rows, pair.signs, shares)
    between = np.append((second - first)[:-1], 0.0)
    spreads = []
    for direction in (between, np.where(variances > 0, between / variances, 0.0)):
        heights = rows @ (direction / np.linalg.norm(direction))
        variance = shares @ (heights - shares @ heights) ** 2
        # Equal means give no direction.
        deviation = float(np.sqrt(variance if variance > 0 else variances.mean()))
        # One far row must not set the scale. The frame's origin is the rows' median.
        reach = _OUTLYING * float(np.quantile(abs(heights), 0.9))
        spreads.append(min(deviation, reach) if reach > 0 else deviation)
    return [pair.frame.scale * spread for spread in sorted(spreads, reverse=True)]


def _weight_wrong(shared: tuple[Examples, Floats], fold: Fold) -> Floats:
    """(σ,) the weight of the held-out rows that each σ gets wrong."""
    examples, sigmas = shared
    training, unseen = (part.of(examples) for part in fold)
    by_pair = map_pairs(_decide, (training.weights, sigmas, unseen.rows), training)
    labels = [vote(decisions).labels for decisions in np.stack(by_pair, axis=2)]
    return np.asarray((np.array(labels) != unseen.labels) @ unseen.weights)


def _decide(shared: tuple[Floats, Floats, Rows], pair: Pair) -> Floats:
    """(σ, rows) one pair's decisions on the held-out rows."""
    weights, sigmas, unseen = shared
    frame = pair.frame
    error, sigmas = ParzenError(frame.rows, pair.signs, weights[pair.members]), sigmas / frame.scale
    planes = error.survey(sigmas, sigmas[_USUAL], _TOLERANCE)
    return frame.scale * np.array([unseen @ frame.normal(z) + frame.bias(z) for z in planes])
