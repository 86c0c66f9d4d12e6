"""Models and their figures, laid out for a person."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields

import numpy as np
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from margrave.cli.messages import worded
from margrave.cli.terminal import printable, sentence, short
from margrave.errors import Notice
from margrave.files.origin import Origin
from margrave.model import Model
from margrave.results.evaluation import Evaluation
from margrave.results.model import ModelInfo
from margrave.specs import Spec
from margrave.wording import counted, listed

# An alphabet's matrix still fits a wide terminal. Headings that do not fit become numbers.
_MOST_CLASSES_IN_MATRIX = 26
_WIDEST_HEADINGS = 60
_FIGURES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "baseline_accuracy": "Majority baseline",
    "auc": "AUC",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
}
# The codes of the warnings that a report states itself.
REPORTED = ("class_never_predicted",)
_BAR_WIDTH = 30
_PHRASES = {"probability": "calibrated", "scale": "unscaled", "missing": "missing values refused"}
# Settings that a report gives even at their defaults, or never.
_ALWAYS_SHOWN, _NEVER_SHOWN = ("kernel", "C"), ("tol", "tune")


def title(text: str) -> Text:
    return Text(printable(text), "bold")


def heading(text: str) -> Text:
    return Text("\n") + title(text)


def table(
    rows: Iterable[Sequence[object]], titles: Sequence[str] = (), *, left: int = 1
) -> RenderableType:
    """An indented table. The first `left` columns are words, and the others numbers."""
    cells = [[cell if isinstance(cell, Text) else printable(cell) for cell in row] for row in rows]
    grid = Table(box=None, show_header=bool(titles), header_style="dim", pad_edge=False)
    for position, name in enumerate(titles or [""] * len(cells[0])):
        grid.add_column(printable(name), justify="left" if position < left else "right")
    for row in cells:
        grid.add_row(*row)
    return Padding.indent(grid, 2)


def listing(records: Sequence[Mapping[str, object]]) -> RenderableType:
    """A table with a row for each record, without the columns that are all empty."""
    titles = [name for name in records[0] if any(record[name] for record in records)]
    return table(
        [[record[name] for name in titles] for record in records], titles, left=len(titles)
    )


def short_digest(digest: str) -> str:
    return digest.rpartition(":")[2][:8]


def describe_model(info: ModelInfo, index_columns: Sequence[str] = ()) -> list[RenderableType]:
    origin = Origin.from_notes(info.notes)
    classes = listed([short(origin.spelling(label)) for label in info.classes], 8)
    facts = [
        ("Model", settings(info.spec) + _solution(info)),
        ("Target", f"{short(origin.target)}: {classes}" if origin.target else classes),
        ("Rows", f"{info.rows:,}"),
    ]
    left_out = {"the table's index": [short(name) for name in index_columns]}
    kinds = Counter(feature.kind for feature in info.features)
    kinds["number"] += info.columns - len(info.features)
    for kind, plural in (
        ("number", "Numbers"),
        ("date", "Dates"),
        ("category", "Categories"),
        ("text", "Text"),
    ):
        names = [short(feature.name) for feature in info.features if feature.kind == kind]
        if names and info.named_columns and origin.has_header:
            facts.append((plural, listed(names, 8)))
        elif kinds[kind]:
            facts.append((plural, counted(kinds[kind], "column")))
    for feature in info.features:
        if feature.kind == "ignored":
            left_out.setdefault(feature.reason, []).append(short(origin.column(feature.name)))
    facts += [
        ("Left out", f"{listed(names, 8)} ({why})") for why, names in left_out.items() if names
    ]
    if info.aliases:
        facts.append(("Aliases", ", ".join(info.aliases)))
    parts = [table([(Text(title, "dim"), fact) for title, fact in facts], left=2)]
    if figures := info.cross_validation:
        how = (
            "A held-out fifth" if figures.folds == 1 else f"Cross-validation, {figures.folds} folds"
        )
        parts.append(heading(", ".join(filter(None, [how, figures.split]))))
        parts += describe_evaluation(figures, origin, info.warnings)
    return parts


def settings(spec: Spec) -> str:
    """The kind of model, and the settings that are not at their defaults."""
    words = [spec.kind.replace("_", "-")]
    for field in fields(spec):
        name, value = field.name.replace("_", " "), getattr(spec, field.name)
        if name in _NEVER_SHOWN or (value == field.default and name not in _ALWAYS_SHOWN):
            continue
        if name in _PHRASES:
            words.append(_PHRASES[name])
        elif isinstance(value, str):
            words.append(f"{value.replace('_', ' ')} {name}")
        elif isinstance(value, int | float) and not isinstance(value, bool):
            words.append(f"{name} {value:.4g}")
        else:
            words.append(name)
    return ", ".join(words)


def _solution(info: ModelInfo) -> str:
    words = ""
    if len(info.trials) > 1:
        words += f", the best of {len(info.trials)} tried"
    if info.solver and info.solver.support_vectors:
        words += f"; {counted(info.solver.support_vectors, 'support vector')}"
    if info.margin is not None and getattr(info.spec, "C", None) == math.inf:
        words += f", margin {info.margin:.4g}"
    return words


def describe_evaluation(
    figures: Evaluation, origin: Origin, warnings: Iterable[str]
) -> list[RenderableType]:
    spread = figures.spread
    rows = [
        (
            title,
            Text(_figure(name, value), "bold green" if name == "accuracy" else ""),
            f"± {_figure(name, spread[name])}" if name in spread else "",
            Text(
                "(standard deviation over the folds)" * (name == "accuracy" and name in spread),
                "dim",
            ),
        )
        for name, title in _FIGURES.items()
        if (value := getattr(figures, name)) is not None
    ]
    parts = [table(rows)]
    labels = [short(origin.spelling(label), 24) for label in figures.classes]
    if len(labels) > _MOST_CLASSES_IN_MATRIX:
        parts += _commonest_mistakes(figures, labels)
    else:
        top = heading("Confusion matrix").append(" (true down, predicted across)", "dim")
        parts += [top, _confusion(figures, labels)]
    stated = (each for each in map(Notice.of, warnings) if each.code in REPORTED)
    return parts + [Text(f"\n  {sentence(worded(each))}", "yellow") for each in stated]


def importance_of(model: Model) -> dict[str, float]:
    """The largest share first, under the training file's names for the columns."""
    origin = Origin.from_notes(model.info.notes)
    return {origin.column(name): share for name, share in model.importance().ranked()}


