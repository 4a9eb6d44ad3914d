"""What `jobtide simulate` prints."""

from __future__ import annotations

from rich import box
from rich.table import Table

from jobtide.cli.output import console, counted, echo, print_json
from jobtide.tools.simulate.comparison import Outcome
from jobtide.tools.simulate.scenario import Scenario
from jobtide.tools.simulate.simulation import TimeRange

_HEADINGS = (
    *("Jobs", "Jobs per\nmessage", "wait\np50", "wait\np95", "wait\nmax"),
    *("stranded", "idle\ntime", "peak\nJobs"),
)
_LEGEND = """
* the strategy in the manifest
wait: from a message's arrival until a worker takes it
stranded: messages that waited over {:,.0f} s although there was room for a Job
idle time: the total time that pods ran without a message"""


def title(scenario: Scenario) -> str:
    times = scenario.arrivals
    when = f"in {times[-1]:,.0f} s" if times[-1] else "at once"
    return f"{scenario.scaled_job.ref.name}: {counted(len(times), 'message')} {when}"


def print_as_json(scenario: Scenario, outcomes: list[Outcome]) -> None:
    result = {
        "scaledJob": scenario.scaled_job.ref.name,
        "messages": len(scenario.arrivals),
        "seed": scenario.seed,
        "trigger": scenario.gauge,
        "workers": scenario.workers,
        "strategies": outcomes,
    }
    print_json(result)


def print_table(scenario: Scenario, outcomes: list[Outcome]) -> None:
    scaling = scenario.scaled_job.scaling
    table = Table("strategy", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    for heading in _HEADINGS:
        table.add_column(f" {heading}", justify="right", overflow="fold")
    for o in outcomes:
        waits = (o.wait_p50_seconds, o.wait_p95_seconds, o.wait_max_seconds)
        table.add_row(
            o.strategy + "*" * (o.strategy == scaling.strategy),
            f"{o.jobs:,}",
            f"{o.jobs_per_message:.2f}",
            *(" never" if wait is None else f" {wait:,.1f}s" for wait in waits),
            f"{o.stranded:,}",
            f" {o.idle_pod_seconds:,.0f}s",
            f"{o.peak_jobs:,}",
        )
    echo(f"{title(scenario)}\n{_assumptions(scenario)}\n")
    console().print(table)
    echo(_LEGEND.format(scenario.expected_wait_s))
    if full := [o.strategy for o in outcomes if o.reached_maximum]:
        echo(f"reached maxReplicaCount: {', '.join(full)}")
    if left := [f"{o.strategy} {o.unfinished:,}" for o in outcomes if o.unfinished]:
        echo(f"messages lost or never done: {', '.join(left)}")


def _assumptions(scenario: Scenario) -> str:
    gauge, workers, scaling = scenario.gauge, scenario.workers, scenario.scaled_job.scaling
    lag = f", --lag {gauge.lag_s:g}s" if gauge.lag_s else ""
    fails = f" {workers.failure_rate * 100:g}% of them fail." if workers.failure_rate else ""
    return (
        f"Trigger {scenario.scaled_job.triggers[0].label} (--evidence {gauge.evidence}{lag})"
        f" is polled every {scaling.polling_interval_s:g} s.\n"
        f"The target is {gauge.target:g} per Job, and the maximum is"
        f" {counted(scaling.max_replicas, 'Job')}.\n"
        f"Pods are pending for {_shown(workers.pending_s)}, boot for {_shown(workers.boot_s)}"
        f" and work for {_shown(workers.work_s)}.{fails}\n"
        f"A worker {'holds' if workers.keeps else 'pops'} {counted(workers.batch, 'message')}"
        f"{' at a time until the queue is empty' if workers.loops else ' and exits when done'}."
    )


def _shown(span: TimeRange) -> str:
    return f"{'-'.join(f'{end:g}' for end in sorted(set(span)))} s"
