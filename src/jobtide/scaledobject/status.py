"""A report as a ScaledObject's `status`, and the events that a change of status deserves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from jobtide.api.groups import KEDA
from jobtide.api.scaledobject.names import CHECK_FAILED, COMPOSITE_METRIC
from jobtide.api.status import Condition, Event, listed, seconds_of, stated, timestamp
from jobtide.controller.conditions import (
    events_for,
    fit_to_show,
    last_active_time,
    some,
    trigger_fields,
    when,
)
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.scaledobject.report import Report

UNSEEN_WORK_REFRESH_S = 60
"""How far `lastActiveTime` may lag behind work that was too brief for `Active` to show."""

_READY = ("True", "ScaledObjectReady", "the ScaledObject is valid and ready to scale")
_ONE_WAY = "there is no"
_UNANSWERED = (
    "jobtide can read the triggers, so if this lasts, check that it serves the external metrics API"
    " (the chart's externalMetrics.enabled) and that the APIService is available"
)
# The fields and conditions that follow a queue which keeps emptying.
_WAVERING = ("backlog", "busy", "lastActiveTime", "triggersActivity", "Active", "Limited")
_EVENTS = {
    ("Ready", "ScaledObjectReady"): ("Normal", "ScaledObjectReady"),
    ("Ready", CHECK_FAILED): ("Warning", CHECK_FAILED),
    ("Ready", "ErrorGettingCurrentReplicas"): ("Warning", CHECK_FAILED),
    ("Ready", "TriggerError"): ("Warning", "KEDAScalerFailed"),
    ("Ready", "PartialTriggerError"): ("Warning", "KEDAScalerFailed"),
    ("Ready", "FormulaError"): ("Warning", "KEDAMetricSourceFailed"),
    ("Ready", "UpdateFailed"): ("Warning", "ScaledObjectUpdateFailed"),
    ("Ready", "OtherWriter"): ("Warning", "ScaledObjectOtherWriter"),
    ("Ready", "WaitingForNamesake"): ("Normal", "ScaledObjectWaiting"),
    ("Paused", "ScaledObjectPaused"): ("Normal", "ScaledObjectPaused"),
    ("Paused", "ScaledObjectUnpaused"): ("Normal", "ScaledObjectUnpaused"),
    ("Fallback", "FallbackExists"): ("Normal", "ScaledObjectFallbackActivated"),
    ("Fallback", "NoFallbackFound"): ("Normal", "ScaledObjectFallbackDeactivated"),
    ("Warning", "CheckSettings"): ("Warning", "ScaledObjectWarning"),
}


def conditions(report: Report) -> dict[str, Condition]:
    plan = report.plan
    found = {
        "Ready": readiness(report),
        "Active": _active(report),
        "Fallback": ("True", "FallbackExists", "a trigger keeps failing, and has fallen back")
        if plan.in_fallback
        else ("False", "NoFallbackFound", "no trigger has fallen back"),
        "Paused": _paused(report),
        "Limited": when(plan.limit.reason, plan.limit.message)
        if plan.limit
        else ("False", "NotLimited", ""),
        "Warning": when("CheckSettings", some(map(str, report.warnings))),
    }
    if report.hpa and report.hpa.scaling_active:
        found["HPAActive"] = hpa_activity(*report.hpa.scaling_active, found["Ready"][0] == "True")
    return fit_to_show(found)


def status_of(report: Report, before: Manifest, now: float) -> Manifest:
    """Equal to `before` unless something changed."""
    plan, scaled_object, workload = report.plan, report.scaled_object, report.workload
    status: Manifest = {
        "observedGeneration": report.generation,
        "conditions": listed(conditions(report), before, report.generation, now),
        **trigger_fields(scaled_object.triggers if scaled_object else (), report.triggers),
        **_target_fields(report),
        **_metric_fields(report),
        "originalReplicaCount": report.original_replicas,
        "pausedReplicaCount": report.pause.replicas,
        "hpaName": report.hpa and report.hpa.name,
        "replicas": workload and workload.replicas,
        "busy": None if plan.is_blank else len(plan.busy),
        "backlog": None if plan.backlog is None else round(max(min(plan.backlog, 2**53), 0)),
    }
    active_at = plan.last_active_at
    # It needs no refresh while `Active` is true, since a restart takes that as work until then.
    status |= last_active_time(before, active_at or now, active=bool(plan.active))
    stored_at = seconds_of(status.get("lastActiveTime")) or -math.inf
    if active_at is not None and not plan.active and active_at > stored_at + UNSEEN_WORK_REFRESH_S:
        status["lastActiveTime"] = timestamp(active_at)
    return {key: value for key, value in status.items() if value is not None}


def wavers(before: Manifest, after: Manifest) -> bool:
    old, new = ({**each, "conditions": None, **stated(each)} for each in (before, after))
    return all(old.get(key) == new.get(key) for key in {*old, *new}.difference(_WAVERING))


def shows_whole_pause(status: Manifest) -> bool:
    value, _, message = stated(status).get("Paused", ("", "", ""))
    return value == "True" and not message.startswith(_ONE_WAY)


def events_between(
    before: Manifest, after: Manifest, notes: Iterable[Problem] = ()
) -> Iterator[Event]:
    """`notes` are told once for each edit."""
    yield from events_for(before, after, _EVENTS, _polling)
    # KEDA's CRD keeps no generation, so there a restart cannot be told from an edit.
    generation = after["observedGeneration"]
    if not stated(before) or before.get("observedGeneration", generation) != generation:
        yield from (Event("Normal", "KEDAScalerInfo", str(note)) for note in notes)


def _polling(stored: dict[str, Condition]) -> bool:
    idle = ("", CHECK_FAILED, "ErrorGettingCurrentReplicas", "WaitingForNamesake")
    return stored.get("Ready", ("", "", ""))[1] not in idle


def _target_fields(report: Report) -> Manifest:
    if not (report.scaled_object and report.resource):
        return {}
    target = report.scaled_object.target
    group, _, version = target.api_version.rpartition("/")
    names = {"group": group, "version": version, "kind": target.kind, "resource": report.resource}
    return {"scaleTargetKind": f"{target.api_version}.{target.kind}", "scaleTargetGVKR": names}


def _metric_fields(report: Report) -> Manifest:
    if not (scaled_object := report.scaled_object):
        return {}
    health = {
        name: {"numberOfFailures": count, "status": "Failing" if count else "Happy"}
        for name, count in zip(report.metric_names, report.failures, strict=False)
    }
    return {
        "externalMetricNames": list(report.metric_names) or None,
        "resourceMetricNames": [each.spec.type for each in scaled_object.resources] or None,
        "compositeScalerName": scaled_object.modifiers and COMPOSITE_METRIC,
        "health": health or None,
    }


def readiness(report: Report) -> Condition:
    if why := report.not_ready:
        return "False" if why.certain else "Unknown", why.reason, why.message
    if report.plan.standing_back:
        return "False", "OtherWriter", report.plan.other_writer
    if report.pause.whole:
        # The queue may be down for the very maintenance that the pause is for.
        return _READY
    if failing := [trigger for trigger in report.triggers if trigger.error]:
        message = some(f"trigger {trigger.name}: {trigger.error}" for trigger in failing)
        # As on KEDA, where a fallback at work is no reason for Flux to hold up a release.
        if report.ref.group == KEDA.name and _all_fell_back(report):
            return "True", "ScaledObjectReady", message
        if report.plan.active or (report.scaled_object and report.scaled_object.fallback):
            return "Unknown", "PartialTriggerError", message
        setup = any(trigger.setup_failed for trigger in failing)
        return "False", CHECK_FAILED if setup else "TriggerError", message
    if error := next((metric.error for metric in report.plan.metrics if metric.error), ""):
        return "False", "FormulaError", f"spec.advanced.scalingModifiers.formula: {error}"
    return _READY


def _all_fell_back(report: Report) -> bool:
    return report.plan.in_fallback and all(metric.known for metric in report.plan.metrics)


def _active(report: Report) -> Condition:
    plan = report.plan
    if plan.active is None:
        return "Unknown", "UnknownState", "the backlog is not known"
    if plan.active:
        forced = report.scaled_object and report.scaled_object.force_active
        return "True", "ScalerActive", "activation is forced" if forced else "a trigger is active"
    if plan.cooldown_ends_at is not None:
        return "False", "ScalerCooldown", "no trigger is active, and the cooldown is running"
    return "False", "ScalerNotActive", "no trigger is active"


def _paused(report: Report) -> Condition:
    if not (pause := report.pause):
        return "False", "ScaledObjectUnpaused", "not paused"
    if pause.whole:
        at = "as it is" if pause.replicas is None else f"at {pause.replicas}"
        return "True", "ScaledObjectPaused", f"the count stays {at}"
    ways = ["scale-in"] * pause.scale_in + ["scale-out"] * pause.scale_out
    return "True", "ScaledObjectPaused", f"{_ONE_WAY} {' or '.join(ways)}"


def hpa_activity(status: str, reason: str, message: str, ready: bool) -> Condition:
    if status == "True":
        return "True", "HPAActive", "the HPA is scaling"
    if reason == "ScalingDisabled":
        return "True", reason, "the HPA rests while there are no replicas"
    if reason == "FailedGetExternalMetric" and ready:
        message = f"{_UNANSWERED}: {message}"
    return "False", reason or "HPAMetricsUnavailable", f"the HPA cannot scale: {message}"
