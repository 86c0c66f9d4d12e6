"""A fitted max-margin model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from margrave.results.model import Weights
from margrave_server.learn.arrays import Floats, Indices, Rows, dense_if_small, require_array
from margrave_server.learn.contract import Output, Predictions
from margrave_server.learn.kernels.expansion import KernelExpansion
from margrave_server.learn.kernels.lanes import lane_count
from margrave_server.learn.max_margin.approximate.cells import Cells
from margrave_server.learn.max_margin.column_scales import scale_columns
from margrave_server.learn.max_margin.coupling import SHARPEST, couple, from_class_scores
from margrave_server.learn.planes import Planes
from margrave_server.learn.voting import count_classes, join_predictions, vote
from margrave_server.learn.work import checkpoint

Surface: TypeAlias = KernelExpansion | Planes | Cells

# 8 MB of them at a time.
_BLOCK_DECISIONS = 2**20
# Reading so many zeros takes less than the 0.4 ms that SciPy spends on one sparse row.
_FEW_CELLS = 2**16
# Well above the gap at which `from_class_scores` calls two scores a tie.
_NEAR_TIE = 1e-9
# So few rows fill one vector of float64, and float32 would save nothing.
_FEW_ROWS = lane_count(np.float64)


@dataclass(frozen=True, eq=False)
class MaxMarginClassifier:
    """A decision function for each pair of classes or, with `one_vs_rest`, for each class.

    Two classes have one function either way, which is positive for the second.

    Attributes:
        support: With two classes, the support vectors' rows in the caller's table; else empty.
        dual_coef: Each of those rows' coefficient in the decision function.
        inverse_temperature: None without probabilities. Otherwise the surface is calibrated, and
            probabilities that are coupled from pairs are raised to this power.
        column_scales: (d,) feature weights, which multiply the rows before the surface sees them.
        threshold_log_odds: With two classes, the log-odds less the decision.
        first_wins_ties: Tied votes go to the first class, as in LIBSVM, and not by the margins.
    """

    surface: Surface
    support: Indices
    dual_coef: Floats
    inverse_temperature: float | None = None
    one_vs_rest: bool = False
    column_scales: Floats | None = None
    threshold_log_odds: float = 0.0
    first_wins_ties: bool = False

    def __post_init__(self) -> None:
        require_array("support", self.support, np.int64, None)
        require_array("dual_coef", self.dual_coef, np.float64, len(self.support))
        if self.column_scales is not None:
            require_array("column_scales", self.column_scales, np.float64, self.width)
        if self.inverse_temperature is not None and not 0 < self.inverse_temperature <= SHARPEST:
            raise ValueError("inverse_temperature is out of range")
        if not math.isfinite(self.threshold_log_odds):
            raise ValueError("the threshold is not finite")
        if (self.class_count == 2) != (len(self.surface.biases) == 1):
            raise ValueError("two classes have one decision function")

    @property
    def width(self) -> int:
        return self.surface.width

    @property
    def class_count(self) -> int:
        functions = len(self.surface.biases)
        return max(functions, 2) if self.one_vs_rest else count_classes(functions)

    @property
    def outputs(self) -> Output:
        if self.inverse_temperature is None:
            return Output.DECISIONS
        return Output.DECISIONS | Output.PROBABILITIES

    @property
    def cost_per_row(self) -> int:
        coupled = self.inverse_temperature and not self.one_vs_rest
        head = len(self.surface.biases) * (self.class_count if coupled else 1)
        return self.surface.cost_per_row + head

    def scaled(self, rows: Rows) -> Rows:
        """The rows as the surface takes them."""
        return rows if self.column_scales is None else scale_columns(rows, self.column_scales)

    def predict(self, rows: Rows, wanted: Output) -> Predictions:
        # A plane would round differently on dense rows, and so depend on the batch.
        if not isinstance(self.surface, Planes):
            rows = dense_if_small(rows, _FEW_CELLS)
        # Votes need little memory, so their blocks can fill the kernel sum's vectors.
        blocks = row_blocks(rows, len(self.surface.biases), 1 if self.inverse_temperature else 16)
        return join_predictions([self._predict(self.scaled(block), wanted) for _, block in blocks])

    def weights(self) -> Weights | None:
        if self.class_count > 2:
            return None
        coef = self.surface.plane(0) if isinstance(self.surface, Planes) else None
        return Weights(coef, float(self.surface.biases[0]), self.support, self.dual_coef)

    def _predict(self, rows: Rows, wanted: Output) -> Predictions:
        per_class = self.one_vs_rest and len(self.surface.biases) > 1
        votes = self.inverse_temperature is None and not per_class
        estimated = self.one_vs_rest and rows.shape[0] > _FEW_ROWS
        if not wanted and estimated and not isinstance(self.surface, Planes):
            return Predictions(self._labels_from_estimates(self.surface, rows))
        if not wanted and ((votes and not self.first_wins_ties) or len(self.surface.biases) == 1):
            return Predictions(_labels_from_signs(self.surface, rows))
        values = self.surface.pair_decisions(rows, exact=True)
        if self.inverse_temperature is None:
            found = vote(values) if votes else Predictions(values.argmax(axis=1), values)
            if self.first_wins_ties and found.decisions is not None and found.decisions.ndim == 2:
                found.labels = np.rint(found.decisions).argmax(axis=1)
        else:
            found = (
                from_class_scores(values) if per_class else couple(values, self.inverse_temperature)
            )
            if self.threshold_log_odds:
                log_odds = values + self.threshold_log_odds
                found.probabilities = from_class_scores(log_odds).probabilities
        return Predictions(
            found.labels,
            found.decisions if Output.DECISIONS in wanted else None,
            found.probabilities if Output.PROBABILITIES in wanted else None,
        )

    def _labels_from_estimates(self, surface: KernelExpansion | Cells, rows: Rows) -> Indices:
        """Only the rows whose two best classes are within float32's error need float64."""
        scores, errors = surface.estimates(rows)
        scores = np.hstack([-scores, scores]) if scores.shape[1] == 1 else scores
        labels, (second, first) = scores.argmax(axis=1), np.sort(scores, axis=1)[:, -2:].T
        with np.errstate(invalid="ignore"):
            close = np.flatnonzero(~(first - second > 2 * errors + _NEAR_TIE))
        if len(close):
            labels[close] = self._predict(rows[close], Output.DECISIONS).labels
        return np.asarray(labels)


def _labels_from_signs(surface: Surface, rows: Rows) -> Indices:
    """Float32 gets every pair's sign right, so only the rows with tied votes need float64."""
    answers = vote(surface.pair_decisions(rows))
    assert answers.decisions is not None
    if answers.decisions.ndim == 2:
        leaders = answers.decisions > answers.decisions.max(axis=1, keepdims=True) - 0.5
        if len(tied := np.flatnonzero(leaders.sum(axis=1) > 1)):
            answers.labels[tied] = vote(surface.pair_decisions(rows[tied], exact=True)).labels
    return answers.labels


def row_blocks(rows: Rows, pairs: int, least: int = 1) -> Iterator[tuple[slice, Rows]]:
    """Blocks whose pair decisions fit in memory: 1,000 classes have 499,500 pairs."""
    count, step = rows.shape[0], max(_BLOCK_DECISIONS // pairs, least)
    for start in range(0, max(count, 1), step):
        checkpoint()
        block = slice(start, start + step)
        yield block, rows if count <= step else rows[block]
