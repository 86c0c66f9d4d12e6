"""The arguments and options that several commands take."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from margrave.cli.groups import as_arguments
from margrave.cli.terminal import notice
from margrave.errors import InvalidInput
from margrave.files.reading import DecimalMark, Format, LabelCase, Reading, Roles

File: TypeAlias = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        readable=False,
        help="CSV, TSV, Excel, Parquet, JSON Lines or LIBSVM text, compressed or not; - is stdin.",
    ),
]
Reference: TypeAlias = Annotated[
    str, typer.Argument(metavar="NAME", help="A model: NAME, NAME@VERSION or NAME@ALIAS.")
]
AsJson: TypeAlias = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_of_file = partial(typer.Option, rich_help_panel="File", show_default=False)
_of_columns = partial(typer.Option, rich_help_panel="Columns", show_default=False)

LaterTarget: TypeAlias = Annotated[
    str | None,
    _of_columns(
        "--target", "-t", metavar="COLUMN", help="The column of labels, if it has been renamed."
    ),
]
DropUnlabelled: TypeAlias = Annotated[
    bool, _of_columns("--drop-unlabelled", help="Skip the rows that have no label.")
]


@dataclass(frozen=True)
class FileOptions:
    format: Annotated[
        Format | None,
        _of_file(metavar="NAME", help="csv, jsonl or libsvm, if the content misleads."),
    ] = None
    encoding: Annotated[
        str | None, _of_file(metavar="NAME", help="Such as cp1252 or utf-16; by default UTF-8.")
    ] = None
    delimiter: Annotated[
        str | None, _of_file(metavar="CHARACTER", help="What separates cells, or 'tab'.")
    ] = None
    decimal: Annotated[DecimalMark | None, _of_file(help="The decimal mark.")] = None
    header: Annotated[
        bool | None, _of_file("--header/--no-header", help="Whether a row names the columns.")
    ] = None
    skip_rows: Annotated[int, _of_file(min=0, metavar="N", help="Lines to skip at the top.")] = 0
    sheet: Annotated[str | None, _of_file(metavar="NAME", help="The workbook's sheet.")] = None
    gap: Annotated[
        list[str] | None,
        _of_file(metavar="TEXT", help="Another spelling of a gap, such as -999. Repeatable."),
    ] = None
    index_base: Annotated[
        int | None, _of_file(min=0, max=1, metavar="0|1", help="A LIBSVM file's first index.")
    ] = None

    def reading(self) -> Reading:
        values = asdict(self)
        values["gaps"] = tuple(text.strip() for text in values.pop("gap") or ())
        if self.delimiter in ("tab", "\\t"):
            values["delimiter"] = "\t"
        mark = values["delimiter"]
        if mark is not None and (len(mark.encode(errors="replace")) != 1 or mark in '"\r\n'):
            raise InvalidInput("--delimiter is one ASCII character other than a quote, or 'tab'")
        return Reading(notice, **values)

    def arguments(self) -> list[str]:
        """The options that read the same file again. The model remembers the other two."""
        return as_arguments(self, "gap", "index_base")


@dataclass(frozen=True)
class ColumnOptions:
    target: Annotated[
        str | None,
        typer.Option(
            "--target", "-t", metavar="COLUMN", help="The column to predict; by default the last."
        ),
    ] = None
    ignore: Annotated[
        list[str] | None, _of_columns(metavar="COLUMN,...", help="Columns to leave out.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        _of_columns(metavar="COLUMN,...", help="Columns to read as categories, such as postcodes."),
    ] = None
    numeric: Annotated[
        list[str] | None,
        _of_columns(metavar="COLUMN,...", help="Columns to keep as numbers, such as 0, 1, 2, ..."),
    ] = None
    weight: Annotated[
        str | None, _of_columns(metavar="COLUMN", help="The column of the rows' weights.")
    ] = None
    drop_unlabelled: DropUnlabelled = False
    label_case: Annotated[
        LabelCase | None, _of_columns(help="Whether letter case tells labels apart.")
    ] = None

    def roles(self) -> Roles:
        return Roles(
            self.target,
            self.weight,
            self.ignore or (),
            self.categorical or (),
            self.numeric or (),
            self.drop_unlabelled,
            self.label_case,
        )


def numbers(text: str, option: str) -> list[float]:
    """An option's value, which is numbers with commas between them."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InvalidInput(f"{option} takes numbers, such as 0.5 or 1,10, not {text!r}") from None
