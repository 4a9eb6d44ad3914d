"""`jobtide validate` and `jobtide schema`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from jobtide.cli.options import FILES, Output
from jobtide.cli.output import counted, echo, echo_findings, fail, print_json


def validate(
    paths: Annotated[list[str] | None, FILES] = None,
    filenames: Annotated[
        list[str] | None, typer.Option("--filename", "-f", help="The same as FILE, as in kubectl.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    local: Annotated[
        bool, typer.Option("--local", help="Check for `jobtide run`, not for a cluster.")
    ] = False,
    server: Annotated[
        bool, typer.Option("--server", help="Also send them to the cluster as a dry run.")
    ] = False,
    context: Annotated[
        str | None, typer.Option("--context", help="The kubeconfig context for --server.")
    ] = None,
    namespace: Annotated[
        str, typer.Option("--namespace", "-n", help="The namespace of objects that name none.")
    ] = "",
    output: Output = "text",
    as_json: Annotated[bool, typer.Option("--json", help="The same as -o json.")] = False,
) -> None:
    """Check manifests, and name every problem with its line and fix.

    Exits with 0 if they are valid, 1 if they are not, and 2 if they could not be checked.
    """
    from jobtide.manifests.files import read_sources
    from jobtide.tools.validate.report import validate_sources

    if not (paths or filenames):
        fail("name a file or a folder, or - for standard input")
    if server and local:
        fail("--local checks for this machine and --server for a cluster; choose one")
    if context and not server:
        fail("--context has no effect offline; add --server")
    sources = read_sources([*(paths or ()), *(filenames or ())])
    # A pipe whose first command failed must not pass.
    if not any(source.documents or source.findings for source in sources):
        fail("the input holds no Kubernetes object")
    if server:
        import asyncio

        from jobtide.tools.validate.server import validate_on_server

        report = asyncio.run(validate_on_server(sources, namespace=namespace, context=context))
    else:
        report = validate_sources(sources, namespace=namespace, local=local)

    findings = report.findings()
    errors = sum(finding.severity == "error" for finding in findings)
    warnings = len(findings) - errors
    is_valid = not (findings if strict else errors)
    if as_json or output == "json":
        result = {
            "valid": is_valid,
            "checked": len(report.checked),
            "skipped": report.skipped,
            "errors": errors,
            "warnings": warnings,
            "findings": findings,
        }
        print_json(result)
    else:
        echo_findings(findings, err=False)
        skipped = f" ({report.skipped} of other kinds skipped)" if report.skipped else ""
        echo(
            f"{counted(len(report.checked), 'object')} checked{skipped}:"
            f" {counted(errors, 'error')}, {counted(warnings, 'warning')}",
            colour="green" if is_valid else "red",
        )
    raise typer.Exit(0 if is_valid else 1)


def schema() -> None:
    """Print a JSON Schema of the manifests, for editors."""
    from jobtide.tools.validate.json_schema import json_schema

    typer.echo(json.dumps(json_schema(), indent=1))
