"""The `jobtide` command. Each command imports what it needs when it runs, so help is quick."""

from __future__ import annotations

import functools
import os
import shlex
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
import typer.core

from jobtide import __version__
from jobtide.cli import (
    cluster,
    control,
    demo,
    migrate,
    operator,
    run,
    simulate,
    start,
    validate,
    worker_logs,
)
from jobtide.cli.output import fail

app = typer.Typer(
    name="jobtide",
    help="Scale Jobs and Deployments from a queue's backlog, or run Jobs on this machine.",
    no_args_is_help=True,
    # A traceback with local variables could show a credential.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(typer.core.TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """kubectl's `--dry-run` takes a value, and a flag of Typer's cannot."""
        spellings = dict.fromkeys(("--dry-run=client", "--dry-run=server"), "--dry-run")
        return super().parse_args(ctx, [spellings.get(word, word) for word in args])


def _add(command: Callable[..., None]) -> None:
    @app.command(cls=_Command)
    @functools.wraps(command)
    def reporting_errors(**flags: object) -> None:
        from jobtide.manifests.problems import InputError

        try:
            command(**flags)
        except InputError as error:
            fail(error)


_add(demo.demo)
_add(run.run)
_add(operator.operator)
_add(operator.crds)
_add(cluster.explain)
_add(cluster.top)
_add(worker_logs.logs)
_add(control.pause)
_add(control.resume)
_add(control.retry)
_add(start.start)
_add(validate.validate)
_add(validate.schema)
_add(simulate.simulate)
_add(migrate.migrate)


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
