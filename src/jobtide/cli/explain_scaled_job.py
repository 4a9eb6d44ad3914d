"""What the screen of `explain` says of a ScaledJob: its Jobs, and the decision."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from jobtide.cli.columns import duration, figure, some_names, table
from jobtide.cli.output import counted
from jobtide.scaledjob.explanation.model import Explanation, Pool

_SLOTS = ("STARTING", "RUNNING", "TERMINATING")


def settings(item: Explanation) -> list[str | None]:
    return [
        item.group,
        item.strategy and f"strategy {item.strategy}",
        item.rollout and f"{item.rollout} rollout",
    ]


def slots(item: Explanation) -> list[Text]:
    rows = [(f"{r.revision[:10]} {r.role}".strip(), r.slots) for r in item.revisions]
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
        yield "Pool", _pool(pool)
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


def _pool(pool: Pool) -> str:
    said = f"{pool.name}, with weight {pool.weight}"
    if pool.max_jobs is None:
        return said
    share = f"its share is {figure(pool.share)} of {counted(pool.max_jobs, 'slot')}"
    return f"{said}; {share}, and all members hold {figure(pool.used)}"
