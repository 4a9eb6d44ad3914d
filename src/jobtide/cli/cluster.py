"""`jobtide explain` and `jobtide top`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from jobtide.cli.lookup import (
    AllNamespaces,
    Context,
    Kubeconfig,
    Local,
    Name,
    Namespace,
    StateDir,
    fail_to_find,
    kinds_named,
    local_place,
    parse_name,
    query,
)
from jobtide.cli.options import Output
from jobtide.cli.output import console, echo, fail, print_json

if TYPE_CHECKING:
    from jobtide.tools.explain.survey import Survey

OperatorNamespace = Annotated[
    str,
    typer.Option(
        "--operator-namespace",
        envvar="JOBTIDE_OPERATOR_NAMESPACE",
        help="The namespace of the operator's pods. By default, jobtide searches for them.",
    ),
]
OperatorUrl = Annotated[
    str,
    typer.Option(
        "--operator-url",
        metavar="URL",
        envvar="JOBTIDE_OPERATOR_URL",
        help="The operator's metrics address, such as one from kubectl port-forward.",
    ),
]


def _scope(survey: Survey) -> str:
    where = f"in namespace {survey.namespace}" if survey.namespace else "in any namespace"
    return survey.place or where


def explain(
    ctx: typer.Context,
    name: Name,
    namespace: Namespace = "",
    all_namespaces: AllNamespaces = False,
    output: Output = "text",
    context: Context = "",
    kubeconfig: Kubeconfig = "",
    operator_namespace: OperatorNamespace = "",
    operator_url: OperatorUrl = "",
    local: Local = False,
    state_dir: StateDir = None,
) -> None:
    """Say why a ScaledJob or a ScaledObject is, or is not, scaling.

    Exits with 1 if there is no such object, and 2 if the cluster could not be reached.
    """
    from jobtide.cli import explain_view

    name, kinds, groups = parse_name(name)
    place = local_place(ctx.params, kinds, name)

    async def work(survey: Survey) -> None:
        listing = await survey.explain(name, groups)
        if not listing.items:
            fail_to_find(" or ".join(survey.kinds), name, _scope(survey), place, *listing.notes)
        if output == "json":
            print_json(listing)
        else:
            explain_view.show(listing)

    query(ctx.params, kinds, place, work)


def top(
    ctx: typer.Context,
    kind: Annotated[
        str,
        typer.Argument(
            metavar="[KIND]",
            help="Show only ScaledJobs (sj) or ScaledObjects (so).",
            show_default=False,
        ),
    ] = "",
    namespace: Namespace = "",
    all_namespaces: AllNamespaces = False,
    output: Output = "text",
    sort_by: Annotated[
        Literal["name", "backlog", "jobs", "replicas"],
        typer.Option(help="The order of the rows. The last two both count Jobs and replicas."),
    ] = "name",
    interval: Annotated[float, typer.Option(help="Seconds between updates.")] = 2,
    once: Annotated[bool, typer.Option("--once", help="Print the table and exit.")] = False,
    context: Context = "",
    kubeconfig: Kubeconfig = "",
    operator_namespace: OperatorNamespace = "",
    operator_url: OperatorUrl = "",
    local: Local = False,
    state_dir: StateDir = None,
) -> None:
    """Watch the backlog and the workers of every ScaledJob and ScaledObject.

    Press q to leave. In a pipe, the table is printed once.
    """
    from jobtide.cli import top_screen, top_view
    from jobtide.cli.columns import echo_notes
    from jobtide.controller.explanation import Listing

    if not (kinds := kinds_named(kind)):
        fail(f"KIND: got {kind[:80]!r}; write sj or so, or leave it out for both")
    if not 0.2 <= interval <= 3600:
        fail("--interval: use 0.2 to 3600 seconds")

    async def work(survey: Survey) -> None:
        listing, terminal = await survey.summaries(), console()
        is_mixed = len({item.namespace for item in listing.items} - {""}) > 1
        table = top_view.TopTable(sort_by, with_namespaces=all_namespaces or is_mixed)
        if output == "json":
            print_json(Listing(table.ordered(listing.items), listing.notes))
        elif not once and sys.stdout.isatty() and not terminal.is_dumb_terminal:
            await top_screen.watch(survey, listing, table, terminal, interval)
        else:
            if listing.items:
                terminal.print(table.whole(listing.items), soft_wrap=True)
            else:
                echo(f"No {'s or '.join(survey.kinds)}s {_scope(survey)}.", err=True)
            echo_notes(listing.notes)

    query(ctx.params, kinds, local_place(ctx.params, kinds), work)
