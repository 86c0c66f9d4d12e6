"""How well each width would label a row if that row were not among the centres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from margrave.results.sweep import SweepStep
from margrave_server.learn.arrays import Floats, Indices
from margrave_server.learn.contract import Examples
from margrave_server.learn.folds import copy_groups, leaving_groups
from margrave_server.learn.kernels.lanes import padded
from margrave_server.learn.parzen.class_sums import TIE, ClassMixtures, gammas_of
from margrave_server.learn.repeats import merge_copies
from margrave_server.learn.work import parallel_map, report

# Neighbouring widths then differ by about a fifth.
_DEFAULT_COUNT = 32
# Rows from which the data's radius and the distance between neighbours are estimated.
_PROBES = 128
# Without it, the few rows that no width gets right would choose the width.
_LEAST_PROBABILITY = 0.01

# A block's sums stay in the cache, and a part is long enough to be worth sending to a worker.
_BLOCK_ROWS = 256
_BLOCK_SUMS = 1 << 18
_PART_ROWS = 512
_LEAST_PARTS = 8
# Float32 exponentials serve within these ratios of weights and of γ. Their sums are then within
# _SINGLE_ERROR of the truth, and a row whose label that could change is done again in float64.
_SINGLE_WEIGHTS, _SINGLE_GAMMAS = 1e9, 1e50
_SINGLE_ERROR = 2e-5


def best_sigma(steps: Sequence[SweepStep]) -> float:
    """The width with the least log loss, and the widest of those that tie."""
    least = min(step.loo_log_loss for step in steps)
    return max(step.sigma for step in steps if step.loo_log_loss <= least * (1 + 1e-12))


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """The examples as centres, one for each set of copies.

    Attributes:
        counts: The observations that each centre stands for.
        ids: Centres with the same id leave together.
        staying: The weight that stays in a centre's place: its copies, if they are separate rows.
    """

    mixture: ClassMixtures
    counts: Indices
    ids: Indices
    staying: Floats

    @classmethod
    def of(cls, examples: Examples) -> "LeaveOneOut":
        merged = merge_copies(examples)
        # Class by class and shuffled within each, whatever the classes are called.
        merged = merged.take(np.argsort(copy_groups(merged).ids, kind="stable"))
        (ids, sizes), classes = leaving_groups(merged), len(merged.classes)
        if ids.max() < len(ids) - 1 and len(np.unique(ids * classes + merged.labels)) == classes:
            # Each class lies within one group or block of time, so no width could get a row right.
            return cls.of(replace(examples, groups=None, order=None, timestamps=None))
        weights = merged.weights / merged.weights.max()
        mixture = ClassMixtures(merged.rows, merged.labels, weights, classes)
        return cls(mixture, merged.counts, ids, weights * (1 - 1 / sizes[ids]))

    def sample(self, most: int) -> Indices:
        """Centres are shuffled within each class, so even steps make a stratified sample."""
        count = min(most, len(self.counts))
        return np.arange(count) * len(self.counts) // count

    def default_sigmas(self) -> Floats:
        """Falling from twice the data's radius to a tenth of the distance between neighbours."""
        probes = self.mixture.centres[self.sample(_PROBES)]
        count = probes.shape[0]
        nearest, mean_square = np.full(count, np.inf), 0.0
        for _, tile in self.mixture.tiling.tiles(probes):
            distances = tile[:, :count]
            mean_square += (distances.sum(axis=0) / len(self.counts)).mean()
            nearest = np.minimum(nearest, np.where(distances > 0, distances, np.inf).min(axis=0))
        radius = float(np.sqrt(mean_square / 2)) or 1.0
        narrowest = min(float(np.sqrt(np.median(nearest))) / 10, radius / 50)
        return np.geomspace(2 * radius, narrowest, _DEFAULT_COUNT)

    def sweep(self, sigmas: ArrayLike, tested: Indices | None = None) -> list[SweepStep]:
        """A step for each width, over the `tested` centres (rising) or all of them."""
        report("leaving one out")
        sigmas = np.asarray(sigmas, np.float64)
        tested = np.arange(len(self.counts)) if tested is None else tested
        gammas, places = np.unique(gammas_of(sigmas), return_inverse=True)
        # The parts are the same for any number of threads, and so is the rounding of their total.
        size = min(padded(len(tested) // _LEAST_PARTS + 1), _PART_ROWS)
        parts = [tested[start : start + size] for start in range(0, len(tested), size)]
        totals = np.sum(parallel_map(_totals, (self, gammas), parts), axis=0)
        means = totals / self.mixture.weights[tested].sum()
        return [
            SweepStep(sigma, *means[:, place].tolist())
            for sigma, place in zip(sigmas.tolist(), places, strict=True)
        ]


def _totals(shared: tuple[LeaveOneOut, Floats], part: Indices) -> Floats:
    """(3, widths) weighted sums of the errors, the losses, and the errors with nothing left out."""
    held_out, gammas = shared
    mixture = held_out.mixture
    single = (
        mixture.weights.min() * _SINGLE_WEIGHTS >= 1 and gammas[-1] / _SINGLE_GAMMAS < gammas[0]
    )
    figures, close = _figures(held_out, gammas, part, np.float32 if single else np.float64)
    if single and close.any():
        widths, rows = np.flatnonzero(close.any(axis=1)), np.flatnonzero(close.any(axis=0))
        again, _ = _figures(held_out, gammas[widths], part[rows], np.float64)
        figures[:, widths[:, None], rows] = again
    return np.asarray((figures * mixture.weights[part]).sum(axis=2))


def _figures(
    held_out: LeaveOneOut, gammas: Floats, part: Indices, precision: type[np.floating[Any]]
) -> tuple[Floats, NDArray[np.bool_]]:
    """The figures (3, widths, rows), and whether a label was nearly a tie (widths, rows)."""
    mixture = held_out.mixture
    figures = np.empty((3, len(gammas), len(part)))
    close = np.empty((len(gammas), len(part)), np.bool_)
    size = min(padded(_BLOCK_SUMS // (len(gammas) * mixture.class_count) + 1), _BLOCK_ROWS)
    for start in range(0, len(part), size):
        block = slice(start, start + size)
        rows = part[block]
        sums, nearest = mixture.sums(
            mixture.centres[rows],
            gammas,
            leaving=(held_out.ids, held_out.ids[rows]),
            precision=precision,
        )
        least = nearest.min(axis=0)
        with np.errstate(over="ignore"):
            # Class by class and in place, the work stays in the cache.
            for of_class, behind in zip(sums, least - nearest, strict=True):
                of_class *= np.exp(gammas[:, None] * behind)
            in_place = np.exp(-gammas[:, None] * least)
        labels, everyone = mixture.labels[rows], np.arange(len(rows))
        own = sums[labels, :, everyone].T
        sums[labels, :, everyone] = 0
        others = sums.sum(axis=0)
        earlier = np.arange(mixture.class_count)[:, None, None] < labels
        # A tie goes to the first class, so an earlier rival wins it and a later one loses it.
        sums *= np.where(earlier, 1 + TIE, 1 - TIE)
        rival = sums.max(axis=0)
        # A copy that stays is at distance zero, and the sums are then measured from there.
        staying = held_out.staying[rows]
        rebase = np.where(staying > 0, in_place, 1.0)
        contests = [
            (own * rebase + staying, rival * rebase),
            (own * in_place + mixture.weights[rows], rival * in_place),
        ]
        own, others = contests[0][0], others * rebase
        figures[::2, :, block] = [mine < theirs for mine, theirs in contests]
        figures[1, :, block] = -np.log(np.maximum(own / (own + others), _LEAST_PROBABILITY))
        close[:, block] = np.any(
            [abs(mine - theirs) <= _SINGLE_ERROR * mine for mine, theirs in contests], axis=0
        )
    return figures, close
