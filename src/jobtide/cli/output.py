"""Print text that came from manifests, queues or servers without letting it drive the terminal."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, NoReturn

import typer

if TYPE_CHECKING:
    from rich.console import Console

    from jobtide.manifests.files import Finding

_SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}


def safe(text: object, *, keep: str = "") -> str:
    """`text` on one line, with each control character that is not in `keep` spelled out."""
    from jobtide.runtime.redaction import CONTROLS

    return re.sub(CONTROLS, lambda c: c[0] if c[0] in keep else ascii(c[0])[1:-1], str(text))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def wants_colour(*, err: bool = False) -> bool:
    stream = sys.stderr if err else sys.stdout
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def echo(text: object = "", *, err: bool = False, colour: str | None = None) -> None:
    """Print text, which may have several lines."""
    shown = safe(text, keep="\n\t")
    typer.echo(
        typer.style(shown, fg=colour) if colour else shown, err=err, color=wants_colour(err=err)
    )


def print_json(value: object) -> None:
    import msgspec

    # All but printable ASCII is escaped, so that this too is safe in a terminal.
    typer.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def fail(message: object, code: int = 2) -> NoReturn:
    """Print an error and end the command."""
    echo(f"error: {message}", err=True, colour="red")
    raise typer.Exit(code)


def echo_findings(findings: Iterable[Finding], *, err: bool = True) -> None:
    """One line each, starting with `file:line:`, which editors and CI logs turn into links."""
    for finding in findings:
        parts = (
            typer.style(safe(f"{finding.file}:{finding.line}"), bold=True),
            typer.style(finding.severity, fg=_SEVERITY_COLOURS[finding.severity], bold=True),
            safe(finding.object),
            finding.field and typer.style(safe(finding.field), bold=True),
            safe(finding.message),
        )
        typer.echo(": ".join(filter(None, parts)), err=err, color=wants_colour(err=err))


def console() -> Console:
    """A Rich console that reads no markup. Rich lets escape codes through, so use `safe` too."""
    from rich.console import Console

    return Console(
        markup=False,
        emoji=False,
        highlight=False,
        color_system="auto" if wants_colour() else None,
    )
