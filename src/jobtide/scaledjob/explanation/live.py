"""A reconciler's report as a summary or an explanation.

Fields are copied one by one: the spec in a report can hold secrets.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import asdict

from jobtide.scaledjob.explanation.diagnosis import blockers, verdict
from jobtide.scaledjob.explanation.facts import revisions_of, settings_of
from jobtide.scaledjob.explanation.model import (
    Counts,
    Decision,
    Explanation,
    Finding,
    Summary,
    Trigger,
)
from jobtide.scaledjob.planner.wording import number
from jobtide.scaledjob.report import Report
from jobtide.scaledjob.status import conditions
from jobtide.triggers.reader import TriggerStatus

_POLLING = "polling only"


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
        max_replica_count=report.scaled_job.scaling.max_replicas if report.scaled_job else None,
    )


def explain(report: Report, now: float) -> Explanation:
    plan, totals = report.plan, report.totals
    decision = Decision(
        wanted=plan.wanted, arithmetic=plan.reason, age_seconds=_age(report.at, now)
    )
    return Explanation(
        **asdict(summarize(report)),
        **settings_of(report.scaled_job),
        generation=report.generation,
        triggers=tuple(_trigger(trigger, now) for trigger in report.triggers),
        revisions=revisions_of(report.scaled_job, report.jobs),
        busy_jobs=plan.busy,
        decision=decision if report.triggers else None,
        counts=Counts(
            created=totals.created,
            succeeded=totals.succeeded,
            failed=totals.failed,
            refused=totals.refused,
        ),
        findings=(
            *blockers(report.ref, conditions(report), plan.stuck),
            *_unproven(report, now),
            *(hint for trigger in report.triggers for hint in _hints(report, trigger)),
            *(Finding("CheckSettings", str(warning)) for warning in report.warnings),
        ),
    )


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


def _trigger(trigger: TriggerStatus, now: float) -> Trigger:
    seen = trigger.observation
    return Trigger(
        name=trigger.name,
        type=trigger.type,
        endpoint=trigger.endpoint,
        active=seen.active if seen else None,
        count=seen.count if seen else None,
        waiting=seen.waiting if seen else None,
        held=seen.held if seen else None,
        target=seen.target if seen else None,
        age_seconds=None if trigger.read_at is None else _age(trigger.read_at, now),
        wakeup=trigger.wakeup,
        error=trigger.error,
    )


def _hints(report: Report, trigger: TriggerStatus) -> Iterator[Finding]:
    """Causes of missing, late or surplus Jobs that are nobody's error."""
    seen = trigger.observation
    if not (seen and report.scaled_job):
        return
    scaling, name = report.scaled_job.scaling, f"trigger {trigger.name}"
    if seen.count > 0 and not seen.active:
        message = f"{name} counts {number(seen.count)}, which is not above its activation value"
        yield Finding("BelowActivation", message, "Lower that value to start Jobs sooner.")
    if cause := trigger.wakeup.startswith(_POLLING) and trigger.wakeup[len(_POLLING) :].strip(
        ":, "
    ):
        every = f"{number(scaling.polling_interval_s)} s"
        yield Finding(
            "NoWakeups",
            f"{name} gets no wake-ups ({cause}), so it polls instead: new work can wait {every}",
            "Mend that, or lower pollingInterval.",
        )
    if seen.blind_spot:
        message, _, advice = seen.blind_spot.partition(". ")
        yield Finding("BlindSpot", f"{name}: {message}", advice)


def _age(at: float, now: float) -> float:
    return round(max(now - at, 0), 3)
