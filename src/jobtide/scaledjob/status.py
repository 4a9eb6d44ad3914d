"""A report as a ScaledJob's `status`, and the events that a change of status deserves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jobtide.api.groups import KEDA
from jobtide.api.status import Condition, Event, listed, stated
from jobtide.controller.conditions import (
    events_for,
    fit_to_show,
    last_active_time,
    some,
    trigger_fields,
    when,
)
from jobtide.controller.polls import spread
from jobtide.manifests.values import Manifest
from jobtide.scaledjob.canary_status import canary_condition, canary_events
from jobtide.scaledjob.capacity_status import capacity_condition
from jobtide.scaledjob.planner.arithmetic import within
from jobtide.scaledjob.report import Report

INACTIVE = "no trigger is active"
ONLY_SPARES = "no trigger shows work, and minReplicaCount keeps spare Jobs"

# `lastActiveTime` is written when activity starts or ends, and this often between,
_ACTIVE_REFRESH_S = 600
# unless it is still younger than this when its time comes.
_ACTIVE_FRESH_S = 540
_EVENTS = {
    ("Ready", "ScaledJobReady"): ("Normal", "ScaledJobReady"),
    ("Ready", "ScaledJobCheckFailed"): ("Warning", "ScaledJobCheckFailed"),
    ("Ready", "TriggerError"): ("Warning", "KEDAScalerFailed"),
    ("Ready", "PartialTriggerError"): ("Warning", "KEDAScalerFailed"),
    ("Ready", "RolloutHeld"): ("Warning", "ScaledJobRolloutHeld"),
    ("Ready", "RecordUnavailable"): ("Warning", "ScaledJobRecordUnavailable"),
    ("Ready", "WaitingForNamesake"): ("Normal", "ScaledJobWaiting"),
    ("Active", "ScalerActive"): ("Normal", "ScaledJobActive"),
    ("Active", "ScalerNotActive"): ("Normal", "ScaledJobInactive"),
    ("Paused", "ScaledJobPaused"): ("Normal", "ScaledJobPaused"),
    ("Paused", "ScaledJobUnpaused"): ("Normal", "ScaledJobUnpaused"),
    ("Limited", "CreateRefused"): ("Warning", "KEDAJobCreateFailed"),
    ("Limited", "PoolUnavailable"): ("Warning", "ScaledJobPoolUnavailable"),
    ("Canary", "CanaryProving"): ("Normal", "ScaledJobCanaryProving"),
    ("Canary", "CanaryFailed"): ("Warning", "ScaledJobCanaryFailed"),
    ("WaitingForCapacity", "Node"): ("Normal", "ScaledJobWaitingForCapacity"),
    ("WaitingForCapacity", "Admission"): ("Normal", "ScaledJobWaitingForCapacity"),
    ("WaitingForCapacity", "Pool"): ("Normal", "ScaledJobWaitingForCapacity"),
    ("Backoff", "JobsKeepEnding"): ("Warning", "ScaledJobBackoff"),
    ("Stuck", "JobsNotStarting"): ("Warning", "ScaledJobStuck"),
    ("Stuck", "JobsNotTaking"): ("Warning", "ScaledJobStuck"),
    ("Warning", "CheckSettings"): ("Warning", "ScaledJobWarning"),
}


def conditions(report: Report) -> dict[str, Condition]:
    plan = report.plan
    only_silent = all(why.reason == "Silent" for _, why in plan.stuck)
    unproven = plan.unproven and f"nothing shows whether Job {plan.unproven} has taken any"
    why_active = ONLY_SPARES if plan.only_spares else "there is work to do"
    active = why_active, plan.unstarted, unproven
    found = {
        "Ready": readiness(report),
        "Active": {
            True: ("True", "ScalerActive", "; ".join(filter(None, active))),
            False: ("False", "ScalerNotActive", "; ".join(filter(None, (INACTIVE, plan.window)))),
            None: ("Unknown", "UnknownState", "the backlog is not known"),
        }[plan.active],
        "Paused": ("True", "ScaledJobPaused", "no Job is created or deleted")
        if report.paused
        else ("False", "ScaledJobUnpaused", "not paused"),
        "Limited": when(report.limit.reason, report.limit.message)
        if report.limit
        else ("False", "NotLimited", ""),
        "Backoff": when("JobsKeepEnding", plan.backoff),
        "Stuck": when(
            "JobsNotTaking" if only_silent else "JobsNotStarting",
            some(f"Job {name}: {why.reason}: {why.message}" for name, why in plan.stuck),
        ),
        "Warning": when("CheckSettings", some(map(str, report.warnings))),
    }
    # These are left out unless they apply, since most ScaledJobs never have them.
    rare = {
        "Canary": canary_condition(report),
        "WaitingForCapacity": capacity_condition(plan.waiting, report.limit),
        "OutdatedJobs": _maybe_idle(plan.maybe_idle),
    }
    found |= {kind: condition for kind, condition in rare.items() if condition}
    if plan.lookup_error and not plan.stuck:
        found["Stuck"] = ("Unknown", "LookUpFailed", plan.lookup_error)
    if report.ref.group == KEDA.name:
        found["Fallback"] = ("Unknown", "", "")
    return fit_to_show(found)


def status_of(report: Report, before: Manifest, now: float) -> Manifest:
    """Equal to `before` unless something changed."""
    plan = report.plan
    status: Manifest = {
        "observedGeneration": report.generation,
        "conditions": listed(conditions(report), before, report.generation, now),
        "starting": plan.slots.starting,
        "running": plan.slots.running,
        "terminating": plan.slots.terminating,
        **trigger_fields(report.scaled_job.triggers if report.scaled_job else (), report.triggers),
    }
    if report.outdated is not None:
        status["outdated"] = report.outdated
    if plan.backlog is not None:
        status["backlog"] = round(within(plan.backlog, 2**53))
    stale_at = last_refresh(spread(str(report.ref)), now) - _ACTIVE_FRESH_S
    return status | last_active_time(before, now, active=bool(plan.active), stale_at=stale_at)


def last_refresh(phase: float, now: float) -> int:
    """When `lastActiveTime` last fell due. Phases differ, so a fleet's writes do not bunch."""
    return int(now) - (int(now) + int(phase * _ACTIVE_REFRESH_S)) % _ACTIVE_REFRESH_S


