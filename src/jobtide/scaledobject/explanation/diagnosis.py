"""From a ScaledObject's conditions to a word for its state, what is wrong, and what to do."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from jobtide.api.groups import PAUSED_ANNOTATION
from jobtide.api.scaledobject import names
from jobtide.api.status import Condition
from jobtide.controller.explanation import ABSENT, BUG_ADVICE, TRIGGER_ADVICE, Finding
from jobtide.scaledobject.explanation.model import Explanation

_NO_NEED = "Nothing, unless the pods should be done by now. A lower maxReplicaCount overrules them."
_REASONS = {
    names.CHECK_FAILED: (
        "NotReady",
        "Put right what the message names; `jobtide validate` finds most such faults before they"
        " are applied.",
    ),
    "ErrorGettingCurrentReplicas": (
        "NotReady",
        "Give the operator the right that the message names. It is retried by itself.",
    ),
    "InternalError": ("NotReady", BUG_ADVICE),
    "TriggerError": ("TriggerError", TRIGGER_ADVICE),
    "PartialTriggerError": ("TriggerError", TRIGGER_ADVICE),
    "FallbackExists": ("Fallback", TRIGGER_ADVICE),
    "FormulaError": ("FormulaError", "Change the formula so that it gives a number every time."),
    "UpdateFailed": (
        "Refused",
        "Look at the operator's rights, admission policies and the API server's health. It is"
        " retried by itself.",
    ),
    "OtherWriter": ("OtherWriter", "Leave the count to one of the two, as the message says."),
    "WaitingForNamesake": (
        "Waiting",
        "To hand over: kubectl annotate scaledobjects.keda.sh {name} -n {namespace} --overwrite"
        f" {PAUSED_ANNOTATION}=true {names.PAUSED_REPLICAS_ANNOTATION}-",
    ),
    "ScaledObjectPaused": (
        "Paused",
        "To resume: jobtide resume so.{group}/{name} -n {namespace}{one_way}",
    ),
    "HPAInactive": ("HPAError", "See why: kubectl describe hpa {hpa} -n {namespace}"),
    "MaxReplicaCount": ("AtMaximum", "Raise maxReplicaCount if the cluster has room."),
    "BusyPods": ("Held", _NO_NEED),
    "BusyPodNotReady": ("Held", "Keep a worker ready while it is busy, or wait until it is done."),
    "RolloutUnderWay": ("Held", "Let the rollout finish, or undo it."),
    "ScalingPolicy": ("Held", "To go faster, change horizontalPodAutoscalerConfig.behavior."),
    "NewObject": ("Held", ""),
    "TriggerUnknown": ("Held", ""),
}
_OTHER = ("NotReady", "")


def diagnosed(
    item: Explanation, conditions: Mapping[str, Condition], further: Iterable[Finding]
) -> Explanation:
    """With its state and its findings. `further` are those that hold nothing back."""
    blockers = [_finding(item, *each) for each in _blockers(item, conditions)]
    if blockers:
        state, why = _REASONS.get(blockers[0].reason, _OTHER)[0], blockers[0].message
    else:
        state, why = _calm(item, conditions.get("Active", ABSENT))
    return replace(item, state=state, why=why, findings=(*blockers, *further))


def _finding(item: Explanation, reason: str, message: str) -> Finding:
    advice = _REASONS.get(reason, _OTHER)[1].format(
        group=item.group,
        namespace=item.namespace,
        name=item.name,
        hpa=shlex.quote(item.hpa.name) if item.hpa else "",
        one_way=" --one-way" if item.pause and not item.pause.whole else "",
    )
    return Finding(reason, message, advice)


def _blockers(item: Explanation, conditions: Mapping[str, Condition]) -> Iterator[tuple[str, str]]:
    """The reason and the message of all that holds the count, the most pressing first."""
    ready, paused, fallback, hpa, limited = (
        conditions.get(kind, ABSENT)
        for kind in ("Ready", "Paused", "Fallback", "HPAActive", "Limited")
    )
    # Under keda.sh, a trigger that has fallen back leaves the ScaledObject ready.
    fell_back = ready[0] == fallback[0] == "True" and ready[2].startswith("trigger ")
    failure = ready[2] if fell_back or ready[1] == "PartialTriggerError" else ""
    if ready[0] != "True" and ready[1] and not failure:
        yield ready[1:]
    if paused[0] == "True" and item.pause and item.pause.whole:
        # KEDA leaves the other conditions as they were before the pause.
        yield paused[1:]
        return
    if fallback[0] == "True":
        yield "FallbackExists", f"the fallback is in use: {failure}" if failure else fallback[2]
    elif failure:
        yield ready[1:]
    if hpa[0] == "False":
        yield "HPAInactive", hpa[2]
    if paused[0] == "True":
        yield paused[1:]
    if limited[0] == "True" and limited[1] != "OneWayPause":
        yield limited[1:]
    elif _is_capped_by_hpa(item):
        most = item.max_replica_count
        yield "MaxReplicaCount", f"the triggers ask for more than the maximum of {most}"


def _is_capped_by_hpa(item: Explanation) -> bool:
    if not (item.hpa and item.max_replica_count and item.replicas == item.max_replica_count):
        return False
    says_so = any(limit.reason == "TooManyReplicas" for limit in item.hpa.limits)
    return says_so or (item.wanted or 0) > item.max_replica_count


def _calm(item: Explanation, active: Condition) -> tuple[str, str]:
    if item.draining_pods:
        return "Draining", "a scale-in is under way, and its pods have been told"
    if active[0] == "True":
        return "Active", active[2]
    if active[0] != "False":
        return "Unknown", "the backlog is not known"
    return "Cooldown" if active[1] == "ScalerCooldown" else "Idle", active[2]
