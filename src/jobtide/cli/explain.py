"""`jobtide explain`."""

from __future__ import annotations

import contextlib
import io
from typing import TYPE_CHECKING, Annotated

import typer

from jobtide.cli import cluster_options as flags
from jobtide.cli.options import Output
from jobtide.cli.output import fail, print_json

if TYPE_CHECKING:
    from jobtide.tools.explain.survey import Survey

_KINDS = ("", "sj", "scaledjob", "scaledjobs")
_COMPLETION_S = 5


def _complete_name(ctx: typer.Context, incomplete: str) -> list[str]:
    import asyncio

    # A shell has no place for an error in the middle of a line.
    with contextlib.suppress(typer.Exit, TimeoutError), contextlib.redirect_stderr(io.StringIO()):
        names = flags.query_cluster(
            ctx.params, lambda s: asyncio.wait_for(s.names(), _COMPLETION_S)
        )
        return sorted({name for name in names if name.startswith(incomplete)})
    return []


def explain(
    ctx: typer.Context,
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="The ScaledJob's name. To look in one API group only, write sj.keda.sh/NAME.",
            autocompletion=_complete_name,
        ),
    ],
    namespace: flags.Namespace = "",
    all_namespaces: flags.AllNamespaces = False,
    output: Output = "text",
    context: flags.Context = "",
    kubeconfig: flags.Kubeconfig = "",
    operator_namespace: flags.OperatorNamespace = "",
    operator_url: flags.OperatorUrl = "",
) -> None:
    """Say why a ScaledJob is, or is not, starting Jobs.

    Exits with 1 if there is no such ScaledJob, and 2 if the cluster could not be reached.
    """
    from jobtide.cli import explain_view

    name, groups = _parse(name)

    async def work(survey: Survey) -> None:
        listing = await survey.explain(name, groups)
        if not listing.items:
            fail(f"no ScaledJob {name} in {flags.scope(survey)}; `jobtide top -A` lists them", 1)
        if output == "json":
            print_json(listing)
        else:
            explain_view.show(listing)

    flags.query_cluster(ctx.params, work)


def _parse(given: str) -> tuple[str, tuple[str, ...]]:
    """`NAME`, or `KIND[.GROUP]/NAME` as `kubectl get -o name` prints it."""
    from jobtide.api.groups import GROUPS

    resource, _, name = given.rpartition("/")
    kind, _, group = resource.lower().partition(".")
    if kind not in _KINDS or group not in ("", *GROUPS):
        fail(f"got {given[:80]!r}; write NAME or sj.GROUP/NAME, and give the namespace with -n")
    return flags.checked_name(name, "NAME"), (group,) if group else tuple(GROUPS)
