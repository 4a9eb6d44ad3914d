"""jobtide's own series for each ScaledJob."""

from __future__ import annotations

from collections import Counter

from jobtide.controller.totals import Histogram
from jobtide.operator.series.family import MetricFamily, Samples, by, labels_of, of_triggers, one
from jobtide.scaledjob.report import Report
from jobtide.scaledjob.status import conditions


def _slots(report: Report) -> dict[str, int]:
    slots = report.plan.slots
    return {"starting": slots.starting, "running": slots.running, "terminating": slots.terminating}


def _durations(report: Report) -> dict[str, Histogram]:
    both = {"succeeded": report.totals.successes, "failed": report.totals.failures}
    return {outcome: times for outcome, times in both.items() if times.count}


def _waiting(report: Report) -> Counter[str]:
    plan = report.plan
    # A pool that cannot be used is a fault, and no wait for capacity.
    for_pool = 0 if plan.pool and plan.pool.fault else plan.pool_wanted
    return Counter[str](wait.reason for _, wait in plan.waiting) + Counter(Pool=for_pool)


def _canary(report: Report) -> Samples:
    if canary := report.plan.canary:
        state = {"phase": canary.phase, "revision": canary.revision, "reason": canary.cause}
        yield labels_of(report.ref, proven=canary.proven, **state), 1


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
        "jobtide_jobs_waiting",
        "gauge",
        "Jobs that wait for capacity, by reason, while any do.",
        by("reason", _waiting),
        only=lambda r: r.plan.waiting or r.plan.pool_wanted,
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
        "jobtide_jobs_deleted",
        "counter",
        "Jobs that jobtide deleted, by reason, from the first of each.",
        by("reason", lambda r: r.deleted),
        only=lambda r: r.deleted,
    ),
    MetricFamily(
        "jobtide_job_start_seconds",
        "histogram",
        "From a Job's creation until its worker first ran.",
        one(lambda r: r.totals.waits),
        only=lambda r: r.totals.waits.count,
    ),
    MetricFamily(
        "jobtide_job_duration_seconds",
        "histogram",
        "From a worker's first run until its Job ended, by outcome.",
        by("outcome", _durations),
        only=_durations,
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
        only=lambda r: r.limit,
    ),
    MetricFamily(
        "jobtide_scaledjob_canary",
        "gauge",
        "1, with its state, while a canary rollout is under way or has failed.",
        _canary,
        only=lambda r: r.plan.canary,
    ),
    MetricFamily(
        "jobtide_scaledjob_canary_failures",
        "gauge",
        "The canaries of that rollout that have failed. The third ends it.",
        one(lambda r: r.plan.canary.failures if r.plan.canary else None),
        only=lambda r: r.plan.canary,
    ),
    MetricFamily(
        "jobtide_scaledjob_window_used",
        "gauge",
        "1 while a cron window with oncePerWindow has had all of its Jobs.",
        one(lambda r: 1),
        only=lambda r: r.plan.window,
    ),
    *of_triggers("jobtide_trigger"),
)
