"""`jobtide migrate`."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from jobtide.cli.options import FILES
from jobtide.cli.output import counted, echo, echo_findings, fail


def migrate(
    paths: Annotated[list[str], FILES],
    write: Annotated[
        bool, typer.Option("--write", "-w", help="Replace the files instead of printing.")
    ] = False,
) -> None:
    """Rewrite KEDA's manifests for the jobtide.sh API group.

    It keeps comments and order, and lists what will behave differently. Exits with 1 if an object
    had to be left as it is.
    """
    from jobtide.manifests.files import read_sources
    from jobtide.tools.migrate import migration
    from jobtide.tools.migrate.saving import save

    if write and "-" in paths:
        fail("standard input cannot be written back; name files, or leave out --write")
    files = migration.migrate(read_sources(paths, is_template=True))
    if not any(file.source.documents or file.findings or file.steers_build for file in files):
        fail("the input holds no Kubernetes object")
    findings = migration.summary(files)
    echo_findings(findings)
    if any(file.text is None for file in files):
        fail("nothing was migrated; fix the errors above, or leave those files out", 1)
    if write:
        save(files)
    elif any(file.is_named and file.steers_build for file in files):
        fail(
            "nothing is printed for a Kustomize build, since its files lack the patches;"
            " use --write, or `kustomize build DIR | jobtide migrate -`"
        )
    else:
        sys.stdout.buffer.write(migration.joined(files).encode())
        sys.stdout.flush()
    objects = counted(sum(file.migrated for file in files), "object")
    echo(f"{objects} migrated{'' if write else '; no file is changed without --write'}", err=True)
    raise typer.Exit(any(finding.severity == "error" for finding in findings))
