"""The arguments and options that several commands take."""

from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from cyclopts import Parameter

from margrave.cli.terminal import notice
from margrave.errors import InvalidInput
from margrave.files.reading import FileOptions, Reading

File: TypeAlias = Annotated[
    Path,
    Parameter(
        help="CSV, TSV, Excel, Parquet, JSON, ARFF or LIBSVM, compressed or not; - is stdin."
    ),
]
Reference: TypeAlias = Annotated[str, Parameter(help="A model: NAME, NAME@VERSION or NAME@ALIAS.")]
AsJson: TypeAlias = Annotated[bool, Parameter("--json", help="Print the result as JSON.")]
Output: TypeAlias = Annotated[Path | None, Parameter(alias="-o")]


def reading_of(options: FileOptions) -> Reading:
    mark = "\t" if options.delimiter in ("tab", "\\t") else options.delimiter
    if mark is not None and (len(mark) != 1 or mark in "\"'\r\n"):
        raise InvalidInput("--delimiter is one character other than a quote, or 'tab'")
    return Reading(notice, **asdict(replace(options, delimiter=mark)))


def as_arguments(group: Any, *left_out: str) -> list[str]:
    """The command-line words that give a group of options its values."""
    words = []
    for field in fields(group):
        value, option = getattr(group, field.name), field.name.replace("_", "-")
        if value == field.default or field.name in left_out:
            continue
        if isinstance(value, bool):
            words.append(f"--{option}" if value else f"--no-{option}")
        else:
            words += [f"--{option}", str(value)]
    return words


def numbers(text: str, option: str, keywords: tuple[str, ...] = ()) -> list[float]:
    """An option's value, which is numbers with commas between them."""
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        forms = f"numbers or one of {', '.join(keywords)}" if keywords else "numbers"
        raise InvalidInput(f"{option} takes {forms}, not {text!r}") from None


def split_reference(reference: str, selector: int | str | None) -> tuple[str, str]:
    """The name, and the version or alias as it was given after it or after "@"."""
    name, _, attached = reference.partition("@")
    if attached and selector is not None:
        raise InvalidInput("give the version or alias once: after '@', or as an argument")
    return name, attached if selector is None else str(selector)