def events_between(before: Manifest, after: Manifest) -> Iterator[Event]:
    yield from events_for(before, after, _EVENTS, _polling)
    yield from canary_events(stated(before), stated(after))


def _polling(stored: dict[str, Condition]) -> bool:
    idle = ("", "ScaledJobCheckFailed", "WaitingForNamesake", "Draining", "Removed")
    return stored.get("Ready", ("", "", ""))[1] not in idle


def _maybe_idle(names: Sequence[str]) -> Condition | None:
    if not names:
        return None
    unknown = "these outdated Jobs may be idle and take new work, and the triggers cannot tell"
    return "True", "MayBeIdle", f"{unknown}: {some(sorted(names))}"


def readiness(report: Report) -> Condition:
    if why := report.not_ready:
        return "False" if why.certain else "Unknown", why.reason, why.message
    failing = [trigger for trigger in report.triggers if trigger.error]
    if not failing:
        return "True", "ScaledJobReady", "the ScaledJob is valid and ready to scale"
    message = some(f"trigger {trigger.name}: {trigger.error}" for trigger in failing)
    if report.paused:
        # The queue may be down for the very maintenance that it was paused for.
        return "True", "ScaledJobReady", message
    if any(trigger.observation and trigger.observation.active for trigger in report.triggers):
        return "Unknown", "PartialTriggerError", message
    setup = any(trigger.setup_failed for trigger in failing)
    return "False", "ScaledJobCheckFailed" if setup else "TriggerError", message
