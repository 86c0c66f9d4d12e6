"""Class labels: which are missing, which spellings are one class, and which class a label means."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from margrave.errors import InvalidInput, Notice
from margrave.specs import Label
from margrave.spelling import fold
from margrave.wording import listed, shown
from margrave_server.features.rules import Rules, category_key, value_of
from margrave_server.features.table import ColumnRoles, LabelColumn
from margrave_server.learn.arrays import Floats, Indices

# Without leading zeros, which make a code: 01 and 1 are two classes.
_WHOLE = re.compile(r"([-+]?(0|[1-9][0-9]{0,17}))([.,]0{1,2}|\.0+(e\+?0+)?)?")
# Among words, "NA" or "None" may well be a class, and only these are missing.
_MISSING_AMONG_WORDS = ("", "?", "#n/a")
# Up to this many values, labels may be a scale of grades, however few the rows.
_MOST_GRADES = 20
# Among labels this short, case can be all that tells two apart, as with letters or genotypes.
_SHORT_LABEL = 2


@dataclass(frozen=True, eq=False)
class Labels:
    """Each row's position in `classes`, or -1 for a row that is skipped."""

    classes: tuple[Label, ...]
    positions: Indices
    warnings: tuple[Notice, ...] = ()

    def among(self, kept: NDArray[np.bool_]) -> "Labels":
        """With the other rows skipped, and only the classes that are left."""
        positions = np.where(kept, self.positions, -1)
        present = np.bincount(positions + 1, minlength=len(self.classes) + 1)[1:] > 0
        moved = np.append(present.cumsum() - 1, -1)[positions]
        return Labels(tuple(compress(self.classes, present)), moved, self.warnings)


class _Given:
    """The distinct labels that are not missing, sorted. Rows are read only to count and to map."""

    def __init__(
        self, labels: LabelColumn, rules: Rules, classes: Sequence[Label] = (), exact: bool = False
    ) -> None:
        self._drops_missing = labels.drop_missing
        # Slot 0 is a null, and the others are the column's values.
        self._slots = np.add(np.maximum(labels.codes, -1), 1, dtype=np.int64)
        self._used = np.bincount(self._slots, minlength=len(labels.values) + 1) > 0
        present = set(compress(labels.values, self._used[1:]))
        self.classes = tuple(sorted(_not_missing(present, rules, classes, exact)))
        if not self.classes:
            raise InvalidInput("every label is missing", code="missing_label")
        places = {label: place for place, label in enumerate(self.classes)}
        self._places = np.array([-1, *(places.get(value, -1) for value in labels.values)])

    def totals(self, counts: Indices) -> Floats:
        by_slot = np.bincount(self._slots, counts, len(self._places))
        return np.bincount(self._places + 1, by_slot, len(self.classes) + 1)[1:].astype(np.float64)

    def positions(self, moved: Sequence[int]) -> Indices:
        """Each row's entry of `moved`, which has one for each class, or -1 without a label."""
        by_slot: Indices = np.array([*moved, -1], np.int64)[self._places]
        return by_slot[self._slots]

    def skipped(self) -> tuple[Notice, ...]:
        """Refuse the rows without a label, or warn that they are skipped."""
        if not (unlabelled := self._used & (self._places < 0)).any():
            return ()
        rows = np.flatnonzero(unlabelled[self._slots])
        if not self._drops_missing:
            message = "the label is missing or not finite; label such rows, or skip them"
            setting = "drop_unlabelled=True"
            raise InvalidInput(message, code="missing_label", setting=setting, rows=rows)
        return (Notice("skipped, without a label", code="unlabelled", rows=rows),)


def fit_labels(labels: LabelColumn, counts: Indices, roles: ColumnRoles, rules: Rules) -> Labels:
    """The sorted classes of a training table. Rows that count zero times are skipped."""
    given = _Given(labels, rules, exact=roles.categorical_labels and not labels.untyped)
    totals = given.totals(counts)
    ranked = [given.classes[at] for at in np.argsort(-totals, kind="stable").tolist() if totals[at]]
    merged = {label: label for label in ranked}
    warnings: list[Notice] = []
    if ranked and isinstance(ranked[0], str):
        texts = list(map(str, ranked))
        if labels.untyped and all(_WHOLE.fullmatch(text.strip()) for text in texts):
            merged = {text: int(_key(text)) for text in texts}
        else:
            merged = _merge_spellings(texts, roles.label_case, warnings)
            if labels.untyped:
                merged = {text: str(label).strip() for text, label in merged.items()}
            if odd := [
                shown(text) for text in texts if len(text) > 1 and rules.is_missing(fold(text))
            ]:
                message = f"read the label {listed(odd)} as a class, and not as missing"
                warnings.append(
                    Notice(message, code="label_like_missing", setting="missing_values")
                )
    classes = tuple(sorted(set(merged.values())))
    if not roles.categorical_labels:
        _refuse_measurement(classes, float(totals.sum()))
    places = {label: place for place, label in enumerate(classes)}
    moved = [places[merged[label]] if label in merged else -1 for label in given.classes]
    positions = given.positions(moved)
    positions[counts == 0] = -1
    return Labels(classes, positions, (*given.skipped(), *warnings))


