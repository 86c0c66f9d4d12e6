"""The tree of commands."""

import os
import sys
from typing import Annotated

import typer

from margrave.cli import models
from margrave.cli.fit import fit
from margrave.cli.groups import with_groups
from margrave.cli.help import Command, Group
from margrave.cli.predict import predict
from margrave.cli.score import score
from margrave.cli.sweep import sweep
from margrave.extras import require

app = typer.Typer(
    cls=Group,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Try: margrave fit examples/penguins.csv --target species",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"margrave {version('margrave')}")
        raise typer.Exit


@app.callback()
def margrave(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train, store and serve max-margin and Parzen Bayes classifiers."""


for command in (fit, predict, score, sweep):
    app.command(cls=Command)(with_groups(command))


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def serve(context: typer.Context) -> None:
    """Run the gRPC server."""
    require("server", "numba", "cvxopt", "obstore", "grpc_health")
    # The server takes this process's place, so signals reach it directly.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "margrave_server", *context.args])


app.add_typer(models.app, name="models")
