"""Reads a file to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files import libsvm
from margrave.files.cells import decimal_setting, packed
from margrave.files.columns import Columns
from margrave.files.labelled import LabelledRows, join, labels_in, number_in
from margrave.files.opening import open_source
from margrave.files.origin import Origin
from margrave.files.reading import Reading, Roles
from margrave.files.source import CellBatch, Source, Sparse
from margrave.spelling import name_key
from margrave.wording import shown

# The server limits the size of notes.
_MOST_SPELLINGS = 1000


@dataclass(frozen=True, eq=False)
class TrainingFile:
    """`options` are keywords for the SDK's fit and sweep. `index_columns` are not sent."""

    rows: LabelledRows
    origin: Origin
    options: dict[str, Any]
    index_columns: tuple[str, ...] = ()


def read_training(path: Path, reading: Reading, roles: Roles) -> TrainingFile:
    listed = [*roles.ignore, *roles.categorical, *roles.numeric, *roles.text]
    named = filter(None, [roles.target, roles.weight, roles.groups, roles.order_by, *listed])
    with open_source(path, replace(reading, known_names=frozenset(map(name_key, named)))) as source:
        batch = join(source, reading)
    file = (_table if batch.sparse is None else _sparse_table)(batch, source, reading, roles)
    file.options.update(
        missing_values=reading.gap,
        decimal=decimal_setting(source, reading),
        date_order=roles.date_order,
        label_case=roles.label_case,
        drop_unlabelled=roles.drop_unlabelled,
        untyped_labels=True,
    )
    return file


def _table(batch: CellBatch, source: Source, reading: Reading, roles: Roles) -> TrainingFile:
    cells = batch.cells
    # A separator at the end of each line makes an empty column.
    while not source.has_header and cells.width > 1 and not cells.to_series(-1).count():
        cells = cells[:, :-1]
    columns = Columns(cells.columns, has_header=source.has_header)

    def find(name: str | None, option: str) -> str | None:
        return None if name is None else columns.find(name, option)

    target = find(roles.target, "--target") or _last_column(columns, source, reading)
    weight = find(roles.weight, "--weight")
    groups, order_by = find(roles.groups, "--groups"), find(roles.order_by, "--order-by")
    ignore = {*columns.find_all(roles.ignore, "--ignore"), weight} - {groups, order_by}
    if target in (*ignore, groups, order_by):
        raise InvalidInput(f"the column {shown(target)} is the target, so it has no other use")
    types = {
        option: columns.find_all(getattr(roles, option), f"--{option}")
        for option in ("categorical", "numeric", "text")
    }
    wanted = {target, groups, order_by}.union(*types.values())
    index = tuple(name for name in source.index_columns if name not in wanted)
    table = [name for name in columns.names if name not in index]
    names = [name for name in table if name != target]
    if not names:
        raise InvalidInput(
            f"the file has only the column {shown(target)}; if that is several columns, give "
            "the character between them with --delimiter"
        )

    as_text = {*ignore, *types["categorical"], *types["text"], groups} - {weight}
    numeric = [name for name in names if name not in as_text]
    sent = packed(cells, numeric, source, reading, for_training=True)
    # An ignored column keeps its place, but its cells do not leave this machine.
    blank = pl.Series(dtype=pl.Boolean).clear(cells.height)
    features = pl.DataFrame({name: blank if name in ignore else sent[name] for name in names})
    rows = LabelledRows(features, labels_in(cells[target]), batch.lines, source.unit)
    options: dict[str, Any] = {
        option: [name for name in given if name != target and name not in ignore]
        for option, given in types.items()
    }
    options |= {
        "ignore": [name for name in names if name in ignore],
        "categorical_labels": target in types["categorical"],
        "groups": groups,
        "order_by": order_by,
        "sample_weight": None if weight is None else sent[weight],
    }
    spellings = _spellings(rows.labels)
    origin = Origin(target, table.index(target), source.has_header, spellings=spellings)
    return TrainingFile(rows, origin, options, index)


def _last_column(columns: Columns, source: Source, reading: Reading) -> str:
    *_, last = [name for name in columns.names if name not in source.index_columns] or columns.names
    headless = "" if source.has_header else "The file has no header. "
    reading.notice(f"{headless}The target is the last column, {shown(last)}; --target chooses.")
    return last


def _spellings(labels: pl.Series) -> dict[str, str]:
    """The commonest spelling of each whole number, where that is not the plain one."""
    if labels.dtype != pl.String:
        return {}
    counts = labels.alias("text").drop_nulls().value_counts()
    commonest: dict[str, str] = {}
    for text in counts.sort("count", "text", descending=[True, False])["text"][:_MOST_SPELLINGS]:
        if (number := number_in(text)) is not None and number.is_integer():
            commonest.setdefault(str(int(number)), text.strip())
    return {number: text for number, text in commonest.items() if number != text}


def _sparse_table(batch: CellBatch, source: Source, reading: Reading, roles: Roles) -> TrainingFile:
    if roles.target not in (None, libsvm.LABEL) or roles.weight or roles.text:
        raise InvalidInput(
            "a LIBSVM file has its label first, and takes no --target, --weight or --text"
        )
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

    categorical = [name for name in roles.categorical if name != libsvm.LABEL]
    options = {
        "ignore": positions(roles.ignore, "--ignore"),
        "numeric": positions(roles.numeric, "--numeric"),
        "categorical": positions(categorical, "--categorical"),
        "categorical_labels": libsvm.LABEL in roles.categorical,
        "groups": roles.groups and positions([roles.groups], "--groups")[0],
        "order_by": roles.order_by and positions([roles.order_by], "--order-by")[0],
    }
    features = libsvm.columns_from(batch, base, width)
    rows = LabelledRows(features, batch.cells[libsvm.LABEL], batch.lines, source.unit)
    origin = Origin(has_header=False, index_base=base, spellings=_spellings(rows.labels))
    return TrainingFile(rows, origin, options)
