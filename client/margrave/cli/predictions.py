"""A file's rows, streamed through a model and paired with their answers."""

from collections import deque
from collections.abc import Callable, Iterator

import polars as pl
import polars.selectors as cs

from margrave.calls.notices import describe_repairs
from margrave.cli.messages import explain, located
from margrave.cli.terminal import CONTROLS, notice, printable
from margrave.files.later import LaterFile
from margrave.files.source import Lines, Sparse
from margrave.files.wording import counted
from margrave.model import Model
from margrave.results.progress import Progress


class Predictions:
    """Holds only the batches that are on their way to the server and back."""

    def __init__(
        self,
        model: Model,
        file: LaterFile,
        kept: list[str],
        probabilities: bool,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self.counts = {"rows": 0, "filled_gaps": 0, "unseen_categories": 0}
        self._model, self._file, self._kept = model, file, kept
        self._probabilities, self._on_progress = probabilities, on_progress
        self._waiting: deque[tuple[Lines, list[pl.Series]]] = deque()

    def frames(self, *, typed_labels: bool) -> Iterator[pl.DataFrame]:
        """The prediction, then any probabilities, then the kept columns."""
        classes = self._file.info.classes
        spelt = [self._file.notes.spelling(label) for label in classes]
        labels = pl.Series("prediction", classes if typed_labels else spelt)
        results = self._model.classify_batches(self._inputs(), probabilities=self._probabilities)
        with located(self._file.source.unit, self._line_of):
            for result in results:
                columns = [labels.gather(result.positions)]
                if result.probabilities is not None:
                    columns += [
                        pl.Series(f"probability_{label}", shares)
                        for label, shares in zip(spelt, result.probabilities.T, strict=True)
                    ]
                taken = {column.name for column in columns}
                columns += [
                    column.rename(f"input_{column.name}") if column.name in taken else column
                    for column in self._waiting.popleft()[1]
                ]
                self.counts["rows"] += len(result.positions)
                self.counts["filled_gaps"] += result.filled_gaps
                self.counts["unseen_categories"] += result.unseen_categories
                self._on_progress(Progress(f"predicted {counted(self.counts['rows'], 'row')}"))
                yield pl.DataFrame(columns)

    def tell_of_repairs(self) -> None:
        for message in describe_repairs(
            self.counts["filled_gaps"], self.counts["unseen_categories"]
        ):
            notice(explain(message))

    def _inputs(self) -> Iterator[pl.DataFrame | Sparse]:
        for batch in self._file.batches:
            features = self._file.features(batch)
            self._waiting.append((batch.lines, [batch.cells[name] for name in self._kept]))
            yield features

    def _line_of(self, row: int) -> int:
        row -= self.counts["rows"]
        for lines, _ in self._waiting:
            if row < len(lines):
                return int(lines[row])
            row -= len(lines)
        raise IndexError(row)


def for_terminal(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame with nothing in it that a terminal would obey."""
    text = (cs.string(include_categorical=True) | cs.enum()).cast(pl.String)
    cleaned = frame.with_columns(text.str.replace_all(f"[{CONTROLS}]", "\ufffd"))
    return cleaned.rename(printable)
