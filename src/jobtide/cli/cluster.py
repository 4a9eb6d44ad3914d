"""`jobtide explain` and `jobtide top`, which find their cluster with kubectl's flags."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from jobtide.cli.options import RECURSION_LIMIT, Output
from jobtide.cli.output import console, echo, fail, print_json

if TYPE_CHECKING:
    from jobtide.tools.explain.kinds import Kind
    from jobtide.tools.explain.survey import Survey

T = TypeVar("T")

_COMPLETION_S = 5
_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")

Namespace = Annotated[
    str, typer.Option("--namespace", "-n", help="The namespace, if not that of the context.")
]
AllNamespaces = Annotated[
    bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
]
Context = Annotated[str, typer.Option("--context", help="The kubeconfig context to use.")]
Kubeconfig = Annotated[
    str, typer.Option("--kubeconfig", metavar="FILE", help="The kubeconfig file to use.")
]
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


def _query(
    flags: Mapping[str, Any], kinds: Sequence[Kind], work: Callable[[Survey], Awaitable[T]]
) -> T:
    """Run `work` on the cluster that a command's flags name, or fail with the reason."""
    import asyncio

    from jobtide.tools.explain.survey import FAILURES, open_survey

    for flag in ("namespace", "operator_namespace"):
        if flags.get(flag):
            _checked_name(flags[flag], f"--{flag.replace('_', '-')}")
    if flags.get("kubeconfig"):
        os.environ["KUBECONFIG"] = flags["kubeconfig"]

    async def run() -> T:
        async with open_survey(
            "" if flags.get("all_namespaces") else flags.get("namespace") or None,
            context=flags.get("context") or None,
            operator_namespace=flags.get("operator_namespace") or "",
            operator_url=flags.get("operator_url") or "",
            kinds=kinds,
        ) as survey:
            return await work(survey)

    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(RECURSION_LIMIT)
    try:
        return asyncio.run(run())
    except FAILURES as error:
        fail(error)
    finally:
        sys.setrecursionlimit(usual)


def _checked_name(name: str, what: str) -> str:
    if not _NAME.fullmatch(name):
        fail(f"{what}: {name[:80]!r} is not a Kubernetes name; use a-z, 0-9, - and .")
    return name


def _scope(survey: Survey) -> str:
    return f"namespace {survey.namespace}" if survey.namespace else "any namespace"


def _complete_name(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    # A shell has no place for an error in the middle of a line.
    with contextlib.suppress(typer.Exit, TimeoutError), contextlib.redirect_stderr(io.StringIO()):
        resource, slash, start = incomplete.rpartition("/")
        kinds = _kinds(resource.partition(".")[0])
        names = _query(ctx.params, kinds, lambda s: asyncio.wait_for(s.names(), _COMPLETION_S))
        return sorted({resource + slash + name for name in names if name.startswith(start)})
    return []


def explain(
    ctx: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="The name of a ScaledJob or a ScaledObject. For one kind only, write sj/NAME or"
            " so/NAME, and for one API group, so.keda.sh/NAME.",
            autocompletion=_complete_name,
        ),
    ],
    namespace: Namespace = "",
    all_namespaces: AllNamespaces = False,
    output: Output = "text",
    context: Context = "",
    kubeconfig: Kubeconfig = "",
    operator_namespace: OperatorNamespace = "",
    operator_url: OperatorUrl = "",
) -> None:
    """Say why a ScaledJob or a ScaledObject is, or is not, scaling.

    Exits with 1 if there is no such object, and 2 if the cluster could not be reached.
    """
    from jobtide.cli import explain_view

    name, kinds, groups = _parse(name)

    async def work(survey: Survey) -> None:
        listing = await survey.explain(name, groups)
        if not listing.items:
            what, hint = " or ".join(survey.kinds), "`jobtide top -A` lists them"
            fail("; ".join([f"no {what} {name} in {_scope(survey)}", *listing.notes, hint]), 1)
        if output == "json":
            print_json(listing)
        else:
            explain_view.show(listing)

    _query(ctx.params, kinds, work)


def _parse(given: str) -> tuple[str, list[Kind], tuple[str, ...]]:
    """`NAME`, or `KIND[.GROUP]/NAME` as `kubectl get -o name` prints it."""
    from jobtide.api.groups import GROUPS

    resource, _, name = given.rpartition("/")
    kind, _, group = resource.lower().partition(".")
    if not (kinds := _kinds(kind)) or group not in ("", *GROUPS):
        forms = "NAME, sj/NAME, so/NAME or so.GROUP/NAME"
        fail(f"got {given[:80]!r}; write {forms}, and give the namespace with -n")
    return _checked_name(name, "NAME"), kinds, (group,) if group else tuple(GROUPS)


def _kinds(word: str) -> list[Kind]:
    """Those that it names in any of kubectl's spellings. No word names all."""
    from jobtide.tools.explain.kinds import KINDS

    return [k for k in KINDS if word.lower() in ("", k.short, k.name.lower(), k.plural)]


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
) -> None:
    """Watch the backlog and the workers of every ScaledJob and ScaledObject.

    Press q to leave. In a pipe, the table is printed once.
    """
    from jobtide.cli import top_screen, top_view
    from jobtide.cli.columns import echo_notes
    from jobtide.controller.explanation import Listing

    if not (kinds := _kinds(kind)):
        fail(f"KIND: got {kind[:80]!r}; write sj or so, or leave it out for both")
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
                echo(f"No {'s or '.join(survey.kinds)}s in {_scope(survey)}.", err=True)
            echo_notes(listing.notes)

    _query(ctx.params, kinds, work)
