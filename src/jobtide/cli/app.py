"""The `jobtide` command. Each command imports what it needs when it runs, so help is quick."""

from __future__ import annotations

import os
import shlex
import sys
from typing import Annotated

import typer

from jobtide import __version__
from jobtide.cli import crds, demo, explain, migrate, operator, run, simulate, top, validate

app = typer.Typer(
    name="jobtide",
    help="Turn a queue's backlog into Jobs, on Kubernetes or on this machine.",
    no_args_is_help=True,
    # A traceback with local variables could show a credential.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(run.run)
app.command()(operator.operator)
app.command()(crds.crds)
app.command()(explain.explain)
app.command()(top.top)
app.command()(validate.validate)
app.command()(validate.schema)
app.command()(simulate.simulate)
app.command()(migrate.migrate)


@app.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        typer.echo(f"jobtide {__version__}")
        raise typer.Exit


def main() -> None:
    app()


def complete_for_kubectl() -> None:
    """kubectl runs `kubectl_complete-jobtide WORD...` and reads one candidate from each line."""
    words = sys.argv[1:] or [""]
    os.environ.update(
        _JOBTIDE_COMPLETE="complete_bash",
        COMP_WORDS=shlex.join(["jobtide", *words]),
        COMP_CWORD=str(len(words)),
    )
    app(prog_name="jobtide")
