"""Imputation, standardising and the limits of numeric columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numba import float32, float64, int32
from numpy.typing import NDArray

from margrave_server.features.blocks import NumberBlocks
from margrave_server.features.encoder import STEP, Training
from margrave_server.features.moments import Moments
from margrave_server.features.outliers import Outliers, find_outliers
from margrave_server.learn.arrays import (
    Floats,
    Indices,
    require_array,
    require_indices,
    suits_sparse,
)
from margrave_server.learn.compiled import compiled, reads, writes

# Squared distances between prepared rows stay finite below this.
LARGEST = 1e150
# A column's figures. The last two are derived from the others, and the spread is then a divisor.
FILL, OFFSET, SPREAD, LOW, HIGH, PLACEHOLDER, _LOW_FENCE, _HIGH_FENCE = range(8)
# A value is out of range beyond the training range's own length from it, and at least this far.
_LEAST_MARGIN = 4.0
# Outliers that widen the standard deviation less than this are harmless, and stay as they are.
_FLAT = 1.25
# Without clipping, a value this far away is as novel as any, and its square is far from overflow.
_FAR = 1e6
# The limits are multiples of this, so that no reply gives away the most extreme training cell.
_LIMIT_GRID = 0.25
_IN_ORDER = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A cell becomes (x − offset) / spread, where x is the fill for NaN and for the placeholder.

    A result far outside [low, high] is out of range, and becomes the nearer of the two. A spread of
    zero marks a column that was constant, which becomes zero whatever it holds later.

    Attributes:
        listed: The columns that have figures. The others, which are most of a wide sparse table,
            have a fill and an offset of zero, the `usual_spread` and no limits.
        figures: (6, listed) fill, offset, spread, low, high, and the placeholder or NaN.
    """

    width: int
    listed: Indices
    figures: Floats
    usual_spread: float

    def __post_init__(self) -> None:
        require_array("the figures", self.figures[:LOW], np.float64, LOW, None)
        require_indices("the listed columns", self.listed, self.width, self.figures.shape[1])
        if self.usual_spread not in (0, 1) or len(self.figures) != _LOW_FENCE:
            raise ValueError("the scaling is incomplete")
        if not (self.figures[LOW] <= self.figures[HIGH]).all():
            raise ValueError("the limits are out of order")

    @classmethod
    def unchanged(cls, width: int) -> "Scaling":
        return cls(width, np.empty(0, np.int64), _usual_figures(1.0, 0), 1.0)

    @classmethod
    def affine(cls, offsets: Floats, spreads: Floats) -> "Scaling":
        figures = _usual_figures(1.0, len(offsets))
        figures[:LOW] = offsets, offsets, spreads
        return cls.of(figures, 1.0)

    @classmethod
    def of(cls, figures: Floats, usual_spread: float) -> "Scaling":
        usual = _usual_figures(usual_spread, 1)
        listed = np.flatnonzero((figures[:LOW] != usual[:LOW]).any(axis=0))
        return cls(figures.shape[1], listed, figures[:, listed], usual_spread)

    def unclipped(self) -> "Scaling":
        """With limits so wide that they only keep a distance from overflowing."""
        figures = self.figures.copy()
        figures[LOW] = np.minimum(figures[LOW], -_FAR)
        figures[HIGH] = np.maximum(figures[HIGH], _FAR)
        return replace(self, figures=figures)

    def figure(self, row: int) -> Floats:
        """(width,) one of the figures, for every column."""
        values = np.full(self.width, _usual_figures(self.usual_spread, 1)[row, 0])
        values[self.listed] = self.figures[row]
        return values

    def fences(self) -> Floats:
        """(2, width) the prepared values beyond which a cell is out of range."""
        return self._every_column[_LOW_FENCE:]

    def write(self, cells: NDArray[Any], columns: Any = None) -> tuple[Floats, int, int, int]:
        """The prepared cells, and how many are missing, out of range, and not fit to compute with.

        `cells` is float32 or float64, and has every column or else the given ones.
        """
        out = np.empty(cells.shape)
        if columns is None:
            return out, *_write(cells, self._every_column, _IN_ORDER, out)
        return out, *_write(cells, self._table, self._slots.take(columns), out)

    def is_missing(self, cells: Floats, columns: Any) -> NDArray[np.bool_]:
        missing: NDArray[np.bool_] = cells == self._table[PLACEHOLDER, self._slots[columns]]
        return missing | np.isnan(cells)

    @cached_property
    def is_identity(self) -> bool:
        unchanged = _usual_figures(1.0, 1)[OFFSET:PLACEHOLDER]
        return self.usual_spread == 1 and bool(
            (self.figures[OFFSET:PLACEHOLDER] == unchanged).all()
        )

    @cached_property
    def moving_zero(self) -> Indices:
        """The columns in which zero does not stay zero."""
        moving = (self.figures[OFFSET] != 0) | (self.figures[PLACEHOLDER] == 0)
        return self.listed[np.flatnonzero(moving)]

    @cached_property
    def _table(self) -> Floats:
        """(8, 1 + listed) the figures of the columns that are not listed, and then the others'."""
        table = np.hstack([_usual_figures(self.usual_spread, 1), self.figures])
        table[SPREAD, table[SPREAD] == 0] = np.inf
        low, high, zero = table[LOW], table[HIGH], -table[OFFSET] / table[SPREAD]
        margin = np.maximum(high - low, _LEAST_MARGIN)
        # A column that stays well above zero has changed its unit if it falls to a tenth.
        tenth = np.where(low - zero >= 1, zero + (low - zero) / 10, -np.inf)
        return np.array([*table, np.maximum(low - margin, tenth), high + margin])

    @cached_property
    def _slots(self) -> NDArray[np.int32]:
        slots = np.zeros(self.width, np.int32)
        slots[self.listed] = np.arange(1, len(self.listed) + 1)
        return slots

    @cached_property
    def _every_column(self) -> Floats:
        figures: Floats = self._table.take(self._slots, axis=1)
        return figures


