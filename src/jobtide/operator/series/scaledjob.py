"""jobtide's own series for each ScaledJob."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from jobtide.controller.totals import Histogram
from jobtide.operator.series.family import MetricFamily, Objects, itself
from jobtide.scaledjob.report import Report
from jobtide.scaledjob.status import readiness

_OBJECTS = Objects[Report]("ScaledJob")
_EACH = _OBJECTS.each
_LIMITS = _OBJECTS.having(lambda r: r.limit, reason=lambda limit: limit.reason)
_CANARIES = _OBJECTS.having(
    lambda r: r.plan.canary,
    phase=lambda canary: canary.phase,
    proven=lambda canary: canary.proven,
    reason=lambda canary: canary.cause,
    revision=lambda canary: canary.revision,
)


def _slots(report: Report) -> dict[str, int]:
    slots = report.plan.slots
    return {"starting": slots.starting, "running": slots.running, "terminating": slots.terminating}


def _outcomes(report: Report) -> dict[str, int]:
    return {"succeeded": report.totals.succeeded, "failed": report.totals.failed}


def _durations(report: Report) -> dict[str, Histogram]:
    both = ("succeeded", report.totals.successes), ("failed", report.totals.failures)
    return {outcome: times for outcome, times in both if times}


def _waiting(report: Report) -> Mapping[str, int]:
    plan = report.plan
    if not (plan.waiting or plan.pool_wanted):
        return {}
    # A pool that cannot be used is a fault, and no wait for capacity.
    for_pool = 0 if plan.pool and plan.pool.fault else plan.pool_wanted
    return Counter[str](wait.reason for _, wait in plan.waiting) + Counter(Pool=for_pool)


FAMILIES: tuple[MetricFamily[Report], ...] = (
    _OBJECTS.by("state", _slots).gauge("jobtide_jobs", "Slots in use, by state.", itself),
    _EACH.gauge(
        "jobtide_jobs_max",
        "maxReplicaCount.",
        lambda r: r.scaled_job.scaling.max_replicas if r.scaled_job else None,
    ),
    _EACH.gauge(
        "jobtide_jobs_wanted",
        "How many more Jobs the strategy last asked for, before any limit.",
        lambda r: None if r.plan.backlog is None else r.plan.wanted,
    ),
    _EACH.gauge(
        "jobtide_jobs_stuck",
        "Jobs that cannot start, keep crashing, cannot end or take no work.",
        lambda r: (
            len(r.plan.stuck) if r.triggers and (r.plan.stuck or not r.plan.lookup_error) else None
        ),
    ),
    _OBJECTS.by("reason", _waiting).gauge(
        "jobtide_jobs_waiting", "Jobs that wait for capacity, by reason, while any do.", itself
    ),
    _EACH.counter(
        "jobtide_jobs_created", "Jobs that the API server stored.", lambda r: r.totals.created
    ),
    _EACH.counter(
        "jobtide_jobs_refused", "Creates that the API server refused.", lambda r: r.totals.refused
    ),
    _OBJECTS.by("outcome", _outcomes).counter(
        "jobtide_jobs_finished", "Jobs seen to finish, by outcome.", itself
    ),
    _OBJECTS.by("reason", lambda r: r.deleted).counter(
        "jobtide_jobs_deleted",
        "Jobs that jobtide deleted, by reason, from the first of each.",
        itself,
    ),
    _EACH.family(
        "jobtide_job_start_seconds",
        "histogram",
        "From a Job's creation until its worker first ran.",
        lambda r: r.totals.waits or None,
    ),
    _OBJECTS.by("outcome", _durations).family(
        "jobtide_job_duration_seconds",
        "histogram",
        "From a worker's first run until its Job ended, by outcome.",
        itself,
    ),
    _EACH.gauge(
        "jobtide_scaledjob_ready",
        "1 if the Ready condition is True, else 0.",
        lambda r: readiness(r)[0] == "True",
    ),
    _EACH.gauge("jobtide_scaledjob_paused", "1 while paused.", lambda r: r.paused),
    _EACH.gauge(
        "jobtide_scaledjob_backoff",
        "1 while Jobs are started slowly, because they keep failing or doing nothing.",
        lambda r: bool(r.plan.backoff),
    ),
    _LIMITS.gauge(
        "jobtide_scaledjob_limited",
        "1, with the reason, while fewer Jobs are created than are wanted.",
        lambda _: 1,
    ),
    _CANARIES.gauge(
        "jobtide_scaledjob_canary",
        "1, with its state, while a canary rollout is under way or has failed.",
        lambda _: 1,
    ),
    _EACH.gauge(
        "jobtide_scaledjob_canary_failures",
        "The canaries of that rollout that have failed. The third ends it.",
        lambda r: r.plan.canary.failures if r.plan.canary else None,
    ),
    _EACH.gauge(
        "jobtide_scaledjob_window_used",
        "1 while a cron window with oncePerWindow has had all of its Jobs.",
        lambda r: 1 if r.plan.window else None,
    ),
    *_OBJECTS.of_triggers("jobtide_trigger"),
)
