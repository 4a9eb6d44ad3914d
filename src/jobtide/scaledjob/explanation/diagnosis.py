"""From a ScaledJob's conditions to a word for its state, what is wrong, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from jobtide.api.ref import Ref
from jobtide.api.status import Condition
from jobtide.controller.explanation import ABSENT, BUG_ADVICE, TRIGGER_ADVICE, Finding
from jobtide.scaledjob.planner.decision import Slots
from jobtide.scaledjob.planner.jobs import Stuck
from jobtide.scaledjob.status import ONLY_SPARES

_STATES = {
    "WaitingForNamesake": "Waiting",
    "RolloutHeld": "RolloutHeld",
    "TriggerError": "TriggerError",
    "PartialTriggerError": "TriggerError",
    "ScaledJobPaused": "Paused",
    "CreateRefused": "Refused",
    "CreateUnconfirmed": "Unconfirmed",
    "JobsKeepEnding": "Backoff",
    "MaxReplicaCount": "AtMaximum",
    "JobsNotStarting": "Stuck",
    "JobsNotTaking": "Stuck",
    "ProbesUnanswered": "Stuck",
    "LookUpFailed": "Unknown",
    "IdleJobs": "Active",
    "NextPoll": "Active",
    "OncePerWindow": "WindowUsed",
    "PoolUnavailable": "NoPool",
    "Node": "WaitingForCapacity",
    "Admission": "WaitingForCapacity",
    "Pool": "WaitingForCapacity",
    "CanaryProving": "Canary",
    "CanaryWaiting": "Canary",
    "CanaryFailed": "CanaryFailed",
}
_TARGET = "sj.{group}/{name} -n {namespace}"
_RIGHTS_ADVICE = (
    "Check the API server's health, and that the operator has the right that the message names."
    " It is retried by itself."
)
_ADVICE = {
    "ScaledJobCheckFailed": "Put right what the message names; `jobtide validate` finds most such"
    " faults before they are applied. Running Jobs are left alone.",
    "TriggerError": TRIGGER_ADVICE,
    "PartialTriggerError": TRIGGER_ADVICE,
    "TemplateNotTried": "Check the namespace's quota, its admission webhooks, and that the"
    " operator may create Jobs there.",
    "RolloutHeld": "Change the pod template so that admission accepts it.",
    "WaitingForNamesake": "To hand over: jobtide pause sj.keda.sh/{name} -n {namespace}",
    "InternalError": BUG_ADVICE,
    "ScaledJobPaused": f"To resume: jobtide resume {_TARGET}",
    "CreateRefused": "Raise the quota or change the policy that the message names. It is retried"
    " by itself.",
    "CreateUnconfirmed": "Check the API server's health. The same name is retried, so no Job is"
    " doubled.",
    "JobsKeepEnding": f"`jobtide logs --failed {_TARGET}` shows what failed Jobs printed. Once the"
    f" cause is gone, end the wait: jobtide retry {_TARGET}",
    "JobsNotTaking": f"See what they do: jobtide logs {_TARGET}",
    "LookUpFailed": _RIGHTS_ADVICE,
    "RecordUnavailable": _RIGHTS_ADVICE,
    "CanaryFailed": f"`jobtide logs --failed {_TARGET}` shows what the canaries printed. Edit the"
    " template or put the old one back; to run it unproven, set rollout.strategy to gradual. To try"
    f" it again as it is: jobtide retry {_TARGET}",
    "PoolUnavailable": "Ask whoever looks after the JobPools, or change spec.pool. Running Jobs are"
    " left alone.",
    "Node": "Nothing, if a node will come free or be added. If none can ever fit, ease the pod's"
    " resource requests, selectors and tolerations.",
    "Admission": "Nothing, unless it lasts too long. Then look at the queue or the quota that holds"
    " the Jobs back.",
    "Pool": "Nothing, unless it lasts too long. Then raise the JobPool's maxJobs, or this member's"
    " weight.",
    "OncePerWindow": f"Nothing. To run one more before the next window: jobtide start {_TARGET}",
    "MayBeIdle": "Each ends after its next message. For later deploys, have workers exit when they"
    " have waited a few minutes for work, or set rollout.strategy to immediate if they finish their"
    " work on SIGTERM. To end one now, check that it is idle, and run: kubectl delete job"
    " -n {namespace} NAME",
    "IdleJobs": "Make each worker exit when its work is done.",
    "MaxReplicaCount": "Raise maxReplicaCount if the cluster has room. That restarts nothing.",
    "JobsNotStarting": "See why: kubectl describe pods -n {namespace}"
    " -l scaledjob.{group}/name={name}",
}
_STUCK_ADVICE = {
    "Unschedulable": "Create the PersistentVolumeClaim that the pod names, or fix the template.",
    "ImagePull": "Check the image's name, its tag and imagePullSecrets.",
    "ContainerConfig": "Create the Secret, ConfigMap or key that the container names.",
    "ContainerCreating": "Create the Secret, ConfigMap or volume that the pod names, or fix the"
    " template. A new template replaces these Jobs.",
    "PodRefused": "Raise the quota, or change the template so that admission accepts its pod.",
    "CrashLoop": "A new template replaces these Jobs. See why they end: jobtide logs --failed"
    f" {_TARGET}",
    "WorkerExited": "Make the other containers native sidecars, so that they end with the worker.",
    "NodeLost": "Bring the node back, or delete it from the cluster.",
    "Silent": "If workers boot slowly, raise scalingStrategy.startupGrace; if they hang, delete"
    f" their Jobs and set activeDeadlineSeconds. See what they do: jobtide logs {_TARGET}",
}
_STUCK_VERBS = {
    "CrashLoop": "cannot work",
    "WorkerExited": "cannot end",
    "NodeLost": "cannot end",
    "Silent": "may be hung",
}


def blockers(
    ref: Ref, conditions: Mapping[str, Condition], stuck: Sequence[tuple[str, Stuck]]
) -> list[Finding]:
    """All that holds Jobs back, the most pressing first."""

    def found(kind: str, *statuses: str) -> list[Finding]:
        return _found(ref, conditions.get(kind, ABSENT), statuses)

    def limited(*reasons: str) -> list[Finding]:
        return [finding for finding in found("Limited", "True") if finding.reason in reasons]

    def canary(reason: str) -> list[Finding]:
        return [finding for finding in found("Canary", "True", "False") if finding.reason == reason]

    ready, waiting = found("Ready", "False", "Unknown"), found("WaitingForCapacity", "True")
    partial = [finding for finding in ready if finding.reason == "PartialTriggerError"]
    stuck_findings = list(_stuck(ref, stuck)) if stuck else found("Stuck", "True")
    return [
        *(finding for finding in ready if not partial),
        *found("Paused", "True"),
        *limited("PoolUnavailable", "CreateRefused", "CreateUnconfirmed"),
        *stuck_findings,
        *limited("ProbesUnanswered"),
        *found("Backoff", "True"),
        *canary("CanaryFailed"),
        *partial,
        *found("Stuck", "Unknown"),
        *waiting,
        *canary("CanaryProving"),
        *limited("IdleJobs", "NextPoll", "OncePerWindow"),
        # More slots would only give more Jobs that are stuck, or that wait.
        *(() if stuck_findings or waiting else limited("MaxReplicaCount")),
        *canary("CanaryWaiting"),
    ]


def remarks(ref: Ref, conditions: Mapping[str, Condition]) -> list[Finding]:
    """What the conditions tell of that holds no Job back."""
    value, _, message = conditions.get("Ready", ABSENT)
    while_paused = value == "True" and message.startswith("trigger ")
    return [
        *([Finding("TriggerError", message, TRIGGER_ADVICE)] if while_paused else ()),
        *_found(ref, conditions.get("OutdatedJobs", ABSENT), ["True"]),
    ]


def verdict(
    found: Sequence[Finding], conditions: Mapping[str, Condition], slots: Slots | None
) -> tuple[str, str]:
    """A word for the state, and the reason for it. `found` are the blockers."""
    if found:
        reason, message = found[0].reason, found[0].message
        return "Stuck" if reason in _STUCK_ADVICE else _STATES.get(reason, "NotReady"), message
    active, _, message = conditions.get("Active", ABSENT)
    if active == "True":
        work = "there is work, and nothing holds Jobs back"
        return "Active", ONLY_SPARES if message.startswith(ONLY_SPARES) else work
    if active != "False":
        return "Unknown", "the backlog is not known"
    if slots and slots.total > slots.terminating:
        return "Running", "no trigger is active, and Jobs are still running"
    if slots and slots.total:
        return "Finishing", "no trigger is active, and the last pods are terminating"
    return "Idle", "no trigger is active"


def _found(ref: Ref, condition: Condition, statuses: Sequence[str]) -> list[Finding]:
    status, reason, message = condition
    advice = _about(ref, _ADVICE.get(reason, ""))
    return [Finding(reason, message, advice)] if reason and status in statuses else []


def _about(ref: Ref, advice: str) -> str:
    return advice.format(group=ref.group, namespace=ref.namespace, name=ref.name)


def _stuck(ref: Ref, stuck: Sequence[tuple[str, Stuck]]) -> Iterator[Finding]:
    for reason, advice in _STUCK_ADVICE.items():
        if alike := [(name, why) for name, why in stuck if why.reason == reason]:
            name, why = alike[0]
            others = f" and {len(alike) - 1} more" if len(alike) > 1 else ""
            verb = _STUCK_VERBS.get(reason, "cannot start")
            yield Finding(reason, f"Job {name}{others} {verb}: {why.message}", _about(ref, advice))
