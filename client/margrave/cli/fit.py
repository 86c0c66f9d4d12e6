"""margrave fit"""

import re
import shlex
import unicodedata
from pathlib import Path

from cyclopts.types import NonNegativeInt

from margrave.cli.connection import Connection
from margrave.cli.messages import reporting, worded
from margrave.cli.options import AsJson, File, as_arguments, reading_of
from margrave.cli.settings import Settings
from margrave.cli.terminal import notice, plain, printable, show, show_json
from margrave.cli.work import working
from margrave.errors import MargraveError
from margrave.files.reading import FileOptions, Roles

# Past this, a held-out fifth already gives the accuracy to within 0.8 points (one standard error).
_MOST_ROWS_FOR_FOLDS = 20_000
_EXTENSIONS = re.compile(r"(\.[A-Za-z]\w{0,7})?(\.(gz|bz2|xz|zst|zip))?$", re.IGNORECASE)


def fit(
    file: File,
    /,
    *,
    columns: Roles = Roles(),
    name: str | None = None,
    folds: NonNegativeInt | None = None,
    as_json: AsJson = False,
    settings: Settings = Settings(),
    file_options: FileOptions = FileOptions(),
    connection: Connection = Connection(),
) -> None:
    """Train a model on a table, store it, and report how well it does.

    Args:
        name: The model's name; by default the file's.
        folds: Folds of cross-validation for the report; 1 holds out a fifth, and 0 skips it. By
            default 5, or 1 above 20,000 rows.
    """
    spec, reading = settings.spec(), reading_of(file_options)
    with working(connection) as (connect, on_progress):
        from margrave.cli import report
        from margrave.files.training import read_training

        training = read_training(file, reading, columns)
        rows = training.rows
        if folds is None:
            folds = 5 if len(rows.lines) <= _MOST_ROWS_FOR_FOLDS else 1
        with reporting(rows.unit, rows.line_of, () if as_json else report.REPORTED):
            model = connect().fit(
                default_name(file) if name is None else name,
                rows.features,
                rows.labels,
                spec,
                folds=folds,
                notes=training.origin.to_notes(),
                source="" if file == Path("-") else printable(file.name),
                progress=on_progress,
                **training.options,
            )
        info, importance = model.info, {}
        try:
            importance = report.importance_of(model)
        except MargraveError as error:
            # The model is stored by now, so this must not look like a failed fit.
            if error.code != "no_reference":
                notice(f"The columns' importance is not shown: {worded(error)}")

    # A bare name would mean the version with the alias prod, if there is one.
    reference = info.name if info.version == 1 else f"{info.name}@{info.version}"
    # The model remembers these two.
    options = [*as_arguments(file_options, "gap", "index_base"), *connection.arguments()]
    command = shlex.join(["margrave", "predict", reference, str(file), *options])
    if as_json:
        accuracy = info.cross_validation and info.cross_validation.accuracy
        show_json(
            {**plain(info), "accuracy": accuracy, "importance": importance, "command": command}
        )
    else:
        matter = (
            [report.heading("Columns that matter"), report.describe_importance(importance, 8)]
            if len(importance) > 1
            else []
        )
        show(
            report.title(f"Fitted {info.name}, version {info.version}"),
            *report.describe_model(info, training.index_columns),
            *matter,
            report.heading("Use the model"),
            f"  {printable(command)}",
        )


def default_name(file: Path) -> str:
    """The file's name without its extensions, in the characters that a model's name may have."""
    stem = unicodedata.normalize("NFKD", _EXTENSIONS.sub("", file.name))
    unaccented = "".join(letter for letter in stem if not unicodedata.combining(letter))
    return re.sub(r"[^A-Za-z0-9_.]+", "-", unaccented).strip("-_.")[:100] or "model"
