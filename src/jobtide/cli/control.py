"""`jobtide pause`, `resume` and `retry`, which annotate the objects that they are given."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from jobtide.cli.lookup import AllNamespaces, Context, Kubeconfig, Namespace, complete_name
from jobtide.cli.options import DryRun
from jobtide.cli.output import fail

if TYPE_CHECKING:
    from jobtide.cli.batch import Batch
    from jobtide.tools.control.selection import Found

_LONGEST_REASON = 200

Names = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="NAME",
        help="ScaledJobs or ScaledObjects, as NAME, sj NAME, so/NAME or so.keda.sh/NAME. With"
        " --all, -A or -l, give nothing, or only a kind such as sj.",
        autocompletion=complete_name,
        show_default=False,
    ),
]
Everything = Annotated[bool, typer.Option("--all", help="Take all in the namespace.")]
Selector = Annotated[
    str, typer.Option("--selector", "-l", help="Take those with these labels, such as team=media.")
]


def pause(
    ctx: typer.Context,
    names: Names = None,
    namespace: Namespace = "",
    all_namespaces: AllNamespaces = False,
    everything: Everything = False,
    selector: Selector = "",
    reason: Annotated[
        str, typer.Option(help="Why. `jobtide resume` tells one pause from another by it.")
    ] = "",
    replicas: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=10**9 - 1,
            metavar="COUNT",
            help="Scale ScaledObjects to this count, even if that ends busy pods. Without it, their"
            " pods go on working.",
        ),
    ] = None,
    wait: Annotated[
        bool,
        typer.Option(
            "--wait", help="Wait until the operator has seen the pause and running work has ended."
        ),
    ] = False,
    timeout: Annotated[
        str,
        typer.Option(
            metavar="DURATION", help="Wait, but no longer than this, such as 10m. 0 is no limit."
        ),
    ] = "",
    dry_run: DryRun = False,
    context: Context = "",
    kubeconfig: Kubeconfig = "",
) -> None:
    """Stop scaling. Running Jobs finish, and the backlog is still shown.

    Exits with 1 if an object failed or the wait timed out, and 2 if the cluster could not be
    reached.
    """
    from jobtide.api.common import check_seconds
    from jobtide.manifests.fields import Checker
    from jobtide.scaledobject.status import shows_whole_pause
    from jobtide.tools.control import changes
    from jobtide.tools.control.annotating import Change
    from jobtide.tools.control.waiting import Wait

    check = Checker()
    timeout_s = check_seconds(timeout or None, "--timeout", check)
    if check.errors:
        fail(check.errors[0])
    _check_reason(reason)
    now, doubted = _now(), set()

    def decide(found: Found) -> Change:
        if shows_whole_pause(found.status) and not changes.pause_of(found).whole:
            doubted.add(found)
        return changes.pause(found, reason=reason, replicas=replicas, now=now)

    async def work(batch: Batch, chosen: list[Found]) -> None:
        # A successor goes first, or it would start to work when its namesake is paused.
        paused = await batch.annotate(chosen, decide)
        if (wait or timeout) and not dry_run:
            # A successor counts the work that was handed over to it, and KEDA may be gone.
            covered = {e for e in paused if changes.has_handed_over(e) and e.successor in paused}
            waits = [Wait(each, each in doubted) for each in paused if each not in covered]
            await batch.wait(waits, timeout_s or None)

    _run(ctx, work)


def resume(
    ctx: typer.Context,
    names: Names = None,
    namespace: Namespace = "",
    all_namespaces: AllNamespaces = False,
    everything: Everything = False,
    selector: Selector = "",
    reason: Annotated[
        str, typer.Option(help="Undo only the pauses that were made with this --reason.")
    ] = "",
    force: Annotated[
        bool, typer.Option("--force", help="Undo a pause whatever its reason, but no handover.")
    ] = False,
    one_way: Annotated[
        bool,
        typer.Option(
            "--one-way", help="Also undo a ScaledObject's paused-scale-in and paused-scale-out."
        ),
    ] = False,
    dry_run: DryRun = False,
    context: Context = "",
    kubeconfig: Kubeconfig = "",
) -> None:
    """Scale again after a pause.

    With --all, -A or -l, it leaves those that were paused already when `jobtide pause` picked them
    that way, or were paused by name since, and says so. Exits with 1 if an object failed, and 2 if
    the cluster could not be reached.
    """
    from jobtide.tools.control import changes

    _check_reason(reason)
    decide = functools.partial(changes.resume, reason=reason, force=force, one_way=one_way)

    async def work(batch: Batch, chosen: list[Found]) -> None:
        # A successor goes last, or it would work until its namesake is resumed.
        successors = {each.successor for each in chosen}
        await batch.annotate(sorted(chosen, key=successors.__contains__), decide)

    _run(ctx, work)


def retry(
    ctx: typer.Context,
    names: Names = None,
    namespace: Namespace = "",
    all_namespaces: AllNamespaces = False,
    everything: Everything = False,
    selector: Selector = "",
    dry_run: DryRun = False,
    context: Context = "",
    kubeconfig: Kubeconfig = "",
) -> None:
    """End a backoff now, or try a failed canary again.

    A ScaledObject stops standing back for another writer, and tries failed requests again. Exits
    with 1 if an object failed, and 2 if the cluster could not be reached.
    """
    from jobtide.tools.control import changes

    decide = functools.partial(changes.retry, now=_now())
    _run(ctx, lambda batch, chosen: batch.annotate(chosen, decide))


def _run(ctx: typer.Context, work: Callable[[Batch, list[Found]], Awaitable[object]]) -> None:
    from jobtide.cli.batch import run_batch

    run_batch(ctx.params, work)


def _now() -> str:
    """Fine enough to differ from one command to the next."""
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"


def _check_reason(reason: str) -> None:
    if len(reason) > _LONGEST_REASON or not reason.isprintable():
        fail(f"--reason: use one line of at most {_LONGEST_REASON} characters")