def describe_importance(shares: Mapping[str, float], most: int) -> RenderableType:
    """`shares` has the largest first."""
    ranked = [(name, share) for name, share in shares.items() if share] or list(shares.items())
    rows = [
        (short(name), f"{share:>6.1%}", Text("#" * round(share * _BAR_WIDTH), "cyan"))
        for name, share in ranked[:most]
    ]
    if rest := ranked[most:]:
        rows.append((f"{len(rest):,} more", f"{sum(share for _, share in rest):>6.1%}", Text()))
    return table(rows, left=3)


def _figure(name: str, value: float) -> str:
    return f"{value:.1%}" if "accuracy" in name else f"{value:.4f}"


def _confusion(figures: Evaluation, labels: list[str]) -> RenderableType:
    titles = labels
    if sum(map(len, labels)) > _WIDEST_HEADINGS:
        titles = [f"({number})" for number in range(1, len(labels) + 1)]
        labels = [f"{title} {label}" for title, label in zip(titles, labels, strict=True)]
    rows = []
    for true, (counts, each) in enumerate(zip(figures.confusion, figures.per_class, strict=True)):
        cells = [
            Text(f"{count:,}", "dim" if not count else "green" if predicted == true else "red")
            for predicted, count in enumerate(counts)
        ]
        recall = f"{each.recall:.1%}" if each.rows else "-"
        precision = f"{each.precision:.1%}" if figures.confusion[:, true].any() else "-"
        rows.append([labels[true], *cells, recall, precision])
    return table(rows, ["", *titles, "  recall", "precision"])


def _commonest_mistakes(figures: Evaluation, labels: list[str]) -> list[RenderableType]:
    mistakes = figures.confusion * (1 - np.eye(len(labels), dtype=np.int64))
    worst = (divmod(int(at), len(labels)) for at in np.argsort(-mistakes, None, "stable")[:10])
    rows = [(labels[t], labels[p], f"{mistakes[t, p]:,}") for t, p in worst if mistakes[t, p]]
    top = heading("Commonest mistakes (--json has the whole confusion matrix)")
    return [top, table(rows, ["true", "predicted", "rows"], left=2)] if rows else []
