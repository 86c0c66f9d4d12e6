"""The options and the first steps of the commands that run stored models on a file."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from margrave.calls.progress import Listener
from margrave.cli.connection import Connection
from margrave.cli.options import AsJson, Output, reading_of
from margrave.cli.work import working
from margrave.errors import InvalidInput
from margrave.files.reading import ColumnName, ColumnNames, FileOptions

if TYPE_CHECKING:
    from margrave.cli.answers import Answers
    from margrave.client import Client
    from margrave.files.later import LaterFile
    from margrave.model import Model


@Parameter(name="*")
@dataclass(frozen=True)
class LaterOptions:
    """
    Attributes:
        target: The column of labels, if it has been renamed.
    """

    target: Annotated[ColumnName, Parameter(alias="-t")] = None
    as_json: AsJson = False
    file_options: FileOptions = field(default_factory=FileOptions)
    connection: Connection = field(default_factory=Connection)

    @contextmanager
    def opening(
        self, names: Sequence[str], file: Path, *, bar: bool = True
    ) -> Iterator[tuple["Client", list["Model"], "LaterFile", Listener]]:
        """Gives the client, the models pinned to their versions, the file and a progress bar."""
        reading = reading_of(self.file_options)
        with working(self.connection, bar=bar) as (connect, on_progress):
            from margrave.files.later import open_later

            client = connect()
            models = [client.model(name).pin() for name in names]
            with open_later(file, reading, [each.info for each in models], self.target) as later:
                yield client, models, later, on_progress


@dataclass(frozen=True)
class ScoreOptions(LaterOptions):
    """
    Attributes:
        drop_unlabelled: Skip the rows that have no label.
    """

    drop_unlabelled: bool = False


@dataclass(frozen=True)
class AnswerOptions(LaterOptions):
    """
    Attributes:
        output: Write to a .csv, .tsv or .parquet file; - is CSV on standard output.
        keep: Input columns to copy.
    """

    output: Output = None
    keep: ColumnNames = ()

    @contextmanager
    def answering(self, name: str, file: Path) -> Iterator["Answers"]:
        path = None if self.output == Path("-") else self.output
        if path and path.is_file() and file.is_file() and path.samefile(file):
            raise InvalidInput("--output is the input file, which would be lost; name another")
        # A bar and rows cannot share a terminal.
        bar = bool(path) or not sys.stdout.isatty()
        with self.opening([name], file, bar=bar) as (_, (model,), later, on_progress):
            from margrave.cli.answers import Answers

            yield Answers(model, later, self.keep, path, self.as_json, on_progress)