def fit_scaling(
    numbers: NumberBlocks, columns: Indices, training: Training
) -> tuple[Scaling, Moments]:
    """The scaling of these input columns, and the moments of their inliers."""
    moments = Moments.of(numbers, training.weights)
    figures = _usual_figures(1.0, numbers.width)
    if not training.scale or _is_normalised(moments):
        figures[FILL] = moments.mean
        return Scaling.of(figures, 1.0), moments

    beyond = np.zeros((2, numbers.width))
    for found in find_outliers(numbers, moments, training):
        inliers = Moments.of(NumberBlocks([found.inliers]), training.weights)
        has_placeholder = not np.isnan(found.placeholder)
        if not has_placeholder and moments.deviation[found.column] < _FLAT * inliers.deviation[0]:
            continue
        inliers.has_missing[0] = has_placeholder or moments.has_missing[found.column]
        moments.set_column(found.column, inliers)
        figures[PLACEHOLDER, found.column] = found.placeholder
        # Outliers go one spread past the inliers, so that a model can still tell them apart.
        beyond[:, found.column] = len(found.below) > 0, len(found.above) > 0
        _report(found, int(columns[found.column]), training)

    # Standardising would blow up a rare value until it drowned the other columns. So the step from
    # a column's usual value to its other ones is at most that of a one-hot.
    mostly_zero = moments.occupied < 0.5
    least = np.where(mostly_zero, moments.typical / STEP, 0)
    least = np.where(moments.two_valued, moments.high / STEP - moments.low / STEP, least)
    varies = moments.deviation > 0
    spreads = np.where(varies, np.maximum(moments.deviation, least), 1)
    offsets = np.where(mostly_zero & varies, 0, moments.mean)
    low, high = (np.array([moments.low, moments.high]) - offsets) / spreads
    figures[:LOW] = moments.mean, offsets, spreads * varies
    # The slack keeps a limit that lies on the grid there, whatever the rounding.
    figures[LOW] = np.floor(low / _LIMIT_GRID + 1e-6) * _LIMIT_GRID - beyond[0]
    figures[HIGH] = np.ceil(high / _LIMIT_GRID - 1e-6) * _LIMIT_GRID + beyond[1]
    return Scaling.of(figures, 0.0), moments


def _report(found: Outliers, column: int, training: Training) -> None:
    if len(rows := np.union1d(found.below, found.above)):
        message = "values far outside the rest were moved to the edge of the column's range"
        training.findings.add("outliers", message, column, rows=rows)
    if not np.isnan(found.placeholder):
        message = "a repeated value far outside the rest was read as missing"
        rows = np.flatnonzero(np.isnan(found.inliers))
        training.findings.add("placeholder", message, column, rows=rows)


def _usual_figures(spread: float, width: int) -> Floats:
    return np.array([0, 0, spread, -np.inf, np.inf, np.nan])[:, None].repeat(width, axis=1)


def _is_normalised(moments: Moments) -> bool:
    """Whether sparse rows have length one, like tf-idf. To scale their columns would undo that."""
    return bool(
        suits_sparse(moments.occupied.mean(), len(moments.mean))
        and max(moments.high.max(), -moments.low.min()) <= 1.001
        # A few rows may be empty.
        and 0.98 <= moments.occupied @ moments.typical**2 <= 1.001
    )


@compiled(
    *(
        [reads(real, 2), reads(float64, 2), reads(int32), writes(float64, 2)]
        for real in (float32, float64)
    ),
    serving=True,
    exact=True,
)
def _write(
    block: NDArray[Any], figures: Floats, slots: NDArray[np.int32], out: Floats
) -> tuple[int, int, int]:
    """`slots` has the place of each column's figures, unless they are in order."""
    missing = out_of_range = refused = 0
    for row in range(len(block)):
        for column in range(block.shape[1]):
            at = np.uint64(slots[column] if len(slots) else column)
            cell, fill = np.float64(block[row, column]), figures[FILL, at]
            low, high = figures[LOW, at], figures[HIGH, at]
            absent = (cell != cell) | (cell == figures[PLACEHOLDER, at])
            value = ((fill if absent else cell) - figures[OFFSET, at]) / figures[SPREAD, at]
            below, above = value < figures[_LOW_FENCE, at], value > figures[_HIGH_FENCE, at]
            value = low if below else value
            value = high if above else value
            missing += absent
            out_of_range += below | above
            refused += (abs(cell) == np.inf) | (not abs(value) <= LARGEST)
            out[row, column] = value
    return missing, out_of_range, refused
