"""JSON Lines, and a JSON array of objects, which is read whole."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from margrave.errors import InvalidInput
from margrave.files.reading import Reading
from margrave.files.source import CellBatch, Source
from margrave.files.text import Block
from margrave.spelling import fold, without_mark
from margrave.wording import shown

_COMMA_NUMBER = re.compile(r'[0-9],[0-9]+"')


def read_json(first: Block, rest: Iterator[Block], reading: Reading) -> Source:
    # Numbers keep their spelling, so that a column means what it would in a CSV file. Beside text
    # with decimal commas, a true 1.234 must be told from a text one.
    has_commas = reading.decimal == "comma" or _COMMA_NUMBER.search(first.text) is not None
    spelt = without_mark if has_commas else str
    decoder = json.JSONDecoder(parse_float=spelt, parse_int=str, parse_constant=str)

    def decode_lines(block: Block) -> list[tuple[int, Any]]:
        lines = ((line, text.rstrip()) for line, text in block.numbered())
        return [(line, _decode(decoder, text, line)) for line, text in lines if text]

    blocks = chain([first], rest)
    groups: Iterable[list[tuple[int, Any]]]
    if first.text.lstrip().startswith("["):
        objects = _decode(decoder, "".join(block.text for block in blocks), first.first_line)
        unit, groups = "object", [list(enumerate(objects, 1))]
    else:
        unit, groups = "line", map(decode_lines, blocks)
    return Source(_batches(groups, unit), unit=unit, points_are_decimal=not has_commas)


def _decode(decoder: json.JSONDecoder, text: str, first_line: int) -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise InvalidInput(
            f"line {first_line + error.lineno - 1} is not valid JSON ({error.msg}, at character "
            f"{error.colno}); the file must hold one object on each line, or one array of objects"
        ) from None
    except RecursionError:
        raise InvalidInput(f"the JSON at line {first_line} is nested too deeply") from None


def _batches(groups: Iterable[list[tuple[int, Any]]], unit: str) -> Iterator[CellBatch]:
    """A key that an object lacks is a missing value. Each batch has all the columns seen so far."""
    names: dict[str, str] = {}

    @cache
    def column_of(key: str) -> str:
        return names.setdefault(fold(key), key.strip())

    for group in groups:
        rows = []
        for line, value in group:
            if not isinstance(value, dict):
                raise InvalidInput(f"{unit} {line} is not a JSON object: {shown(value)}")
            cells = list(_flatten(value))
            rows.append({column_of(key): cell for key, cell in cells})
            if len(rows[-1]) < len(cells):
                raise InvalidInput(f"{unit} {line} has keys that differ only in case or spaces")
        columns = {name: [row.get(name) for row in rows] for name in names.values()}
        lines = np.array([line for line, _ in group], dtype=np.int64)
        try:
            table = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
        except UnicodeEncodeError as error:
            raise InvalidInput(f"the text {shown(error.object)} has half a character") from None
        yield CellBatch(table, lines)


def _flatten(value: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    for key, cell in value.items():
        name = f"{prefix}{key}"
        if isinstance(cell, str) or cell is None:
            yield name, cell or None
        elif isinstance(cell, bool):
            yield name, "true" if cell else "false"
        else:
            yield from _flatten(
                cell if isinstance(cell, dict) else dict(enumerate(cell)), f"{name}."
            )
