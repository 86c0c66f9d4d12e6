"""A whole file of labelled rows, for a fit, a sweep or a score."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from margrave.errors import InvalidInput
from margrave.files import libsvm
from margrave.files.layout import unnamed
from margrave.files.reading import Reading
from margrave.files.source import CellBatch, Lines, Source
from margrave.spelling import fold
from margrave.wording import places

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|average|mean)\s*:?\s*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """What the SDK takes, and the place in the file of each row."""

    features: Any
    labels: pl.Series
    lines: Lines
    unit: str

    def line_of(self, row: int) -> int:
        return int(self.lines[row])


def join(source: Source, reading: Reading) -> CellBatch:
    """All the rows, but for empty ones, repeats of the header and a closing row of totals."""
    unit, notice = source.unit, reading.notice
    parts = [batch for batch in source.batches if batch.cells.width]
    if not any(batch.filled().any() for batch in parts):
        raise InvalidInput("the file has no rows of data")
    whole = CellBatch(
        pl.concat([batch.cells for batch in parts], how="diagonal", rechunk=True),
        np.concatenate([batch.lines for batch in parts]),
        None if parts[0].sparse is None else libsvm.stack([batch.sparse for batch in parts]),
    )
    whole = whole.filter(whole.filled())
    if source.has_header and (repeats := _header_repeats(whole.cells)).any() and not repeats.all():
        notice(f"Skipped the repeated header on {places(unit, whole.lines[repeats].tolist())}.")
        whole = whole.filter(~repeats)
    if ends_in_totals(whole, reading):
        notice(f"Skipped {unit} {whole.lines[-1]}, a row of totals.")
        return whole.filter(whole.lines != whole.lines[-1])
    return whole


def ends_in_totals(batch: CellBatch, reading: Reading) -> bool:
    """Such a word is data if another row has it, or the model knows it."""
    first = next((column for column in batch.cells if column[-1] is not None), None)
    if first is None or not _TOTAL.fullmatch(str(first[-1])):
        return False
    return bool((first == first[-1]).sum() == 1) and fold(first[-1]) not in reading.known_values


def _header_repeats(cells: pl.DataFrame) -> NDArray[np.bool_]:
    """Files that were joined end to end each bring their header."""
    repeats = np.ones(cells.height, dtype=np.bool_)
    for position, column in enumerate(cells):
        if column.name == unnamed(position):
            continue
        if column.dtype != pl.String or not repeats.any():
            return np.zeros_like(repeats)
        repeats &= column.str.strip_chars(" \ufeff").eq_missing(column.name).to_numpy()
    return repeats


def labels_in(column: pl.Series) -> pl.Series:
    """The column in a type that labels can have."""
    plain = column.dtype.is_integer() or column.dtype.is_float() or column.dtype == pl.Boolean
    return column if plain else column.cast(pl.String)


def number_in(label: str) -> float | None:
    """Enough to recognise a class that another program has respelt, as 0,50 or +1."""
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return None
