"""margrave explain"""

from pathlib import Path

from cyclopts.types import PositiveInt

from margrave.cli.connection import Connection
from margrave.cli.later import AnswerOptions
from margrave.cli.options import Reference
from margrave.cli.terminal import show, show_json
from margrave.errors import InvalidInput


def explain(
    name: Reference,
    file: Path | None = None,
    /,
    *,
    top: PositiveInt = 3,
    options: AnswerOptions = AnswerOptions(),
) -> None:
    """Show which columns matter to a model, or why each row of a table got its answer.

    Args:
        file: The rows to explain.
        top: How many columns to show for each row; by default 3. --output and --json give all.
    """
    if file is None:
        if options.output or options.keep:
            raise InvalidInput("--output and --keep need a FILE of rows to explain")
        _show_importance(name, options.as_json, options.connection)
        return
    with options.answering(name, file) as answers:
        if options.output or options.as_json:
            answers.write(answers.contributions(), "explanation")
        else:
            for line in answers.reasons(top):
                print(line)


def _show_importance(name: str, as_json: bool, connection: Connection) -> None:
    with connection.starting() as connect:
        from margrave.cli import report

        model = connect().model(name).pin()
        importance = report.importance_of(model)
    if as_json:
        show_json({"name": model.name, "version": model.info.version, "importance": importance})
    else:
        top = report.title(f"The columns that matter to {model.name}, version {model.info.version}")
        show(top, report.describe_importance(importance, most=50))
