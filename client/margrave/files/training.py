"""Reads a file to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files import libsvm
from margrave.files.columns import Columns
from margrave.files.labelled import LabelledRows, join, labelled_only
from margrave.files.labels import read_labels, refuse_measurement
from margrave.files.notes import FileNotes
from margrave.files.numbers import NumberReader
from margrave.files.opening import open_source
from margrave.files.reading import Reading, Roles
from margrave.files.source import Batch, Source, Sparse
from margrave.spelling import fold
from margrave.wording import shown


@dataclass(frozen=True, eq=False)
class TrainingFile:
    """The lists of columns are as the SDK takes them; `index_columns` are not sent."""

    rows: LabelledRows
    notes: FileNotes
    weights: pl.Series | None = None
    ignore: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    index_columns: tuple[str, ...] = ()


def read_training(path: Path, reading: Reading, roles: Roles) -> TrainingFile:
    typed = [*roles.ignore, *roles.categorical, *roles.numeric]
    named = filter(None, [roles.target, roles.weight, *typed])
    with open_source(path, replace(reading, known_names=frozenset(map(fold, named)))) as source:
        batch = join(source, reading)
    # A separator at the end of each line makes an empty column.
    while not source.has_header and batch.cells.width > 1 and not batch.cells.to_series(-1).count():
        batch = replace(batch, cells=batch.cells[:, :-1])

    target = _target(batch, source, roles, reading)
    columns = Columns(batch.cells.columns, has_header=source.has_header)
    categorical = columns.find_all(roles.categorical, "--categorical")
    if target not in categorical:
        refuse_measurement(batch.cells[target])
    batch = labelled_only(batch, target, source.unit, reading.notice, drop=roles.drop_unlabelled)
    labels = read_labels(batch.cells[target], roles.label_case, reading.notice)
    rows = LabelledRows(batch.sparse, labels.values, batch.lines, source.unit)
    notes = FileNotes(has_header=source.has_header, gaps=reading.gaps, spellings=labels.spellings)
    if batch.sparse is not None:
        return _sparse_file(batch, rows, notes, reading, roles)

    weight = None if roles.weight is None else columns.find(roles.weight, "--weight")
    ignore = {*columns.find_all(roles.ignore, "--ignore"), weight}
    if target in ignore:
        raise InvalidInput(f"the column {shown(target)} is the target, so it has no other use")
    numeric = columns.find_all(roles.numeric, "--numeric")
    wanted = {target, *categorical, *numeric}
    index = tuple(name for name in source.index_columns if name not in wanted)
    table = [name for name in columns.names if name not in index]
    names = [name for name in table if name != target]
    if not names:
        raise InvalidInput(
            f"the file has only the column {shown(target)}; if that is several columns, give "
            "the character between them with --delimiter"
        )
    unread = (ignore - {weight}).union(categorical)
    numbers = NumberReader(source, reading, keep_codes=True)
    cells = numbers.read(batch, [name for name in names if name not in unread])
    # An ignored column keeps its place, but its cells do not leave this machine.
    blank = pl.repeat(None, cells.height, dtype=pl.Boolean, eager=True)
    features = pl.DataFrame({name: blank if name in ignore else cells[name] for name in names})
    return TrainingFile(
        replace(rows, features=features),
        replace(notes, target=target, target_position=table.index(target)),
        weights=None if weight is None else _weights(cells[weight], rows),
        ignore=[name for name in names if name in ignore],
        categorical=[name for name in categorical if name != target and name not in ignore],
        numeric=[name for name in numeric if name != target],
        index_columns=index,
    )


def _target(batch: Batch, source: Source, roles: Roles, reading: Reading) -> str:
    names = batch.cells.columns
    if batch.sparse is not None:
        return libsvm.LABEL
    if roles.target is not None:
        return Columns(names, has_header=source.has_header).find(roles.target, "--target")
    last = ([name for name in names if name not in source.index_columns] or names)[-1]
    headless = "" if source.has_header else "The file has no header. "
    reading.notice(f"{headless}The target is the last column, {shown(last)}; --target chooses.")
    return last


def _weights(column: pl.Series, rows: LabelledRows) -> pl.Series:
    weights = column.cast(pl.Float64, strict=False)
    if weights.has_nulls():
        line = rows.lines[weights.is_null().arg_true()[0]]
        raise InvalidInput(f"--weight: {rows.unit} {line} has no number in {shown(column.name)}")
    return weights


def _sparse_file(
    batch: Batch, rows: LabelledRows, notes: FileNotes, reading: Reading, roles: Roles
) -> TrainingFile:
    if roles.target not in (None, libsvm.LABEL) or roles.weight:
        raise InvalidInput("a LIBSVM file has its label first, and takes no --target or --weight")
    matrix: Sparse = batch.sparse
    base = int(np.all(matrix.indices > 0)) if reading.index_base is None else reading.index_base
    width = matrix.shape[1] - base

    def positions(given: Sequence[str], option: str) -> list[str]:
        indices = [part.strip() for item in given for part in item.split(",")]
        for index in indices:
            if not (index.isdecimal() and 0 <= int(index) - base < width):
                last = base + width - 1
                raise InvalidInput(
                    f"{option}: {shown(index)} is not an index from {base} to {last}"
                )
        return [str(int(index) - base) for index in indices]

    return TrainingFile(
        replace(rows, features=libsvm.columns_from(batch, base, width)),
        replace(notes, index_base=base),
        ignore=positions(roles.ignore, "--ignore"),
        numeric=positions(roles.numeric, "--numeric"),
    )
