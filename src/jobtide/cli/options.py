"""Arguments and options that several commands take."""

from __future__ import annotations

from typing import Annotated, Literal

import typer

from jobtide.cli.output import fail

# The API server stores JSON up to 10,000 levels deep, and one such object must not fail a list.
RECURSION_LIMIT = 12_000

FILES = typer.Argument(metavar="FILE", help="Files, folders, or - for standard input.")
Output = Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option(help="The format of the log.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], typer.Option(help="The least severity to log.")
]


def parse_groups(text: str) -> tuple[str, ...]:
    from jobtide.api.groups import GROUPS

    names = tuple(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if unknown := [name for name in names if name not in GROUPS]:
        fail(f"--groups: got {unknown[0]!r}; use {' or '.join(GROUPS)}, or both with a comma")
    return names
