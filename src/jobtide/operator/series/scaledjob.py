"""jobtide's own series for each ScaledJob."""

from __future__ import annotations

from jobtide.controller.totals import Histogram
from jobtide.operator.series.family import MetricFamily, by, of_triggers, one
from jobtide.scaledjob.report import Report
from jobtide.scaledjob.status import conditions


def _slots(report: Report) -> dict[str, int]:
    slots = report.plan.slots
    return {"starting": slots.starting, "running": slots.running, "terminating": slots.terminating}


def _durations(report: Report) -> dict[str, Histogram]:
    both = {"succeeded": report.totals.successes, "failed": report.totals.failures}
    return {outcome: times for outcome, times in both.items() if times.count}


FAMILIES: tuple[MetricFamily[Report], ...] = (
    MetricFamily("jobtide_jobs", "gauge", "Slots in use, by state.", by("state", _slots)),
    MetricFamily(
        "jobtide_jobs_max",
        "gauge",
        "maxReplicaCount.",
        one(lambda r: r.scaled_job.scaling.max_replicas if r.scaled_job else None),
    ),
    MetricFamily(
        "jobtide_jobs_wanted",
        "gauge",
        "How many more Jobs the strategy last asked for, before any limit.",
        one(lambda r: None if r.plan.backlog is None else r.plan.wanted),
    ),
    MetricFamily(
        "jobtide_jobs_stuck",
        "gauge",
        "Jobs that cannot start, keep crashing, cannot end or take no work.",
        one(
            lambda r: (
                len(r.plan.stuck)
                if r.triggers and (r.plan.stuck or not r.plan.lookup_error)
                else None
            )
        ),
    ),
    MetricFamily(
        "jobtide_jobs_created",
        "counter",
        "Jobs that the API server stored.",
        one(lambda r: r.totals.created),
    ),
    MetricFamily(
        "jobtide_jobs_refused",
        "counter",
        "Creates that the API server refused.",
        one(lambda r: r.totals.refused),
    ),
    MetricFamily(
        "jobtide_jobs_finished",
        "counter",
        "Jobs seen to finish, by outcome.",
        by("outcome", lambda r: {"succeeded": r.totals.succeeded, "failed": r.totals.failed}),
    ),
    MetricFamily(
        "jobtide_job_start_seconds",
        "histogram",
        "From a Job's creation until its worker first ran.",
        one(lambda r: r.totals.waits if r.totals.waits.count else None),
    ),
    MetricFamily(
        "jobtide_job_duration_seconds",
        "histogram",
        "From a worker's first run until its Job ended, by outcome.",
        by("outcome", _durations),
    ),
    MetricFamily(
        "jobtide_scaledjob_ready",
        "gauge",
        "1 if the Ready condition is True, else 0.",
        one(lambda r: conditions(r)["Ready"][0] == "True"),
    ),
    MetricFamily("jobtide_scaledjob_paused", "gauge", "1 while paused.", one(lambda r: r.paused)),
    MetricFamily(
        "jobtide_scaledjob_backoff",
        "gauge",
        "1 while Jobs are started slowly, because they keep failing or doing nothing.",
        one(lambda r: bool(r.plan.backoff)),
    ),
    MetricFamily(
        "jobtide_scaledjob_limited",
        "gauge",
        "1, with the reason, while fewer Jobs are created than are wanted.",
        by("reason", lambda r: {r.limit.reason: 1} if r.limit else {}),
    ),
    *of_triggers("jobtide_trigger"),
)
