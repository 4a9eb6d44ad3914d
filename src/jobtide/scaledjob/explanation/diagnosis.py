"""From a ScaledJob's conditions to a word for its state, what is wrong, and what to do."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from jobtide.api.groups import PAUSED_ANNOTATION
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
}
_ADVICE = {
    "ScaledJobCheckFailed": "Put right what the message names; `jobtide validate` finds most such"
    " faults before they are applied. Running Jobs are left alone.",
    "TriggerError": TRIGGER_ADVICE,
    "PartialTriggerError": TRIGGER_ADVICE,
    "TemplateNotTried": "Check the namespace's quota, its admission webhooks, and that the"
    " operator may create Jobs there.",
    "RolloutHeld": "Change the pod template so that admission accepts it.",
    "WaitingForNamesake": "To hand over: kubectl annotate scaledjobs.keda.sh {name} -n {namespace}"
    f" --overwrite {PAUSED_ANNOTATION}=true",
    "InternalError": BUG_ADVICE,
    "ScaledJobPaused": "To resume: kubectl annotate scaledjobs.{group} {name} -n {namespace}"
    f" {PAUSED_ANNOTATION}-",
    "CreateRefused": "Raise the quota or change the policy that the message names. It is retried"
    " by itself.",
    "CreateUnconfirmed": "Check the API server's health. The same name is retried, so no Job is"
    " doubled.",
    "JobsKeepEnding": "See why they end: kubectl logs -n {namespace}"
    " -l scaledjob.{group}/name={name}",
    "LookUpFailed": "Check the API server's health, and that the operator has the right that the"
    " message names. It is retried by itself.",
    "IdleJobs": "Make each worker exit when its work is done.",
    "MaxReplicaCount": "Raise maxReplicaCount if the cluster has room. That restarts nothing.",
    "JobsNotStarting": "See why: kubectl describe pods -n {namespace}"
    " -l scaledjob.{group}/name={name}",
}
_ADVICE["JobsNotTaking"] = _ADVICE["JobsKeepEnding"].replace("why they end", "what they do")
_STUCK_ADVICE = {
    "Unschedulable": "Add nodes, or ease the pod's resource requests, selectors and tolerations.",
    "ImagePull": "Check the image's name, its tag and imagePullSecrets.",
    "ContainerConfig": "Create the Secret, ConfigMap or key that the container names.",
    "ContainerCreating": "Create the Secret, ConfigMap or volume that the pod names, or fix the"
    " template. A new template replaces these Jobs.",
    "PodRefused": "Raise the quota, or change the template so that admission accepts its pod.",
    "CrashLoop": "Read the pod's log with --previous. A new template replaces these Jobs.",
    "WorkerExited": "Make the other containers native sidecars, so that they end with the worker.",
    "NodeLost": "Bring the node back, or delete it from the cluster.",
    "Silent": "Read the pods' logs. If workers boot slowly, raise scalingStrategy.startupGrace;"
    " if they hang, delete their Jobs and set activeDeadlineSeconds.",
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
        status, reason, message = conditions.get(kind, ABSENT)
        advice = _ADVICE.get(reason, "").format(
            group=ref.group, namespace=ref.namespace, name=ref.name
        )
        return [Finding(reason, message, advice)] if reason and status in statuses else []

    ready, limited = found("Ready", "False", "Unknown"), found("Limited", "True")
    partial = [finding for finding in ready if finding.reason == "PartialTriggerError"]
    stuck_findings = list(_stuck(stuck)) if stuck else found("Stuck", "True")
    return [
        *(finding for finding in ready if not partial),
        *found("Paused", "True"),
        *(finding for finding in limited if finding.reason.startswith("Create")),
        *stuck_findings,
        *(finding for finding in limited if finding.reason == "ProbesUnanswered"),
        *found("Backoff", "True"),
        *partial,
        *found("Stuck", "Unknown"),
        *(finding for finding in limited if finding.reason in ("IdleJobs", "NextPoll")),
        # More slots would only give more Jobs that are stuck.
        *(f for f in limited if f.reason == "MaxReplicaCount" and not stuck_findings),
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


def _stuck(stuck: Sequence[tuple[str, Stuck]]) -> Iterator[Finding]:
    for reason, advice in _STUCK_ADVICE.items():
        if alike := [(name, why) for name, why in stuck if why.reason == reason]:
            name, why = alike[0]
            others = f" and {len(alike) - 1} more" if len(alike) > 1 else ""
            verb = _STUCK_VERBS.get(reason, "cannot start")
            yield Finding(reason, f"Job {name}{others} {verb}: {why.message}", advice)
