"""`jobtide start`."""

from __future__ import annotations

from typing import Annotated

import typer

from jobtide.cli.lookup import (
    Context,
    Kubeconfig,
    Namespace,
    complete_name,
    on_cluster,
    parse_name,
    require_cluster,
)
from jobtide.cli.options import DryRun
from jobtide.cli.output import echo, fail


def start(
    ctx: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="The name of a ScaledJob. For one API group, write sj.keda.sh/NAME.",
            autocompletion=complete_name,
        ),
    ],
    namespace: Namespace = "",
    env: Annotated[
        list[str] | None,
        typer.Option(
            "--env",
            "-e",
            metavar="KEY=VALUE",
            help="Set a variable of the worker container to this literal text. It may be repeated.",
            show_default=False,
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            help="Start it even while the ScaledJob is paused or its template has failed as a"
            " canary. The maximum and the pool still hold.",
        ),
    ] = False,
    dry_run: DryRun = False,
    context: Context = "",
    kubeconfig: Kubeconfig = "",
) -> None:
    """Run one Job of a ScaledJob now. It counts as a slot.

    Exits with 1 if no Job was created, and 2 if the cluster could not be reached.
    """
    import asyncio

    from jobtide.kube.client import ApiError
    from jobtide.kube.connect import connect
    from jobtide.tools.control import selection, starting
    from jobtide.tools.control.changes import in_charge

    name, kinds, groups = parse_name(name)
    if not (kinds := [kind for kind in kinds if kind.name == "ScaledJob"]):
        fail("a ScaledObject has no Jobs; name a ScaledJob")
    variables = _variables(env or [])
    require_cluster(ctx.params, kinds, name)

    async def work() -> starting.Started:
        async with connect(context=context or None) as api:
            try:
                named = await selection.named(api, namespace or api.namespace, name, kinds, groups)
            except selection.Declined as error:
                fail(error, 1)
            found = in_charge(named)
            try:
                return await starting.start(api, found, variables, force=force, dry_run=dry_run)
            except (ApiError, selection.Declined) as error:
                unreached = isinstance(error, ApiError) and error.is_unreachable
                fail(f"{found}: {error}", 2 if unreached else 1)
            except asyncio.CancelledError:
                echo("\nInterrupted. The Job may have been created.", err=True)
                raise

    started = on_cluster(ctx.params, work)
    for warning in started.warnings:
        echo(f"warning: {warning}", err=True, colour="yellow")
    echo(f"job.batch/{started.name} created{' (server dry run)' if dry_run else ''}")


def _variables(given: list[str]) -> dict[str, str]:
    """A value may be a secret, so no message shows one."""
    variables = {}
    for number, pair in enumerate(given, 1):
        key, equals, text = pair.partition("=")
        if not (key and equals):
            fail(f"--env: number {number} is not KEY=VALUE")
        if pair != pair.encode(errors="replace").decode():
            fail(f"--env: number {number} is not UTF-8 text")
        variables[key] = text
    return variables
