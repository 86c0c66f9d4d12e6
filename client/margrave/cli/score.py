"""margrave score, and margrave models compare"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from margrave.cli.later import ScoreOptions
from margrave.cli.messages import reporting
from margrave.cli.options import File, Reference
from margrave.cli.terminal import plain, show, show_json
from margrave.errors import InvalidInput
from margrave.wording import counted, listed, shown


def score(name: Reference, file: File, /, *, options: ScoreOptions = ScoreOptions()) -> None:
    """Compare a model's predictions with the labels in a table."""
    with options.opening([name], file) as (_, (model,), later, on_progress):
        from margrave.cli import report

        info, rows = model.info, later.labelled()
        with reporting(rows.unit, rows.line_of, () if options.as_json else report.REPORTED):
            figures = model.evaluate(
                rows.features,
                rows.labels,
                drop_unlabelled=options.drop_unlabelled,
                progress=on_progress,
            )

    if not figures.confusion[: len(info.classes)].any():
        classes = listed([shown(later.origin.spelling(label)) for label in info.classes])
        raise InvalidInput(
            f"no label is one of the model's classes, {classes}; spell the labels so, or name "
            "their column with --target"
        )
    if options.as_json:
        show_json({"name": info.name, **plain(figures)})
    else:
        size = counted(figures.rows, "row")
        show(
            report.title(f"Scored {info.name}, version {info.version}, on {size}"),
            *report.describe_evaluation(figures, later.origin, figures.warnings),
        )


def compare(
    *arguments: Annotated[str, Parameter("NAME... FILE")], options: ScoreOptions = ScoreOptions()
) -> None:
    """Score several models on one table, with an interval for each one's difference from the first.

    Args:
        arguments: Two or more models, and then the table.
    """
    if len(arguments) < 3:
        raise InvalidInput("name two or more models and then a file, as in m@prod m@latest new.csv")
    *names, file = arguments
    with options.opening(names, Path(file)) as (client, models, later, on_progress):
        rows = later.labelled()
        with reporting(rows.unit, rows.line_of):
            comparison = client.compare(
                models,
                rows.features,
                rows.labels,
                drop_unlabelled=options.drop_unlabelled,
                progress=on_progress,
            )

    if options.as_json:
        show_json(comparison)
    else:
        print(comparison)
