"""margrave models"""

from pathlib import Path
from typing import Annotated

import typer

from margrave.cli.connection import Connection
from margrave.cli.groups import with_groups
from margrave.cli.help import Command, Group
from margrave.cli.options import AsJson, Reference
from margrave.cli.terminal import notice, printable, show, show_json
from margrave.errors import InvalidInput

app = typer.Typer(
    cls=Group, no_args_is_help=True, help="List, show, alias, export, import and delete models."
)


def _done(sentence: str, as_json: bool, **facts: object) -> None:
    if as_json:
        show_json(facts)
    else:
        show(printable(sentence))


@app.command("list", cls=Command)
@with_groups
def list_models(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="List this model alone.")
    ] = None,
    *,
    as_json: AsJson = False,
    connection: Connection,
) -> None:
    """List the stored versions."""
    with connection.starting() as connect:
        from rich.filesize import decimal

        from margrave.cli import report

        versions = connect().models(name)
    if as_json:
        show_json(versions)
    elif not versions:
        notice("There are no models yet; margrave fit makes one.")
    else:
        rows = [
            (
                f"{each.name}@{each.version}",
                ", ".join(each.aliases),
                each.kind.replace("_", "-"),
                each.created,
                decimal(each.size),
            )
            for each in versions
        ]
        show(report.table(rows, ["model", "aliases", "kind", "created", "size"], left=4))


@app.command("show", cls=Command)
@with_groups
def show_model(reference: Reference, *, as_json: AsJson = False, connection: Connection) -> None:
    """Describe one version."""
    with connection.starting() as connect:
        from margrave.cli import report

        info = connect().model(reference).info
    if as_json:
        show_json(report.model_json(info))
    else:
        top = report.title(f"{info.name}, version {info.version}, made {info.created}")
        show(top, *report.describe_model(info))


@app.command("alias", cls=Command)
@with_groups
def alias_model(
    reference: Annotated[str, typer.Argument(metavar="NAME", help="NAME, or NAME@VERSION.")],
    alias: Annotated[
        str, typer.Argument(metavar="ALIAS", help="Such as prod, which a bare name then means.")
    ],
    version: Annotated[
        int | None, typer.Argument(metavar="[VERSION]", help="By default the newest.")
    ] = None,
    *,
    remove: Annotated[bool, typer.Option("--remove", help="Remove the alias.")] = False,
    as_json: AsJson = False,
    connection: Connection,
) -> None:
    """Point an alias at a version."""
    name, selector = _split(reference, version)
    with connection.starting() as connect:
        client = connect()
        if remove:
            client.remove_alias(name, alias)
            _done(f"Removed the alias {name}@{alias}.", as_json, name=name, alias=alias)
            return
        version = client.model(f"{name}@{selector or 'latest'}").version
        client.set_alias(name, alias, version)
    _done(f"{name}@{alias} is version {version}.", as_json, name=name, alias=alias, version=version)


@app.command("export", cls=Command)
@with_groups
def export_model(
    reference: Reference,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="By default NAME.margrave.")
    ] = None,
    *,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="The same as FILE.")
    ] = None,
    as_json: AsJson = False,
    connection: Connection,
) -> None:
    """Save one version as a file, which holds training rows."""
    name = reference.partition("@")[0]
    path = file or output or Path(f"{name}.margrave")
    if not (file or output) and path.exists():
        raise InvalidInput(f"{str(path)!r} exists; name it as FILE to replace it")
    with connection.starting() as connect:
        version = connect().export_model(reference, path)
    sentence = f"Exported {name}, version {version}, to {str(path)!r}."
    _done(sentence, as_json, name=name, version=version, file=str(path))


@app.command("import", cls=Command)
@with_groups
def import_model(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The name to store it under.")],
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An exported model.")],
    *,
    as_json: AsJson = False,
    connection: Connection,
) -> None:
    """Store an exported model as a new version."""
    with connection.starting() as connect:
        version = connect().import_model(name, file).version
    _done(f"Imported {name}, version {version}.", as_json, name=name, version=version)


@app.command("delete", cls=Command)
@with_groups
def delete_model(
    reference: Annotated[str, typer.Argument(metavar="NAME", help="NAME, or NAME@VERSION.")],
    version: Annotated[int | None, typer.Argument(metavar="[VERSION]", help="Its number.")] = None,
    *,
    as_json: AsJson = False,
    connection: Connection,
) -> None:
    """Delete one version for good."""
    name, selector = _split(reference, version)
    if not selector.isdecimal():
        raise InvalidInput(
            f"say which version to delete by its number, as in {name}@1; margrave models list "
            "shows them"
        )
    with connection.starting() as connect:
        connect().delete_model(name, int(selector))
    _done(f"Deleted {name}, version {selector}.", as_json, name=name, version=int(selector))


def _split(reference: str, version: int | None) -> tuple[str, str]:
    """The name, and the version as it was given after it or after "@"."""
    name, _, selector = reference.partition("@")
    if selector and version is not None:
        raise InvalidInput("give the version once: after '@', or as VERSION")
    return name, selector if version is None else str(version)
