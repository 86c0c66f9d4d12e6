"""Reads a file for a model that exists, whose columns show where the header and the labels are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from margrave.errors import WrongColumns
from margrave.files import libsvm
from margrave.files.cells import decimal_setting, packed
from margrave.files.columns import Columns
from margrave.files.labelled import LabelledRows, join, labels_in, number_in
from margrave.files.opening import open_source
from margrave.files.origin import Origin
from margrave.files.reading import Reading
from margrave.files.source import CellBatch, Source, Sparse
from margrave.inputs.options import RawTable
from margrave.results.model import Feature, ModelInfo
from margrave.spelling import GAP_TEXTS, fold, name_key
from margrave.wording import shown


class LaterFile:
    """An open file, and which of its columns the models may need."""

    def __init__(
        self, source: Source, infos: Sequence[ModelInfo], reading: Reading, target: str | None
    ) -> None:
        self.first = next(source.batches)
        self.source = replace(source, batches=chain([self.first], source.batches))
        self.info, self.reading = infos[0], reading
        self.origin = Origin.from_notes(self.info.notes)
        self.columns = Columns(self.first.cells.columns, has_header=source.has_header)
        self.target = None if target is None else self.columns.find(target, "--target")
        # The columns to send, each with the name that it is sent under.
        self._sent: dict[str, str] = {}
        # Those that a model reads, with the types that the models give them.
        self._kinds: dict[str, set[str]] = {}
        self._seen_wider = False
        self._index_base = (
            self.origin.index_base if reading.index_base is None else reading.index_base
        )
        if self.first.sparse is not None:
            self.target = libsvm.LABEL
        elif _has_names(self.info) and source.has_header:
            self._select_by_name(infos)
        else:
            self._match_by_position(infos)

    def features(self, batch: CellBatch) -> RawTable:
        table = self._table(batch) if batch.sparse is None else self._sparse_features(batch)
        # True numbers are sent as text if a word is among them, and must not take the model's mark.
        own_mark = "point" if self.source.points_are_decimal else None
        decimal = decimal_setting(self.source, self.reading) or own_mark
        return RawTable(table, missing_values=self.reading.gap, decimal=decimal)

    def cell(self, batch: CellBatch, row: int, feature: str) -> tuple[str, object]:
        """The file's name for one of the model's columns, and a row's cell in it."""
        if batch.sparse is not None:
            index = int(feature) + self._index_base
            return str(index), batch.sparse[row, index] if index < batch.sparse.shape[1] else 0
        name = next((name for name, sent in self._sent.items() if sent == feature), None)
        name = name or self.columns.find(feature, "explain")
        return name, batch.cells[row, name]

    def labelled(self) -> LabelledRows:
        """The whole file, with its labels."""
        batch = join(self.source, self.reading)
        labels = labels_in(batch.cells[self.target or self._find_target()])
        return LabelledRows(self.features(batch), labels, batch.lines, self.source.unit)

    def _find_target(self) -> str:
        remembered = self.origin.target if _has_names(self.info) else None
        if remembered and (target := self.columns.get(remembered)):
            return target
        spare = [name for name in self.columns.names if name not in self._kinds]
        likely = [name for name in spare if self._holds_classes(name)]
        if remembered or len(likely) != 1:
            wanted = f"the column {shown(remembered)}" if remembered else "a column"
            raise WrongColumns(
                f"a score needs {wanted} of true labels, and the file has no such column; name "
                "it with --target"
            )
        self.reading.notice(f"The true labels are in {shown(likely[0])}; --target chooses.")
        return likely[0]

    def _labels_in(self, name: str) -> set[float | str]:
        """The column's distinct cells, without those that spell a missing value."""
        cells = self.first.cells[name].unique().drop_nulls().cast(pl.String)
        return set(map(_label_key, set(map(fold, cells)) - (GAP_TEXTS - self.reading.known_values)))

    def _holds_classes(self, name: str) -> bool:
        """Whether most of the column's distinct cells are classes, by spelling or by value."""
        labels = self._labels_in(name)
        classes = {_label_key(fold(str(label))) for label in self.info.classes}
        return 2 * len(labels & classes) > len(labels)

    def _select_by_name(self, infos: Sequence[ModelInfo]) -> None:
        """The server matches the names. Columns that it cannot need are not sent."""
        wanted = defaultdict(set)
        for feature in (each for info in filter(_has_names, infos) for each in info.features):
            if feature.kind != "ignored":
                wanted[name_key(feature.name)].add(feature.kind)
        keys = {name: name_key(name) for name in self.columns.names}
        self._kinds = {name: wanted[key] for name, key in keys.items() if key in wanted}
        # If a column is lacking, the other names let the server's error suggest one.
        self._sent = {
            name: name for name in (keys if wanted.keys() - keys.values() else self._kinds)
        }

    def _match_by_position(self, infos: Sequence[ModelInfo]) -> None:
        width, cells = self.info.columns, self.first.cells
        names = [name for name in cells.columns if name not in self.source.index_columns]
        # A separator at the end of each line makes an empty column.
        while len(names) > width + 1 and not cells[names[-1]].count():
            names.pop()
        if self.target is None and len(names) == width + 1:
            self.target = self._target_among(names)
        names = [name for name in names if name != self.target]
        if len(names) != width:
            raise WrongColumns(
                f"the file has {len(names)} columns, which are matched by position, and the model "
                f"takes {width}; remove the others, or name the column of labels with --target"
            )
        if _has_names(self.info):
            self.reading.notice("The file has no header, so its columns are matched by position.")
        for name, *features in zip(names, *map(_in_order, infos), strict=False):
            self._sent[name] = features[0].name
            if kinds := {each.kind for each in features} - {"ignored"}:
                self._kinds[name] = kinds

    def _target_among(self, names: list[str]) -> str | None:
        """A column of classes, or an empty one, in the training target's place or at an end."""
        position = self.origin.target_position
        places = [-1, 0] if position is None else [min(position, len(names) - 1), -1]
        for name in (names[place] for place in places):
            if not self._labels_in(name) or self._holds_classes(name):
                return name
        return None

    def _table(self, batch: CellBatch) -> pl.DataFrame:
        """A column that no model reads keeps its place, but its cells do not leave this machine."""
        numeric = [name for name, kinds in self._kinds.items() if kinds == {"number"}]
        cells = packed(batch.cells, numeric, self.source, self.reading, for_training=False)
        blank = pl.Series(dtype=pl.Boolean).clear(len(batch))
        return pl.DataFrame(
            {
                sent: cells[name] if name in self._kinds else blank
                for name, sent in self._sent.items()
            }
        )

    def _sparse_features(self, batch: CellBatch) -> Sparse:
        base = self._index_base
        end = base + self.info.columns
        matrix: Sparse = batch.sparse
        if matrix.shape[1] > end and not self._seen_wider:
            self._seen_wider = True
            self.reading.notice(f"Skipped the indices above {end - 1}, which the model lacks.")
        return libsvm.columns_from(batch, base, self.info.columns)


def _label_key(text: str) -> float | str:
    number = number_in({"true": "1", "false": "0"}.get(text, text))
    return text if number is None else number


def _in_order(info: ModelInfo) -> Sequence[Feature]:
    """A model without names describes only the columns that are not plain numbers."""
    if info.named_columns:
        return info.features
    described = {feature.name: feature for feature in info.features}
    return [described.get(str(at), Feature(str(at), "number")) for at in range(info.columns)]


def _has_names(info: ModelInfo) -> bool:
    return info.named_columns and Origin.from_notes(info.notes).has_header


@contextmanager
def open_later(
    path: Path, reading: Reading, infos: Sequence[ModelInfo], target: str | None = None
) -> Iterator[LaterFile]:
    names = [feature.name for info in filter(_has_names, infos) for feature in info.features]
    values = [text for info in infos for feature in info.features for text in feature.categories]
    reading = replace(
        reading,
        known_names=frozenset(map(name_key, [*names, *filter(None, [target])])),
        known_values=frozenset(fold(str(value)) for value in (*values, *infos[0].classes)),
    )
    with open_source(path, reading) as source:
        yield LaterFile(source, infos, reading, target)
