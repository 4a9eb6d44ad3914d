"""The condition `Canary`, and what can be read back from it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from jobtide.api.scaledjob.model import Scaling
from jobtide.api.status import Condition, Event
from jobtide.scaledjob.planner.canary import MOST_FAILURES
from jobtide.scaledjob.planner.decision import Canary
from jobtide.scaledjob.report import Report

_REVISIONS = re.compile(r"revision (\w+) .*? the proven revision (\w+)")
_NO_SLOT = ("PoolFull", "PoolUnavailable", "OncePerWindow")


def canary_condition(report: Report) -> Condition | None:
    """None under another strategy, and while nothing is known of the rollout."""
    scaled_job, canary = report.scaled_job, report.plan.canary
    if not scaled_job or scaled_job.rollout != "canary":
        return None
    if not canary:
        return None if report.not_ready else ("False", "NoCanary", _settled(scaled_job.revision))
    new, proven = f"revision {canary.revision}", f"the proven revision {canary.proven}"
    last = f"the last was Job {canary.job}: {canary.why}"
    if canary.phase == "Failed":
        failed = f"{new} is given up after {canary.failures} failed canaries"
        return "False", "CanaryFailed", f"{failed}, so new Jobs get {proven}; {last}"
    if awaited := _awaited(report, canary, scaled_job.scaling):
        reason, doing = "CanaryWaiting", f"is unproven and waits for {awaited}"
    else:
        reason, doing = "CanaryProving", "is being proven"
    where = f" in Job {canary.running}" if canary.running else ""
    so_far = f"; {canary.failures} of {MOST_FAILURES} tries failed, and {last}"
    message = f"{new} {doing}{where}, and other Jobs get {proven}"
    return "True", reason, message + so_far * bool(canary.failures)


def revisions_in(conditions: Mapping[str, Condition]) -> dict[str, str]:
    """The canary's revision and the proven one, by those roles. Empty with no such rollout."""
    found = _REVISIONS.match(conditions.get("Canary", ("", "", ""))[2])
    return {"canary": found[1], "proven": found[2]} if found else {}


def canary_events(old: Mapping[str, Condition], new: Mapping[str, Condition]) -> Iterator[Event]:
    """A rollout also ends when it is undone, which proves nothing."""
    revision = revisions_in(old).get("canary")
    if revision and new.get("Canary") == ("False", "NoCanary", _settled(revision)):
        message = f"revision {revision} is proven, so all new Jobs get it"
        yield Event("Normal", "ScaledJobCanaryProven", message)


def _settled(revision: str) -> str:
    return f"all new Jobs get revision {revision}"


def _awaited(report: Report, canary: Canary, scaling: Scaling) -> str:
    """What the rollout waits for, if that may take any time with nothing wrong."""
    plan = report.plan
    if report.paused:
        return "the end of the pause"
    if any(name == canary.running for name, _ in plan.waiting):
        return "capacity"
    # Only a spare is made with no work for it.
    if canary.running and not scaling.min_replicas:
        return ""
    if plan.active is False or plan.only_spares:
        return "work"
    if canary.running or plan.create:
        return ""
    is_held = plan.limit is not None and plan.limit.reason in _NO_SLOT
    return "a slot" if is_held or plan.slots.total >= scaling.max_replicas else ""
