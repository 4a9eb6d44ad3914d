"""A reconciler's report as a summary or an explanation.

Fields are copied one by one: the spec in a report can hold secrets.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from jobtide.controller.explanation import Finding, age, hints, live_trigger
from jobtide.scaledjob.explanation.diagnosis import blockers, remarks, verdict
from jobtide.scaledjob.explanation.facts import failures_of, pool_of, revisions_of, settings_of
from jobtide.scaledjob.explanation.model import Counts, Decision, Explanation, Pool, Summary
from jobtide.scaledjob.report import Report
from jobtide.scaledjob.status import conditions


def summarize(report: Report) -> Summary:
    stated, plan = conditions(report), report.plan
    state, why = verdict(blockers(report.ref, stated, plan.stuck), stated, plan.slots)
    return Summary(
        group=report.ref.group,
        namespace=report.ref.namespace,
        name=report.ref.name,
        source="operator",
        state=state,
        why=why,
        backlog=plan.backlog,
        slots=plan.slots,
        pool=_pool(report),
        max_replica_count=report.scaled_job.scaling.max_replicas if report.scaled_job else None,
    )


def explain(report: Report, now: float) -> Explanation:
    plan, totals, stated = report.plan, report.totals, conditions(report)
    decision = Decision(wanted=plan.wanted, arithmetic=plan.reason, age_seconds=age(report.at, now))
    return Explanation(
        **asdict(summarize(report)),
        **settings_of(report.scaled_job),
        generation=report.generation,
        triggers=tuple(live_trigger(trigger, now) for trigger in report.triggers),
        revisions=revisions_of(report.scaled_job, report.jobs, stated),
        busy_jobs=plan.busy,
        window=plan.window,
        decision=decision if report.triggers and not report.paused else None,
        counts=Counts(
            created=totals.created,
            succeeded=totals.succeeded,
            failed=totals.failed,
            refused=totals.refused,
        ),
        failures=failures_of((*report.departed_failures, *report.jobs), now),
        findings=(
            *blockers(report.ref, stated, plan.stuck),
            *remarks(report.ref, stated),
            *_unproven(report, now),
            *_hints(report),
            *(Finding("CheckSettings", str(warning)) for warning in report.warnings),
        ),
    )


def _pool(report: Report) -> Pool | None:
    pool, share = pool_of(report.scaled_job), report.plan.pool
    if not pool or not share or share.unavailable:
        return pool
    return replace(pool, share=share.share, used=share.pool_used, max_jobs=share.max_jobs)


def _hints(report: Report) -> Iterator[Finding]:
    if report.scaled_job:
        for trigger in report.triggers:
            yield from hints(trigger, report.scaled_job.scaling.polling_interval_s, "Jobs")


def _unproven(report: Report, now: float) -> Iterator[Finding]:
    job = next((job for job in report.jobs if job.name == report.plan.unproven), None)
    if not job or not report.scaled_job or report.plan.stuck:
        return
    late = now - report.scaled_job.scaling.startup_grace_s
    if any((pod.running_since or now) <= late for pod in job.pods):
        yield Finding(
            "NoEvidence",
            f"Job {job.name} runs past startupGrace, and nothing shows whether it has taken work",
            "If workers can hang, set activeDeadlineSeconds in jobTargetRef.",
        )
