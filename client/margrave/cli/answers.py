"""A file's rows, streamed through a model and paired with their predictions or explanations."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
import polars.selectors as cs

from margrave.calls.notices import cell_notices
from margrave.calls.progress import Listener
from margrave.calls.requests import COUNTS
from margrave.cli.messages import reporting, worded
from margrave.cli.terminal import CONTROLS, notice, printable, short, show_json
from margrave.files import writers
from margrave.files.labelled import ends_in_totals
from margrave.files.later import LaterFile
from margrave.files.source import CellBatch
from margrave.inputs.options import RawTable
from margrave.model import Model
from margrave.prediction import Prediction
from margrave.results.explanation import Explanation
from margrave.results.progress import Progress
from margrave.wording import counted

Result = TypeVar("Result", Prediction, Explanation)
Answered = Iterable[tuple[CellBatch, dict[str, pl.Series]]]

# An explanation costs many predictions, so short batches show results early and bound the memory.
_EXPLAINED_ROWS = 500


class Answers:
    """Holds only the batches that are on their way to the server and back."""

    def __init__(
        self,
        model: Model,
        file: LaterFile,
        keep: Iterable[str],
        path: Path | None,
        as_json: bool,
        on_progress: Listener,
    ) -> None:
        self._path, self._as_json = path, as_json
        self._model, self._file, self._on_progress = model, file, on_progress
        self._kept = file.columns.find_all(keep, "--keep")
        self._counts = dict.fromkeys(("rows", *COUNTS), 0)
        self._spelt = [file.origin.spelling(label) for label in file.info.classes]

    def predictions(self, *, probabilities: bool, decisions: bool) -> Answered:
        def ask(tables: Iterator[Any]) -> Iterator[Prediction]:
            return self._model.classify_batches(
                tables, probabilities=probabilities, decisions=decisions
            )

        for batch, result in self._stream(self._file.source.batches, ask):
            columns = {"prediction": pl.Series(result.positions)}
            for name, values in (
                ("probability", result.probabilities),
                ("decision", result.decisions),
            ):
                if values is not None:
                    names = (
                        [name] if values.ndim == 1 else [f"{name}_{each}" for each in self._spelt]
                    )
                    columns.update(zip(names, map(pl.Series, np.atleast_2d(values.T)), strict=True))
            yield batch, columns

    def contributions(self) -> Answered:
        for batch, result in self._explanations():
            positions = map(self._file.info.classes.index, result.labels.tolist())
            columns = {
                "prediction": pl.Series(list(positions), dtype=pl.Int32),
                "baseline": pl.Series(result.baseline),
            }
            for name, values in zip(result.columns, result.contributions.T, strict=True):
                columns[f"contribution_{self._file.origin.column(name)}"] = pl.Series(values)
            yield batch, columns

    def reasons(self, top: int) -> Iterator[str]:
        """A line for each row with its largest contributions, which are positive in its favour."""
        file, classes = self._file, self._file.info.classes
        for batch, result in self._explanations():
            for row, label in enumerate(result.labels.tolist()):
                # With two classes, contributions are towards the second.
                sign = -1 if len(classes) == 2 and label == classes[0] else 1
                shares, reasons = sign * result.contributions[row], []
                for at in np.argsort(-abs(shares), kind="stable")[:top]:
                    if not np.isclose(shares[at], 0):
                        name, cell = file.cell(batch, row, result.columns[at])
                        value = "is missing" if cell is None else f"= {short(cell, 24)}"
                        reasons.append(f"{short(name)} {value} ({shares[at]:+.2g})")
                kept = (short(batch.cells[row, name]) for name in self._kept)
                place = ", ".join([f"{file.source.unit} {batch.lines[row]}", *kept])
                yield f"{place}: {short(file.origin.spelling(label))}  {', '.join(reasons)}"

    def write(self, answered: Answered, noun: str) -> None:
        """To a file, or to standard output as CSV or JSON. A prediction is a class's position."""
        path, as_json = self._path, self._as_json
        typed = writers.is_parquet(path) if path else as_json
        # Codes are quicker to gather and to write than text.
        codes = pl.Enum(sorted(set(self._spelt)))
        labels = (
            pl.Series(self._file.info.classes) if typed else pl.Series(self._spelt, dtype=codes)
        )

        def as_frame(batch: CellBatch, columns: dict[str, pl.Series]) -> pl.DataFrame:
            columns["prediction"] = labels.gather(columns["prediction"])
            for kept in self._kept:
                name = kept
                while name in columns:
                    name = f"input_{name}"
                columns[name] = batch.cells[kept]
            frame = pl.DataFrame(columns)
            return _for_terminal(frame) if not path and sys.stdout.isatty() else frame

        frames = starmap(as_frame, answered)
        about = {"name": self._file.info.name, "version": self._file.info.version}
        if not path and as_json:
            writers.write_json(sys.stdout.buffer, about, f"{noun}s", frames)
        elif not path:
            writers.write_csv(sys.stdout.buffer, frames)
        else:
            writers.write_file(path, frames)
            if as_json:
                show_json(about | self._counts | {"output": str(path)})
            else:
                notice(f"Wrote {counted(self._counts['rows'], noun)} to {str(path)!r}.")

    def _explanations(self) -> Iterator[tuple[CellBatch, Explanation]]:
        pieces = (
            batch.filter(np.arange(len(batch)) // _EXPLAINED_ROWS == piece)
            for batch in self._file.source.batches
            for piece in range(max(len(batch) - 1, 0) // _EXPLAINED_ROWS + 1)
        )
        return self._stream(pieces, lambda tables: map(self._model.explain, tables), per_call=True)

    def _stream(
        self,
        batches: Iterable[CellBatch],
        ask: Callable[[Iterator[Any]], Iterator[Result]],
        per_call: bool = False,
    ) -> Iterator[tuple[CellBatch, Result]]:
        """`per_call` says that an error counts rows from its own batch, and not from the first."""
        waiting: deque[CellBatch] = deque()
        counts, unit, last = self._counts, self._file.source.unit, None

        def tables() -> Iterator[RawTable]:
            for batch in batches:
                waiting.append(batch)
                yield self._file.features(batch)

        def line_of(row: int) -> int:
            lines = np.concatenate([batch.lines for batch in waiting])
            return int(lines[row if per_call else row - counts["rows"]])

        # Each count is also the code of its warning, which is given once, at the end.
        with reporting(unit, line_of, quiet=COUNTS):
            for result in ask(tables()):
                batch = waiting.popleft()
                last = batch if len(batch) else last
                counts["rows"] += len(batch)
                for name in COUNTS:
                    counts[name] += getattr(result, name)
                self._on_progress(Progress(f"answered {counted(counts['rows'], 'row')}"))
                yield batch, result
        if last and ends_in_totals(last, self._file.reading):
            notice(f"The last prediction is for {unit} {last.lines[-1]}, a row of totals.")
        for message in cell_notices(*(counts[name] for name in COUNTS)):
            notice(worded(message))


def _for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with nothing in it that a terminal would obey."""
    text = (cs.string(include_categorical=True) | cs.enum()).cast(pl.String)
    cleaned = frame.with_columns(text.str.replace_all(f"[{CONTROLS}]", "\ufffd"))
    return cleaned.rename(printable)
