"""A reconciler's report as a summary or an explanation."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledobject.names import FORCE_ACTIVATION_ANNOTATION
from jobtide.controller.explanation import Finding, age, hints, live_trigger
from jobtide.scaledobject.explanation.diagnosis import diagnosed
from jobtide.scaledobject.explanation.facts import from_spec
from jobtide.scaledobject.explanation.model import Counts, Decision, Explanation, Hpa, Summary
from jobtide.scaledobject.planner.snapshot import Stage
from jobtide.scaledobject.report import Report
from jobtide.scaledobject.status import conditions


def summarize(report: Report) -> Summary:
    return msgspec.convert(explain(report, report.at), Summary, from_attributes=True)


def explain(report: Report, now: float) -> Explanation:
    plan, workload, totals = report.plan, report.workload, report.totals
    item = from_spec(
        report.ref,
        report.generation,
        report.scaled_object,
        report.pause,
        report.failures,
        "operator",
    )
    triggers = tuple([live_trigger(trigger, now) for trigger in report.triggers])
    if item.formula:
        result = plan.metrics[0].value if plan.metrics else None
        item = replace(item, formula=replace(item.formula, result=result))
        triggers = tuple([replace(trigger, target=None, active=None) for trigger in triggers])
    if workload:
        # With replicas and no pods, it may be that its /scale gives no selector.
        seen = workload.pods or not workload.replicas
        ready = sum(pod.stage is Stage.READY for pod in workload.pods) if seen else None
        item = replace(item, replicas=workload.replicas, ready_pods=ready)
    decision = Decision(goal=plan.goal, arithmetic=plan.reason, age_seconds=age(report.at, now))
    ends_at = plan.cooldown_ends_at
    item = replace(
        item,
        backlog=plan.backlog,
        wanted=plan.wanted,
        busy=None if plan.is_blank else len(plan.busy),
        triggers=triggers,
        hpa=_hpa(report),
        decision=None if plan.is_blank else decision,
        cooldown_left_seconds=None if ends_at is None else age(now, ends_at),
        busy_pods=tuple(sorted(plan.busy)),
        overdue_pods=tuple(sorted(plan.overdue)),
        draining_pods=tuple(sorted(plan.draining)),
        counts=Counts(
            scale_outs=totals.scale_outs, scale_ins=totals.scale_ins, refused=totals.refused
        ),
    )
    return diagnosed(item, conditions(report), _further(report, item))


def _hpa(report: Report) -> Hpa | None:
    if not report.hpa:
        return None
    if not (bounds := report.plan.hpa):
        return Hpa(name=report.hpa.name)
    return Hpa(name=report.hpa.name, min_replicas=bounds.low, max_replicas=bounds.high)


def _further(report: Report, item: Explanation) -> Iterator[Finding]:
    plan = report.plan
    if scaled_object := report.scaled_object:
        if scaled_object.force_active:
            advice = f"To let it rest, remove the annotation {FORCE_ACTIVATION_ANNOTATION}."
            yield Finding("ForcedActive", "activation is forced", advice)
        # Activation matters only while the count may rest, and a formula has its own.
        starts = "replicas" if scaled_object.rest_replicas is not None and not plan.active else ""
        if (formula := item.formula) and starts and formula.result:
            message = f"the formula gives {formula.result:g}, which is not above activationTarget"
            yield Finding("BelowActivation", message, "Lower that value to start replicas sooner.")
        for trigger in report.triggers:
            yield from hints(trigger, scaled_object.polling_interval_s, "" if formula else starts)
    yield from (Finding("CheckSettings", str(warning)) for warning in report.warnings)
