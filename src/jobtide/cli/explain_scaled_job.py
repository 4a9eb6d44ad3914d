"""What the screen of `explain` says of a ScaledJob: its Jobs, and the decision."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from jobtide.cli.columns import duration, figure, some_names, table
from jobtide.cli.output import counted
from jobtide.scaledjob.explanation.model import Explanation

_SLOTS = ("STARTING", "RUNNING", "TERMINATING")


def settings(item: Explanation) -> list[str | None]:
    return [
        item.group,
        item.strategy and f"strategy {item.strategy}",
        item.rollout and f"{item.rollout} rollout",
    ]


def slots(item: Explanation) -> list[Text]:
    rows = [(f"{r.revision} {r.role}".strip(), r.slots) for r in item.revisions]
    if not rows and item.slots and item.slots.total:
        rows = [("all", item.slots)]
    cells = [(name, *map(str, (s.starting, s.running, s.terminating))) for name, s in rows]
    return table(("REVISION", *_SLOTS), cells, right=_SLOTS) if rows else []


def facts(item: Explanation) -> Iterator[tuple[str, str]]:
    if decision := item.decision:
        jobs = counted(decision.wanted, "more Job") if decision.wanted else "no more Jobs"
        when = f"{duration(decision.age_seconds)} ago"
        yield "Decision", f"Wants {jobs} ({when}): {decision.arithmetic}"
    elif item.backlog is not None:
        yield "Backlog", figure(item.backlog)
    in_use = figure(item.slots.total if item.slots else None)
    most = "" if item.max_replica_count is None else f" of {item.max_replica_count}"
    least = f", minimum {item.min_replica_count}" if item.min_replica_count else ""
    yield "Slots", f"{in_use}{most} in use{least}"
    if pool := item.pool:
        share = f"weight {pool.weight}, a share of {figure(pool.share)}"
        in_use = f"{figure(pool.used)} of {figure(pool.max_jobs)} slots in use by all members"
        yield "Pool", f"{pool.name}: {share}; {in_use}"
    if item.window and item.window != item.why:
        yield "Window", item.window
    if item.busy_jobs is not None:
        names = some_names(item.busy_jobs)
        yield "Busy", names or "no Job is named by a trigger as holding work"
    if counts := item.counts:
        is_local = item.source == "runner"
        by = "" if is_local else " by Kubernetes"
        refused = f", {counts.refused} refused{by}" if counts.refused else ""
        since = "the runner started" if is_local else "this operator took over"
        ended = f"{counts.succeeded} succeeded, {counts.failed} failed"
        yield "Jobs", f"{counts.created} created, {ended}{refused} since {since}"
