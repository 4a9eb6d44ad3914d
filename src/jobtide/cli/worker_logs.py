"""`jobtide logs`."""

from __future__ import annotations

import time
from typing import Annotated

import typer

from jobtide.cli.lookup import (
    Context,
    Kubeconfig,
    Local,
    Name,
    Namespace,
    StateDir,
    fail_to_find,
    local_place,
    on_cluster,
    parse_name,
)
from jobtide.cli.output import fail


def logs(
    ctx: typer.Context,
    name: Name,
    failed: Annotated[
        bool,
        typer.Option(
            "--failed", help="Show only failed Jobs and pods, and the run before a restart."
        ),
    ] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on, also with workers that start later.")
    ] = False,
    tail: Annotated[
        int,
        typer.Option(
            min=-1, max=2**31, metavar="LINES", help="How many old lines of each log; -1 is all."
        ),
    ] = -1,
    since: Annotated[
        str, typer.Option(metavar="DURATION", help="Show only newer lines, as in 30s, 5m or 2h.")
    ] = "",
    container: Annotated[
        str, typer.Option("--container", "-c", help="The container, if not the worker.")
    ] = "",
    timestamps: Annotated[
        bool, typer.Option("--timestamps", help="Show when each line was written.")
    ] = False,
    max_log_requests: Annotated[
        int,
        typer.Option(min=1, metavar="PODS", help="How many pods to stream. Any more are polled."),
    ] = 20,
    namespace: Namespace = "",
    context: Context = "",
    kubeconfig: Kubeconfig = "",
    local: Local = False,
    state_dir: StateDir = None,
) -> None:
    """Print what the workers of a ScaledJob or a ScaledObject wrote.

    Each line starts with the name of its pod, or on this machine its Job. Exits with 1 if there is
    no such object or some log could not be read, and 2 if the cluster could not be asked.
    """
    from jobtide.cli.log_printer import printing
    from jobtide.kube.connect import connect
    from jobtide.tools.local.folders import stored_in
    from jobtide.tools.logs import cluster as in_cluster
    from jobtide.tools.logs import local as in_folder
    from jobtide.tools.logs.pod_reader import Shared
    from jobtide.tools.logs.request import Request, Sink
    from jobtide.tools.logs.workers import workers_of

    name, kinds, groups = parse_name(name)
    place = local_place(ctx.params, kinds, name)
    request = Request(
        failed=failed,
        follow=follow,
        tail=tail,
        since=_time_ago(since),
        container=container,
        timestamps=timestamps,
        most_streams=max_log_requests,
    )

    async def work(sink: Sink) -> bool:
        if place:
            if not (found := stored_in(place, namespace, name, groups)):
                fail_to_find("ScaledJob", name, f"in {place.root}", place)
            if place.note:
                sink.note(place.note)
            await in_folder.show_logs(name, found, request, sink)
            return True
        async with connect(context=context or None) as api:
            shared = Shared(api, namespace or api.namespace, request, sink)
            if not (workers := await workers_of(api, shared.namespace, name, kinds, groups)):
                what = " or ".join(kind.name for kind in kinds)
                fail_to_find(what, name, f"in namespace {shared.namespace}", None)
            return await in_cluster.show_logs(shared, name, workers)

    with printing(follow=follow) as printer:
        is_whole = on_cluster(ctx.params, lambda: work(printer))
    raise typer.Exit(0 if is_whole else 1)


def _time_ago(duration: str) -> float:
    from jobtide.api.durations import parse_duration

    try:
        seconds = parse_duration(duration or "0")
    except ValueError as error:
        fail(f"--since: got {duration[:80]!r}; {error}")
    return max(time.time() - seconds, 0) if seconds else 0