def match_labels(labels: LabelColumn, classes: tuple[Label, ...], rules: Rules) -> Labels:
    """The classes with any unseen labels after them.

    Failing an equal class, a label takes the only one with its spelling but for case, spaces and a
    final stop. It then takes the only one with its value, since saving a file again may write 0.5
    as 0,50, 01 as 1, or True as 1, but never in both ways.
    """
    given = _Given(labels, rules, classes)
    absent = set(classes) - set(given.classes) if isinstance(classes[0], str) else set(classes)
    steps: list[tuple[Callable[[Label], Hashable], set[Label]]] = [
        (lambda label: label, set(classes)),
        (lambda label: _key(str(label)), set(classes)),
        (_value, absent),
    ]
    lookups = [(key, _unambiguous(classes, key, allowed)) for key, allowed in steps]
    known, places = list(classes), []
    for label in given.classes:
        found = (lookup[key(label)] for key, lookup in lookups if key(label) in lookup)
        places.append(next(found, len(known)))
        if places[-1] == len(known):
            is_whole = labels.untyped and _WHOLE.fullmatch(str(label).strip())
            known.append(int(_key(str(label))) if is_whole and type(classes[0]) is int else label)
    return Labels(tuple(known), given.positions(places), given.skipped())


def _not_missing(
    present: set[Label], rules: Rules, classes: Sequence[Label], exact: bool
) -> Iterator[Label]:
    keys = {label: category_key(str(label)) for label in present}
    known = {category_key(str(label)) for label in classes}
    others = [key for key in keys.values() if not rules.is_missing(key)]
    if classes or all(value_of(key, truths=False) is not None for key in others or "x"):
        missing = set(rules.missing_texts)
    else:
        missing = set(_MISSING_AMONG_WORDS)

    def is_label(label: Label) -> bool:
        key = keys[label]
        if not (key if isinstance(label, str) else math.isfinite(label)):
            return False
        return not rules.declares_missing(key) and (key in known or exact or key not in missing)

    return filter(is_label, present)


def _merge_spellings(texts: list[str], case: str, warnings: list[Notice]) -> dict[Label, Label]:
    """Each text's class, which has its commonest spelling. `texts` has the commonest first."""
    firsts: dict[str, str] = {}
    merged = {
        text: firsts.setdefault(
            normalize("NFC", text.strip()) if case == "keep" else _key(text), text
        )
        for text in texts
    }
    pairs = [(text, first) for text, first in merged.items() if text.strip() != first.strip()]
    if not case and max(len(text.strip()) for text in texts) <= _SHORT_LABEL:
        for text, first in pairs:
            if text.strip().lower() == first.strip().lower():
                raise InvalidInput(
                    f"the labels {shown(first)} and {shown(text)} differ only in letter case; say "
                    "whether they are one class or two",
                    code="label_case",
                    setting='label_case="ignore" or label_case="keep"',
                )
    if pairs:
        read = listed([f"{shown(text)} as {shown(first)}" for text, first in pairs])
        setting = "" if case else 'label_case="keep"'
        warnings.append(Notice(f"read the label {read}", code="merged_labels", setting=setting))
    return dict(merged.items())


def _refuse_measurement(classes: tuple[Label, ...], rows: float) -> None:
    count = len(classes)
    values = (value_of(category_key(str(label))) for label in classes)
    fractions = sum(isinstance(value, float) and not value.is_integer() for value in values)
    scattered = count > _MOST_GRADES and (2 * count > rows or 2 * fractions > count)
    if scattered or (count > _MOST_GRADES / 2 and count >= 0.9 * rows):
        raise InvalidInput(
            f"the target has {count:,} different values in {rows:,.0f} rows, so it looks like a "
            "measurement or an identifier; choose another, or say that its values are classes",
            code="measurement_target",
            setting="categorical_labels=True",
        )


def _key(text: str) -> str:
    """The same for 1 and +1.0, and for a word in another case or with a full stop after it."""
    whole = _WHOLE.fullmatch(text.strip())
    return str(int(whole[1])) if whole else re.sub(r"(?<=\w)\.$", "", fold(text))


def _value(label: Label) -> Hashable:
    key = _key(str(label))
    value = value_of(key.replace(",", "."))
    return key if value is None else value


def _unambiguous(
    classes: Sequence[Label], key: Callable[[Label], Hashable], allowed: set[Label]
) -> dict[Hashable, int]:
    keys = list(map(key, classes))
    counts = Counter(keys)
    return {key: at for at, key in enumerate(keys) if counts[key] == 1 and classes[at] in allowed}
