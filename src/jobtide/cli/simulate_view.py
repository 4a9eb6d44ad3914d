"""What `jobtide simulate` prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import msgspec
from rich import box
from rich.table import Table

from jobtide.cli.output import console, counted, echo, print_json
from jobtide.tools.simulate.queue import Gauge
from jobtide.tools.simulate.scaledjob import comparison as jobs
from jobtide.tools.simulate.scaledjob.scenario import Scenario as JobScenario
from jobtide.tools.simulate.scaledobject import comparison as objects
from jobtide.tools.simulate.scaledobject.scenario import Scenario as ObjectScenario
from jobtide.tools.simulate.traffic import Timeline, TimeRange, Workers

_Outcome = jobs.Outcome | objects.Outcome

_WAITS = ("wait\np50", "wait\np95", "wait\nmax")
_WAIT_LEGEND = "wait: from a message's arrival until a worker takes it"


class Result(msgspec.Struct, frozen=True, kw_only=True):
    title: str
    assumptions: Sequence[str]
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    data: Mapping[str, object]
    panels: Sequence[tuple[str, str, Timeline]]
    line: str
    """What the chart draws beside the backlog."""


def print_as_json(result: Result) -> None:
    print_json(result.data)


def print_table(result: Result) -> None:
    first, *headings = result.headings
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column(first, no_wrap=True)
    for heading in headings:
        table.add_column(f" {heading}", justify="right", overflow="fold")
    for row in result.rows:
        table.add_row(*row)
    echo("\n".join([result.title, *result.assumptions, ""]))
    console().print(table)
    echo("\n".join(["", *result.notes]))


def job_result(scenario: JobScenario, runs: Sequence[jobs.Run]) -> Result:
    scaled_job, gauge, workers = scenario.scaled_job, scenario.gauge, scenario.workers
    scaling, outcomes = scaled_job.scaling, {run.outcome.strategy: run.outcome for run in runs}
    until = "at a time until the queue is empty" if workers.loops else "and exits when done"
    return Result(
        title=_title(scaled_job.ref.name, scenario.arrivals),
        assumptions=[
            _trigger(scaled_job.triggers[0].label, gauge, scaling.polling_interval_s),
            f"The target is {gauge.target:g} per Job, and the maximum is"
            f" {counted(scaling.max_replicas, 'Job')}.",
            *_workers(workers, until),
        ],
        headings=(
            *("strategy", "Jobs", "Jobs per\nmessage", *_WAITS),
            *("stranded", "idle\ntime", "peak\nJobs"),
        ),
        rows=[
            (
                name + "*" * (name == scaling.strategy),
                f"{o.jobs:,}",
                f"{o.jobs_per_message:.2f}",
                *_waits(o),
                f"{o.stranded:,}",
                f" {o.idle_pod_seconds:,.0f}s",
                f"{o.peak_jobs:,}",
            )
            for name, o in outcomes.items()
        ],
        notes=[
            "* the strategy in the manifest",
            _WAIT_LEGEND,
            f"stranded: messages that waited over {scenario.expected_wait_s:,.0f} s although there"
            " was room for a Job",
            "idle time: the total time that pods ran without a message",
            *_troubles(list(outcomes.items())),
        ],
        data={
            "scaledJob": scaled_job.ref.name,
            **_inputs(scenario),
            "strategies": list(outcomes.values()),
        },
        panels=[
            (name, f"{o.jobs:,} Jobs, {o.stranded:,} stranded, {_p95(o)}", run.timeline)
            for (name, o), run in zip(outcomes.items(), runs, strict=True)
        ],
        line="unfinished Jobs",
    )


def object_result(scenario: ObjectScenario, runs: Sequence[objects.Run]) -> Result:
    scaled_object, gauge = scenario.scaled_object, scenario.gauge
    modifiers, trigger = scaled_object.modifiers, scaled_object.external[0]
    outcomes = {r.outcome.group + "+label" * r.outcome.busy_label: r.outcome for r in runs}
    each = "" if (modifiers or trigger).metric_type == "Value" else " per replica"
    others = [f"Other triggers count nothing: {', '.join(scenario.left_out)}."]
    return Result(
        title=_title(scaled_object.ref.name, scenario.arrivals),
        assumptions=[
            _trigger(trigger.spec.label, gauge, scaled_object.polling_interval_s),
            *others * bool(scenario.left_out),
            f"The {'formula has a target of' if modifiers else 'target is'} {gauge.target:g}{each},"
            f" and the count goes from {scenario.first_replicas:,}"
            f" to at most {scaled_object.max_replicas:,}.",
            *_workers(
                scenario.workers, f"at a time, and has {scenario.grace_s:g} s to finish if removed"
            ),
        ],
        headings=(
            *("group", *_WAITS, "pod\ntime", "peak\npods"),
            *("busy\nremoved", "busy\nkilled", "writes"),
        ),
        rows=[
            (
                name + "*" * (name == scaled_object.ref.group),
                *_waits(o),
                f" {o.pod_seconds:,.0f}s",
                *(
                    f"{n:,}"
                    for n in (o.peak_pods, o.busy_pods_removed, o.busy_pods_killed, o.writes)
                ),
            )
            for name, o in outcomes.items()
        ],
        notes=[
            "* the group in the manifest",
            "+label: workers set jobtide.sh/busy, and take nothing while they are draining",
            _WAIT_LEGEND,
            "pod time: the total time that pods existed, until the last scale-in",
            "busy removed: pods that a scale-in took while they worked",
            "busy killed: those of them that did not finish in time",
            "writes: the operator's, to the count, the HPA and the pods",
            *_troubles(list(outcomes.items())),
        ],
        data={
            "scaledObject": scaled_object.ref.name,
            **_inputs(scenario),
            "graceSeconds": scenario.grace_s,
            "runs": list(outcomes.values()),
        },
        panels=[
            (name, f"{counted(o.busy_pods_removed, 'busy pod')} removed, {_p95(o)}", run.timeline)
            for (name, o), run in zip(outcomes.items(), runs, strict=True)
        ],
        line="pods",
    )


def _title(name: str, times: Sequence[float]) -> str:
    when = f"in {times[-1]:,.0f} s" if times[-1] else "at once"
    return f"{name}: {counted(len(times), 'message')} {when}"


def _trigger(label: str, gauge: Gauge, interval_s: float) -> str:
    lag = f", --lag {gauge.lag_s:g}s" if gauge.lag_s else ""
    return f"Trigger {label} (--evidence {gauge.evidence}{lag}) is polled every {interval_s:g} s."


def _workers(workers: Workers, until: str) -> tuple[str, str]:
    fails = f" {workers.failure_rate * 100:g}% of them fail." if workers.failure_rate else ""
    takes = f"{'holds' if workers.keeps else 'pops'} {counted(workers.batch, 'message')}"
    return (
        f"Pods are pending for {_shown(workers.pending_s)}, boot for {_shown(workers.boot_s)}"
        f" and work for {_shown(workers.work_s)}.{fails}",
        f"A worker {takes} {until}.",
    )


def _inputs(scenario: JobScenario | ObjectScenario) -> dict[str, object]:
    return {
        "messages": len(scenario.arrivals),
        "seed": scenario.seed,
        "trigger": scenario.gauge,
        "workers": scenario.workers,
    }


def _waits(outcome: _Outcome) -> list[str]:
    waits = (outcome.wait_p50_seconds, outcome.wait_p95_seconds, outcome.wait_max_seconds)
    return [" never" if wait is None else f" {wait:,.{int(wait < 1000)}f}s" for wait in waits]


def _p95(outcome: _Outcome) -> str:
    wait = outcome.wait_p95_seconds
    return "p95 wait endless" if wait is None else f"p95 wait {wait:g} s"


def _troubles(outcomes: Sequence[tuple[str, _Outcome]]) -> Iterator[str]:
    if full := [name for name, o in outcomes if o.reached_maximum]:
        yield f"reached maxReplicaCount: {', '.join(full)}"
    if left := [f"{name} {o.unfinished:,}" for name, o in outcomes if o.unfinished]:
        yield f"messages lost or never done: {', '.join(left)}"


def _shown(span: TimeRange) -> str:
    return f"{'-'.join(f'{end:g}' for end in sorted(set(span)))} s"
