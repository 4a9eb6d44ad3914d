"""What `jobtide simulate` prints."""

from __future__ import annotations

import msgspec
from rich import box
from rich.table import Table

from jobtide.cli.output import console, counted, echo
from jobtide.tools.simulate.comparison import Outcome
from jobtide.tools.simulate.scenario import Scenario
from jobtide.tools.simulate.world import Span

_HEADINGS = (
    *("Jobs", "Jobs per\nmessage", "wait\np50", "wait\np95", "wait\nmax"),
    *("stranded", "idle\npod-s", "peak\nJobs"),
)


def title(scenario: Scenario) -> str:
    times = scenario.arrivals
    when = f"in {times[-1]:,.0f} s" if times[-1] else "at once"
    return f"{scenario.scaled_job.ref.name}: {counted(len(times), 'message')} {when}"


def print_json(scenario: Scenario, outcomes: list[Outcome]) -> None:
    result = {
        "scaledJob": scenario.scaled_job.ref.name,
        "messages": len(scenario.arrivals),
        "seed": scenario.seed,
        "trigger": scenario.gauge,
        "workers": scenario.workers,
        "strategies": outcomes,
    }
    echo(msgspec.json.format(msgspec.json.encode(result)).decode())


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
            f" {o.idle_pod_seconds:,.0f}",
            f"{o.peak_jobs:,}",
        )
    echo(f"{title(scenario)}\n{_assumptions(scenario)}\n")
    console().print(table)
    echo("\n* the manifest's strategy")
    echo(f"stranded: waited over {scenario.prompt_s:,.0f} s while a slot was free")
    if full := [o.strategy for o in outcomes if o.reached_maximum]:
        echo(f"reached maxReplicaCount: {', '.join(full)}")
    if left := [f"{o.strategy} {o.unfinished:,}" for o in outcomes if o.unfinished]:
        echo(f"messages lost or never done: {', '.join(left)}")


def _assumptions(scenario: Scenario) -> str:
    gauge, workers, scaling = scenario.gauge, scenario.workers, scenario.scaled_job.scaling
    lag = f", lagging {gauge.lag_s:g} s" if gauge.lag_s else ""
    fails = f", {workers.failure_rate * 100:g}% fail" if workers.failure_rate else ""
    return (
        f"trigger {scenario.scaled_job.triggers[0].label}: evidence {gauge.evidence}{lag},"
        f" {gauge.target:g} per Job, polled every {scaling.polling_interval_s:g} s,"
        f" at most {counted(scaling.max_replicas, 'Job')}\n"
        f"workers {'keep' if workers.keeps else 'pop'} {workers.batch}"
        f"{' in a loop' if workers.loops else ''}: pending {_shown(workers.pending_s)},"
        f" boot {_shown(workers.boot_s)}, work {_shown(workers.work_s)}{fails}"
    )


def _shown(span: Span) -> str:
    return f"{'-'.join(f'{end:g}' for end in sorted(set(span)))} s"
