"""Cross-validate one kernel at any number of values of C, on one kernel matrix."""

from dataclasses import dataclass, replace

import numpy as np

from margrave.results.model import Trial
from margrave_server.learn.arrays import Floats
from margrave_server.learn.contract import Examples
from margrave_server.learn.folds import Part, class_sizes, split, untested
from margrave_server.learn.kernels.kernel import Kernel
from margrave_server.learn.max_margin.squared_hinge.calibration import calibrate
from margrave_server.learn.max_margin.squared_hinge.solver import Solver
from margrave_server.learn.max_margin.trained import Scaling
from margrave_server.learn.scoring import best_threshold, loss

# Past so many decisions, fewer folds are solved: one of them alone holds out enough.
_MOST_DECISIONS = 2**22


@dataclass(frozen=True, eq=False)
class Outcome:
    """How one setting did on held-out rows, once calibrated."""

    kernel: Kernel
    C: float
    trial: Trial
    log_loss: float
    scaling: Scaling

    @property
    def rank(self) -> tuple[float, float]:
        return self.trial.loss or 0.0, self.log_loss


def trials(outcomes: list[Outcome], chosen: Outcome) -> tuple[Trial, ...]:
    return tuple(replace(outcome.trial, chosen=outcome is chosen) for outcome in outcomes)


class Validation:
    """Folds, and what a search aims at. With `thresholded`, labels are cut where it is best."""

    def __init__(
        self, examples: Examples, scoring: str, *, thresholded: bool, one_fold: bool = False
    ) -> None:
        self.examples, self._scoring, self._thresholded = examples, scoring, thresholded
        count, classes = len(examples), len(examples.classes)
        most = 1 if one_fold else max(_MOST_DECISIONS // (count * classes), 1)
        self.folds = split(examples)[:most]
        parts = [fold.held_out for fold in self.folds]
        # A class that is too small to hold out is calibrated on a model that has seen it.
        self._parts = [untested(examples, self.folds), *parts]
        self._held_out = Part.joined(self._parts)
        self._labels = examples.labels[self._held_out.positions]
        self._weights = self._held_out.weights(examples)
        self.observation_weight = examples.weights.sum() / class_sizes(examples).sum()

    def solver(self, kernel: Kernel, examples: Examples, *, whole: bool = False) -> Solver:
        """For these examples, which may have other columns. With `whole`, all rows come first."""
        weights = [examples.weights] if whole or not self.folds else []
        weights += [fold.training.all_weights(examples) for fold in self.folds]
        return Solver(kernel, examples, weights)

    def score(self, kernel: Kernel, C: float, decisions: Floats) -> Outcome:
        """From the (fits, n, machines) decisions of this validation's solver."""
        fits = [decisions[0], *decisions[len(decisions) - len(self.folds) :]]
        values = np.vstack([fit[p.positions] for fit, p in zip(fits, self._parts, strict=True)])
        labels, weights = self._labels, self._weights
        scaling, predictions = calibrate(
            self.examples, self._held_out, values, self.observation_weight
        )
        if self._thresholded:
            assert scaling.chances is not None
            cut = best_threshold(self._scoring, labels, scaling.chances, weights)
            predictions.labels = (scaling.chances > cut).astype(np.int64)
        trial = Trial(
            kernel=kernel.name,
            C=C,
            gamma=None if kernel.name in ("linear", "precomputed") else kernel.gamma,
            error=loss("accuracy", labels, predictions, weights),
            loss=loss(self._scoring, labels, predictions, weights),
            rows=int(self._held_out.counts.sum()),
        )
        log_loss = loss("log_loss", labels, predictions, weights)
        return Outcome(kernel, C, trial, log_loss, scaling)
