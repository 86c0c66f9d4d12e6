"""A whole file of labelled rows, for a fit, a sweep or a score."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files import libsvm
from margrave.files.labels import with_gaps
from margrave.files.reading import Notice
from margrave.files.source import Batch, Lines, Sparse
from margrave.files.wording import places, shown
from margrave.specs import Label

_TOTAL = re.compile(r"\s*((grand )?totals?|sum)\s*:?\s*", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """What the SDK takes, and the place in the file of each row."""

    features: pl.DataFrame | Sparse
    labels: pl.Series
    lines: Lines
    unit: str

    def line_of(self, row: int) -> int:
        return int(self.lines[row])


def join(batches: Iterable[Batch], unit: str, notice: Notice) -> Batch:
    """All the rows, but for empty ones and a closing row of totals."""
    parts = [batch for batch in batches if batch.cells.width]
    if not any(batch.filled().any() for batch in parts):
        raise InvalidInput("the file has no rows of data")
    whole = Batch(
        pl.concat([batch.cells for batch in parts], how="diagonal", rechunk=True),
        np.concatenate([batch.lines for batch in parts]),
        None if parts[0].sparse is None else libsvm.stack([batch.sparse for batch in parts]),
    )
    whole = whole.filter(whole.filled())
    first = next((column for column in whole.cells if column[-1] is not None), None)
    if first is not None and _TOTAL.fullmatch(str(first[-1])) and (first == first[-1]).sum() == 1:
        notice(f"Skipped {unit} {whole.lines[-1]}, a row of totals.")
        return whole.filter(whole.lines != whole.lines[-1])
    return whole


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
