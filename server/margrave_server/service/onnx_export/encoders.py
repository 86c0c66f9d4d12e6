"""Each column type as nodes, from the graph's inputs to prepared rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from margrave_server.features.categories import Categories
from margrave_server.features.dates import PERIODS, WAVES, Dates, Part
from margrave_server.features.encoder import Cells, Encoder
from margrave_server.features.faults import column_name
from margrave_server.features.numbers import Numbers
from margrave_server.features.output import SparseOutput
from margrave_server.features.preparation import Preparation
from margrave_server.features.rules import TRUTHS, Rules, category_key, value_of
from margrave_server.features.scaling import FILL, HIGH, LOW, OFFSET, PLACEHOLDER, SPREAD
from margrave_server.features.table import Table, TextColumn
from margrave_server.features.text import Text
from margrave_server.service.onnx_export.graph import Graph, Value, not_expressible
from margrave_server.service.onnx_export.inputs import Inputs

_DAY = 86_400.0
_MISSING, _UNSEEN = -1, -2
# float32 has seven digits. With a mean this many spreads from zero, four are left for the rest.
_FLOAT32_SPREADS = 1000


def prepare(graph: Graph, preparation: Preparation) -> Value:
    """(n, width) as `Preparation.apply` gives them."""
    inputs = Inputs(graph, preparation, *_input_types(preparation))
    parts = [part for encoder in preparation.encoders for part in _encode(encoder, inputs)]
    return graph.Concat(*parts, axis=1)


def _input_types(preparation: Preparation) -> tuple[DTypeLike, dict[int, DTypeLike]]:
    """The type of the numeric inputs, and that of each other one."""
    is_fine = False
    dtypes: dict[int, DTypeLike] = {}
    for encoder in preparation.encoders:
        if isinstance(encoder, Numbers):
            fills, spreads = encoder.scaling.figures[[FILL, SPREAD]]
            is_fine |= bool((np.abs(fills) > _FLOAT32_SPREADS * spreads)[spreads > 0].any())
        elif isinstance(encoder, Dates):
            dtypes[encoder.column] = np.float64
        elif isinstance(encoder, Text):
            dtypes[encoder.column] = object
        elif isinstance(encoder, Categories):
            values = [value_of(key, truths=False) for key in encoder.keys]
            if preparation.named or None in values:
                dtypes[encoder.column] = object
            else:
                is_fine |= any(float(np.float32(value)) != value for value in values)
    return np.float64 if is_fine else np.float32, dtypes


@singledispatch
def _encode(encoder: Encoder, inputs: Inputs) -> Iterable[Value]:
    """Its prepared columns, in blocks of (n, some)."""
    if not encoder.width:
        return ()
    (column, feature), *_ = encoder.describe(inputs.names)
    raise not_expressible(
        f"how a {feature.kind} column is read; export a model that was fitted without it",
        column=column_name(inputs.names, column),
        setting="ignore",
    )


@_encode.register
def _numbers(encoder: Numbers, inputs: Inputs) -> list[Value]:
    declared = np.array([*inputs.rules.missing_numbers], inputs.number_type)
    return _scale(encoder, inputs, inputs.numbers(encoder.columns), declared)[0]


@_encode.register
def _dates(encoder: Dates, inputs: Inputs) -> Iterator[Value]:
    g, seconds = inputs.graph, inputs.numbers(encoder.columns)
    own, missing = _scale(encoder.seconds, inputs, seconds, encoder.declared_missing(inputs.rules))
    yield from own[1 - encoder.has_value :]
    for part in encoder.parts:
        period = PERIODS[part]
        count = g.cast(g.Where(missing, 0.0, _count(g, part, seconds)), np.int64)
        yield g.Gather(WAVES[part], g.take(g.Where(missing, period, g.Mod(count, period)), 0))


@_encode.register
def _categories(encoder: Categories, inputs: Inputs) -> Iterator[Value]:
    g = inputs.graph
    if inputs.is_matrix:
        cells = g.take(inputs.numbers(encoder.columns), 0)
        values = {*map(value_of, encoder.keys), *inputs.rules.missing_numbers}
        spellings: dict[Any, str] = {np.nan: ""}
        spellings |= {float(np.array(value, inputs.number_type)): str(value) for value in values}
    else:
        texts = [*encoder.keys, *inputs.rules.missing_texts, *TRUTHS, "0", "1"]
        texts += [f"{key}." for key in encoder.keys]
        variants = {variant for text in texts for variant in _variants(text)}
        words = max(text.count(" ") for text in variants) + 2
        cells = _fold(g, inputs.texts(encoder.column), words)
        spellings = {_folded(text, words): text for text in sorted(variants)}
    # The encoder itself says where each spelling goes, and last where an unseen one does.
    *places, unseen = _places(encoder, inputs.rules, [*spellings.values(), "\0 unseen"])
    found = g.look_up(cells, dict(zip(spellings, places, strict=True)), unseen)
    one_hots = g.cast(g.Equal(g.Unsqueeze(found, [1]), np.arange(encoder.width)), np.float64)
    one_hots = g.Mul(one_hots, inputs.step)
    if inputs.rules.refuses_missing:
        one_hots = _refuse(g, one_hots, g.Equal(found, _MISSING), "a category is missing")
    yield one_hots


def _scale(
    encoder: Numbers, inputs: Inputs, cells: Value, declared: NDArray[Any]
) -> tuple[list[Value], Value]:
    """The scaled cells and any indicators, and which cells were missing.

    `declared` has the caller's missing values, in the type of the input.
    """
    g, figure = inputs.graph, encoder.scaling.figure
    missing = g.IsNaN(cells)
    for marker in (figure(PLACEHOLDER).astype(declared.dtype), *declared):
        if not np.isnan(marker).all():
            missing = g.Or(missing, g.Equal(cells, marker.astype(np.float64)))
    refused, cause = g.IsInf(cells), "a number is infinite"
    if inputs.rules.refuses_missing:
        refused, cause = g.Or(refused, missing), f"{cause} or missing"
    if knee := encoder.format.knee:
        cells = g.Mul(g.Sign(cells), g.Sub(g.Log(g.Add(g.Abs(cells), knee)), np.log(knee)))
    scaled = g.Sub(g.Where(missing, figure(FILL), cells), figure(OFFSET))
    scaled = g.Div(scaled, np.where(figure(SPREAD) > 0, figure(SPREAD), np.inf))
    if encoder.format.is_time:
        scaled = g.Min(g.Max(scaled, figure(LOW)), figure(HIGH))
    elif np.isfinite(fences := encoder.scaling.fences()).any():
        scaled = g.Where(g.Less(scaled, fences[0]), figure(LOW), scaled)
        scaled = g.Where(g.Greater(scaled, fences[1]), figure(HIGH), scaled)
    blocks = [_refuse(g, scaled, refused, cause)]
    if len(encoder.indicated):
        blocks.append(g.Mul(g.cast(g.take(missing, encoder.indicated), np.float64), inputs.step))
    return blocks, missing


def _refuse(graph: Graph, value: Value, refused: Value, cause: str) -> Value:
    """A graph can fail only by an index out of range, so this has a node named for the cause."""
    count = graph.ReduceSum(graph.cast(refused, np.int64), keepdims=0)
    return graph.Add(value, graph.Gather([0.0], count, name=f"{count.name}: {cause}"))


def _count(graph: Graph, part: Part, seconds: Value) -> Value:
    """Hours or days since 1970, or months since a January."""

    def whole(value: Value, divisor: float) -> Value:
        return graph.Floor(graph.Div(value, divisor))

    g, days = graph, whole(seconds, _DAY)
    if part != "month":
        return whole(seconds, 3600.0) if part == "hour" else days
    # The calendar repeats every 400 years. Counted from 1 March 0000, leap days come last, and five
    # months always have 153 days.
    days = g.Add(days, 719_468.0)
    # This leaves the day of the century, and then the day of the year.
    for days_in_four in (146_097.0, 1461.0):
        quarters = g.Add(g.Mul(days, 4.0), 3.0)
        days = whole(g.Sub(quarters, g.Mul(whole(quarters, days_in_four), days_in_four)), 4.0)
    return g.Add(whole(g.Add(g.Mul(days, 5.0), 2.0), 153.0), 2.0)


def _fold(graph: Graph, texts: Value, words: int) -> Value:
    """With ASCII letters in lower case, and as exactly this many words, which may be empty."""
    # Other locales, which would lower other letters too, are not on every machine.
    g, lowered = graph, graph.StringNormalizer(texts, case_change_action="LOWER", locale="C")
    split = g.node("StringSplit", lowered, outputs=2)
    padding = g.Expand([""] * words, g.Concat(g.Shape(texts), [words], axis=0))
    split = g.Concat(split, padding, axis=1)
    joined = g.take(split, 0)
    for word in range(1, words):
        joined = g.StringConcat(g.StringConcat(joined, " "), g.take(split, word))
    return joined


def _folded(text: str, words: int) -> str:
    """What `_fold` gives."""
    return text.encode().lower().decode() + " " * (words - 1 - text.count(" "))


def _variants(key: str) -> set[str]:
    """The usual spellings of a category that `_fold` leaves apart."""
    if key.removeprefix("-").isdigit():
        return {key, f"{key}.0"}
    spellings = {key, key.upper().lower(), key.replace("ss", "ß")}
    return {
        case(text) for text in spellings for case in (str, str.upper, str.title, str.capitalize)
    }


def _places(encoder: Categories, rules: Rules, texts: list[str]) -> list[int]:
    """Each text's one-hot, or a negative number if it has none."""
    table = Table((TextColumn(np.arange(len(texts), dtype=np.int32), tuple(texts)),))
    out = SparseOutput(len(texts), encoder.width, 1.0)
    cells = Cells(table, replace(rules, refuses_missing=False))
    replace(encoder, column=0).transform(cells, out)
    places = np.array([_MISSING if rules.is_missing(category_key(t)) else _UNSEEN for t in texts])
    rows, columns = out.finish().rows.nonzero()
    places[rows] = columns
    return [int(place) for place in places]
