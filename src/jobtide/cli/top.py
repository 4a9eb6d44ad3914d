"""`jobtide top`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from jobtide.cli import cluster_options as flags
from jobtide.cli.options import Output
from jobtide.cli.output import console, echo, fail, print_json

if TYPE_CHECKING:
    from jobtide.tools.explain.survey import Survey


def top(
    ctx: typer.Context,
    namespace: flags.Namespace = "",
    all_namespaces: flags.AllNamespaces = False,
    output: Output = "text",
    sort_by: Annotated[
        Literal["name", "backlog", "jobs"], typer.Option(help="The order of the rows.")
    ] = "name",
    interval: Annotated[float, typer.Option(help="Seconds between updates.")] = 2,
    once: Annotated[bool, typer.Option("--once", help="Print the table and exit.")] = False,
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
    operator_namespace: flags.OperatorNamespace = "",
    operator_url: flags.OperatorUrl = "",
) -> None:
    """Watch every ScaledJob's backlog and Jobs.

    Press q to leave. In a pipe, the table is printed once.
    """
    from jobtide.cli import top_screen, top_view
    from jobtide.cli.columns import echo_notes
    from jobtide.scaledjob.explanation.model import Listing

    if not 0.2 <= interval <= 3600:
        fail("--interval: use 0.2 to 3600 seconds")

    async def work(survey: Survey) -> None:
        listing, terminal = await survey.summaries(), console()
        table = top_view.TopTable(sort_by, with_namespaces=all_namespaces)
        if output == "json":
            print_json(Listing(table.ordered(listing.items), listing.notes))
        elif not once and sys.stdout.isatty() and not terminal.is_dumb_terminal:
            await top_screen.watch(survey, listing, table, terminal, interval)
        else:
            if listing.items:
                terminal.print(table.whole(listing.items), soft_wrap=True)
            else:
                echo(f"No ScaledJobs in {flags.scope(survey)}.", err=True)
            echo_notes(listing.notes)

    flags.query_cluster(ctx.params, work)
