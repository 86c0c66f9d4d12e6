"""The target column: which cells are the same class, and which have none."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from unicodedata import normalize

import polars as pl

from margrave.errors import InvalidInput
from margrave.files.reading import LabelCase, Notice
from margrave.specs import Label
from margrave.spelling import GAP_TEXTS, fold
from margrave.wording import listed, shown

# Without leading zeros, which make a code: 01 and 1 are two classes.
_WHOLE = re.compile(r"([-+]?(0|[1-9][0-9]{0,17}))([.,]0{1,2}|\.0+(e\+?0+)?)?")
_NUMBER = r"^[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]{1,3})?$"
_FRACTION = r"^[-+]?[0-9]*[.,][0-9]*[1-9]"
_TRUTHS = {"true": "1", "false": "0"}
# Up to this many values, a target may be a scale of grades, however few the rows.
MOST_GRADES = 20
# Among labels this short, case can be all that tells two apart, as with letters or genotypes.
SHORT_LABEL = 2


@dataclass(frozen=True, eq=False)
class Labels:
    """One label for each row, and the file's spelling of each class that would print otherwise."""

    values: pl.Series
    spellings: dict[str, str]


def with_gaps(column: pl.Series, classes: Sequence[Label] = ()) -> pl.Series:
    """The column, trimmed, with a null for each missing label.

    Among numbers any spelling of a gap is one. Among words, NA or None may well be a class.
    """
    if column.dtype.is_float():
        return column.fill_nan(None)
    if column.dtype.is_integer() or column.dtype == pl.Boolean:
        return column
    column = column.cast(pl.String).str.strip_chars()
    texts = column.drop_nulls().unique().to_list()
    gaps = {text for text in texts if fold(text) in GAP_TEXTS}
    others = [text for text in texts if text not in gaps]
    if classes:
        known = {fold(str(label)) for label in classes}
        gaps = {text for text in gaps if fold(text) not in known}
    elif not others or not all(re.match(_NUMBER, text) for text in others):
        gaps &= {"", "?", "#N/A"}
    return column.replace(list(gaps), None) if gaps else column


def read_labels(column: pl.Series, case: LabelCase | None, notice: Notice) -> Labels:
    """The classes of a training file. Whole numbers become integers, and the rest stays text."""
    if column.dtype != pl.String:
        return Labels(column, {})
    counts = column.rename("text").value_counts().sort("count", "text", descending=[True, False])
    texts: list[str] = counts["text"].to_list()
    if all(_WHOLE.fullmatch(text) for text in texts):
        numbers = {text: int(_key(text)) for text in texts}
        commonest = {str(number): text for text, number in reversed(numbers.items())}
        spellings = {number: text for number, text in commonest.items() if number != text}
        return Labels(column.replace_strict(numbers, return_dtype=pl.Int64), spellings)

    return Labels(_merge_spellings(column, texts, case, notice), {})


def _merge_spellings(
    column: pl.Series, texts: list[str], case: LabelCase | None, notice: Notice
) -> pl.Series:
    """Gives each class its commonest spelling. `texts` are the distinct labels, commonest first."""
    firsts: dict[str, str] = {}
    merged: dict[str, str] = {}
    for text in texts:
        first = firsts.setdefault(normalize("NFC", text) if case == "keep" else _key(text), text)
        if first != text:
            merged[text] = first
    if case is None and max(map(len, texts)) <= SHORT_LABEL:
        for text, first in merged.items():
            if text.lower() == first.lower():
                raise InvalidInput(
                    f"the labels {shown(first)} and {shown(text)} differ only in letter case; give "
                    "--label-case ignore for one class, or --label-case keep for two"
                )
    if gaps := [shown(text) for text in texts if fold(text) in GAP_TEXTS and len(text) > 1]:
        notice(f"Read {listed(gaps)} as a class; if it means no label, give it to --gap.")
    if not merged:
        return column
    pairs = listed([f"{shown(text)} as {shown(first)}" for text, first in merged.items()])
    notice(f"Read the label {pairs}; --label-case keep tells them apart.")
    return column.replace(merged)


def spelt_as(classes: Sequence[Label], column: pl.Series) -> pl.Series:
    """A later file's labels, with those that stand for a class spelt as that class."""
    if column.dtype != pl.String:
        return column
    exact, texts = {str(label) for label in classes}, set(column.unique().drop_nulls())
    near = {_key(text): text for text in sorted(exact)}
    # Saving a file again may write 0.5 as 0,50, 01 as 1, or True as 1, but never in both ways.
    values = Counter(map(_value, exact))
    resaved = {_value(text): text for text in exact - texts if values[_value(text)] == 1}
    return column.replace(
        {text: near.get(_key(text)) or resaved.get(_value(text), text) for text in texts - exact}
    )


def holds_classes(column: pl.Series, classes: Sequence[Label]) -> bool:
    """Whether most of the column's distinct values are classes."""
    values = {_value(str(label)) for label in classes}
    texts = with_gaps(column, classes).unique().drop_nulls().cast(pl.String)
    return 2 * sum(_value(text) in values for text in texts) > len(texts)


def _key(text: str) -> str:
    """The same for 1 and +1.0, and for a word in another case or with a full stop after it."""
    whole = _WHOLE.fullmatch(text)
    return str(int(whole[1])) if whole else re.sub(r"(?<=\w)\.$", "", fold(text))


def _value(text: str) -> Decimal | str:
    """The number or truth value that a label spells, or else its key."""
    key = _key(text)
    key = _TRUTHS.get(key, key)
    return Decimal(key.replace(",", ".")) if re.match(_NUMBER, key) else key


def refuse_measurement(column: pl.Series) -> None:
    labels = with_gaps(column).drop_nulls()
    values = labels.unique().cast(pl.String)
    count, rows = len(values), len(labels)
    fractions = values.str.contains(_FRACTION).sum()
    scattered = count > MOST_GRADES and (2 * count > rows or 2 * fractions > count)
    if scattered or (count > MOST_GRADES / 2 and count >= 0.9 * rows):
        raise InvalidInput(
            f"the target {shown(column.name)} has {count:,} different values in {rows:,} rows, so "
            "it looks like a measurement or an identifier; name another column with --target, or "
            "name this one in --categorical if its values really are classes"
        )
