"""The Parzen Bayes classifier, as it is stored and served."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from margrave_server.learn.arrays import Floats, Indices, Rows, require_array, require_indices
from margrave_server.learn.contract import Output, Predictions
from margrave_server.learn.kernels.lanes import lane_count, padded
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.parzen.class_sums import HUGE, TIE, ClassMixtures, gammas_of
from margrave_server.learn.parzen.extended_precision import (
    VANISHED,
    log_differences,
    relative_log_sums,
)
from margrave_server.learn.parzen.plain_sums import PlainSums

# The rounding of a squared distance d, as a share of d plus the centres' squared radius.
_ROUNDING = 16 * np.finfo(np.float64).eps
# Log-odds may be off by this much. Beyond _DECIDED, no error in them shows in a probability.
_ALLOWED_ERROR = 1e-5
_DECIDED = 20.0
# A point score is taken again if rounding could change it by this share.
_ALLOWED_CANCELLING = 1e-6
# In multiply-adds: below these, plain sums and then float32 would save no time worth having.
_PLAIN_WORK, _SINGLE_WORK = 1 << 19, 1 << 21


@dataclass(frozen=True, eq=False)
class ParzenClassifier:
    """p(x | c) is the weighted mean of Gaussians of width `sigma` on the centres of class c.

    Attributes:
        labels: (n,) each centre's class, rising.
        masses: (n,) each centre's share of the probability: a class's add up to its prior.
        column_scales: (d,) feature weights, which the centres have been multiplied by. A column's
            own width is `sigma` over its weight, and at zero it is left out of the density.
    """

    centres: Rows
    labels: Indices
    masses: Floats
    sigma: float
    column_scales: Floats | None = None

    def __post_init__(self) -> None:
        require_array("the centres", self.centres, np.float64, None, None)
        count = self.centres.shape[0]
        require_indices("the labels", self.labels, count, count)
        require_array("the masses", self.masses, np.float64, count)
        if not (count and self.labels[0] == 0 and np.isin(np.diff(self.labels), (0, 1)).all()):
            raise ValueError("the centres are not in the order of their classes")
        if not (self.masses.min() > 0 and self.masses.max() <= 1 and 0 < self.sigma < math.inf):
            raise ValueError("a mass or the width is out of range")
        if isinstance(self.centres, csr_array) and not self.centres.has_canonical_format:
            raise ValueError("the centres' entries are out of order")
        if self.column_scales is not None:
            require_array("the column scales", self.column_scales, np.float64, self.width)

    @property
    def width(self) -> int:
        return int(self.centres.shape[1])

    @cached_property
    def class_count(self) -> int:
        return int(self.labels[-1]) + 1

    @cached_property
    def outputs(self) -> Output:
        outputs = Output.DECISIONS | Output.PROBABILITIES | Output.LOG_DENSITIES
        return outputs | Output.POINT_SCORES if self.class_count == 2 else outputs

    @cached_property
    def cost_per_row(self) -> int:
        return len(self.labels) * self._mixture.tiling.cost_per_value

    def weights(self) -> None:
        return None

    @cached_property
    def _mixture(self) -> ClassMixtures:
        return ClassMixtures(self.centres, self.labels, self.masses, self.class_count)

    @cached_property
    def _gamma(self) -> float:
        return float(gammas_of(np.array(self.sigma)))

    @cached_property
    def _log_normaliser(self) -> float:
        scales = np.ones(self.width) if self.column_scales is None else self.column_scales
        logs = np.log(scales[scales > 0])
        return float(logs.sum()) - len(logs) * (math.log(self.sigma) + math.log(2 * math.pi) / 2)

    @cached_property
    def _log_priors(self) -> Floats:
        return np.log(np.bincount(self.labels, self.masses))

    @cached_property
    def _squared_radius(self) -> float:
        """How far nearly all the centres are from the origin that distances are measured from."""
        return float(np.quantile(self._mixture.tiling.double.squared_norms, 0.99, method="lower"))

    @cached_property
    def _plain_sums(self) -> PlainSums | None:
        return PlainSums.of(self._mixture, self._gamma)

    def predict(self, rows: Rows, wanted: Output) -> Predictions:
        """Labels and probabilities come from plain sums if that saves time. No label changes."""
        if self.column_scales is not None:
            rows = scale_columns(rows, self.column_scales)
        count, lanes = rows.shape[0], lane_count(np.float64)
        work = padded(count, np.float64) * self.cost_per_row
        if work < _PLAIN_WORK or wanted & ~Output.PROBABILITIES or not self._plain_sums:
            return self._in_logs(rows, wanted)
        posteriors = self._plain_sums.posteriors(rows, single=count > lanes and work > _SINGLE_WORK)
        if (unproven := np.isnan(posteriors[:, 0])).any():
            posteriors[unproven] = self._in_logs(rows[unproven], Output.PROBABILITIES).probabilities
        return Predictions(posteriors.argmax(axis=1), probabilities=posteriors if wanted else None)

    def _in_logs(self, rows: Rows, wanted: Output) -> Predictions:
        gamma, (log_sums, nearest) = self._gamma, self._log_sums(rows)
        with np.errstate(over="ignore", divide="ignore"):
            least = nearest.min(axis=0)
            # Taking the least distance out first keeps the digits that tell the classes apart.
            scores = np.maximum(log_sums - gamma * (nearest - least), -HUGE)
            errors = gamma * _ROUNDING * (least + self._squared_radius)
            if errors.max(initial=0) > _ALLOWED_ERROR:
                self._rescore_near_ties(rows, scores, least, errors)
            top = scores.max(axis=0)
            behind = scores - top
            behind[behind > -TIE] = 0
            predictions = Predictions(behind.argmax(axis=0))
            if Output.DECISIONS in wanted:
                predictions.decisions = _log_odds(behind)
            if Output.PROBABILITIES in wanted:
                shares = np.exp(behind)
                predictions.probabilities = (shares / _total(shares)).T
            if Output.LOG_DENSITIES in wanted:
                logs = (log_sums - gamma * nearest).T + (self._log_normaliser - self._log_priors)
                predictions.log_densities = np.maximum(logs, -HUGE)
            if Output.POINT_SCORES in wanted:
                odds = -behind.min(axis=0)
                logs = np.maximum(top - gamma * least, -HUGE) + np.log(-np.expm1(-odds))
                if (close := odds * _ALLOWED_CANCELLING <= errors + _ROUNDING).any():
                    limits = self._limits(least, errors)[close]
                    logs[close] = log_differences(self._mixture, rows[close], limits, gamma)
                predictions.point_scores = logs + self._log_normaliser
        return predictions

    def _log_sums(self, rows: Rows) -> tuple[Floats, Floats]:
        """Both (k, n): the logs of `ClassMixtures.sums`, and their nearest squared distances."""
        log_sums, nearest = np.empty((2, self.class_count, rows.shape[0]))

        def fill(block: slice) -> None:
            sums, nearest[:, block] = self._mixture.sums(rows[block], np.array([self._gamma]))
            log_sums[:, block] = np.log(sums[:, 0])

        self._mixture.tiling.in_blocks(rows.shape[0], fill)
        return log_sums, nearest

    def _rescore_near_ties(self, rows: Rows, scores: Floats, least: Floats, errors: Floats) -> None:
        """At a tiny width, the rounding of the distances is no longer small beside the scores."""
        second, first = np.partition(scores, -2, axis=0)[-2:]
        close = (errors > _ALLOWED_ERROR) & (first - second < errors + _DECIDED)
        if close.any():
            limits = self._limits(least, errors)[close]
            again = relative_log_sums(self._mixture, rows[close], limits, self._gamma)
            beyond = np.minimum(scores[:, close], -VANISHED)
            scores[:, close] = np.where(again > -np.inf, again, beyond)

    def _limits(self, least: Floats, errors: Floats) -> Floats:
        """The squared distances past which a term is nothing beside the nearest centre's."""
        return least + (2 * errors + VANISHED) / self._gamma


def _total(shares: Floats) -> Floats:
    """Over the classes. `sum` would add in another order for a single row."""
    return np.asarray(shares.cumsum(axis=0)[-1])


def _log_odds(behind: Floats) -> Floats:
    """From (k, n) scores less the top one: log p / (1 − p); of two classes, the second's."""
    if len(behind) == 2:
        return np.asarray(behind[1] - behind[0])
    rest = behind.copy()
    rest[behind.argmax(axis=0), np.arange(behind.shape[1])] = -np.inf
    second = rest.max(axis=0)
    lead = -second - np.log(_total(np.exp(rest - second)))
    shares = np.exp(behind)
    return np.where(behind == 0, lead, behind - np.log(_total(shares) - shares)).T
