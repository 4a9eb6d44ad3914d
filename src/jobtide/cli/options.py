"""Arguments and options that several commands take."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

# The API server stores JSON up to 10,000 levels deep, and one such object must not fail a list.
RECURSION_LIMIT = 12_000

FILES = typer.Argument(metavar="FILE", help="Files, folders, or - for standard input.")
Output = Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Have the API server check it, and change nothing.")
]
LogFormat = Annotated[Literal["text", "json"], typer.Option(help="The format of the log.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], typer.Option(help="The least severity to log.")
]
