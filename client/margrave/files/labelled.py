"""A whole file of labelled rows, for a fit, a sweep or a score."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from margrave.errors import InvalidInput
from margrave.files import libsvm
from margrave.files.labels import with_gaps
from margrave.files.layout import unnamed
from margrave.files.reading import Notice, Reading
from margrave.files.source import Batch, Lines, Source, Sparse
from margrave.specs import Label
from margrave.spelling import fold
from margrave.wording import places, shown

_TOTAL = re.compile(r"\s*((grand )?totals?|sum|average|mean)\s*:?\s*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """What the SDK takes, and the place in the file of each row."""

    features: pl.DataFrame | Sparse
    labels: pl.Series
    lines: Lines
    unit: str

    def line_of(self, row: int) -> int:
        return int(self.lines[row])


def join(source: Source, reading: Reading) -> Batch:
    """All the rows, but for empty ones, repeats of the header and a closing row of totals."""
    unit, notice = source.unit, reading.notice
    parts = [batch for batch in source.batches if batch.cells.width]
    if not any(batch.filled().any() for batch in parts):
        raise InvalidInput("the file has no rows of data")
    whole = Batch(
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


def ends_in_totals(batch: Batch, reading: Reading) -> bool:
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


def labelled_only(
    batch: Batch,
    target: str,
    unit: str,
    notice: Notice,
    *,
    drop: bool,
    classes: Sequence[Label] = (),
) -> Batch:
    """The rows that have a label. Any other is an error, unless `drop` is set."""
    labels = with_gaps(batch.cells[target], classes)
    missing = labels.is_null().to_numpy()
    if missing.all():
        raise InvalidInput(f"the column {shown(target)} has no labels; choose one with --target")
    if missing.any():
        where = places(unit, batch.lines[missing].tolist())
        if not drop:
            raise InvalidInput(
                f"the column {shown(target)} has no label on {where}; fill in each label, or "
                "skip such rows with --drop-unlabelled"
            )
        notice(f"Skipped {where}, without a label.")
    return replace(batch, cells=batch.cells.with_columns(labels)).filter(~missing)
