"""Jobs that cannot take work: why, and when they are deleted to make room."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.capacity import lacks_capacity
from jobtide.scaledjob.planner.decision import Deletion, earliest
from jobtide.scaledjob.planner.jobs import Job, Pod, Stuck

# Long enough for a node to be added or a registry to come back, and for a healthy pod to start.
# A pod that is deleted just as it starts may already have taken work.
_OUTDATED_STUCK_S = 60


def stuck_reason(job: Job) -> Stuck | None:
    """A Job that only waits for capacity is not stuck."""
    for why in _hindrances(job):
        if not lacks_capacity(why):
            return why
    return None


def _hindrances(job: Job) -> list[Stuck]:
    found = []
    for pod in job.pods:
        if pod.stuck:
            # It can hold the slot of a Job that is suspended, finished or deleted, too.
            if pod.stuck.reason == "NodeLost" and job.holds_slot:
                return [pod.stuck]
            found.append(pod.stuck)
    if job.suspended or job.outcome or job.deleted:
        return []
    return [*found, job.stuck] if job.stuck else found


def oldest_unstarted(jobs: Sequence[Job]) -> str:
    """Such a Job keeps its claim on waiting work, so status names it even if it is not stuck."""
    waiting = [job for job in jobs if job.unfinished and (job.suspended or not job.started)]
    if not (oldest := min(waiting, key=lambda job: (job.created_at, job.name), default=None)):
        return ""
    return f"Job {oldest.name} {'is suspended' if oldest.suspended else 'has yet to start'}"


def is_lost(job: Job) -> bool:
    """Whether the Job waits for a pod on a dead node, which Kubernetes never replaces."""
    if not _only_lost(job.pods):
        return False
    return job.unfinished and not job.suspended and not job.inherited


def replace_at(job: Job, scaled_job: ScaledJob, outdated: bool) -> float | None:
    """When to delete a Job that has not started, or an outdated one that is in a crash loop."""
    deadline_s = scaled_job.scaling.start_deadline_s
    if (deadline_s is None and not outdated) or job.suspended:
        return None
    stuck = next(iter(_hindrances(job)), None)
    if job.started:
        crashing = outdated and stuck and stuck.reason == "CrashLoop"
        return job.created_at if crashing and not _any_at_work(job.pods) else None
    began, late_at, outdated_at = job.admitted_at, None, None
    if deadline_s is not None:
        # One failed pull after long init containers must not end their work at once.
        not_before = stuck.since + min(deadline_s, _OUTDATED_STUCK_S) if stuck else 0
        late_at = max(began + deadline_s, not_before)
    if outdated:
        outdated_at = (stuck.since if stuck else began) + _OUTDATED_STUCK_S
    return earliest(late_at, outdated_at)


def replacement(job: Job) -> Deletion:
    """For a Job whose `replace_at` has come."""
    return Deletion(job, "crashing" if job.started else "stuck")


def still_warranted(deletion: Deletion, pods: Sequence[Pod]) -> bool:
    """Whether a fresh read of the Job's pods bears out a deletion that `needs_fresh_pods`."""
    if deletion.reason == "lost":
        return _only_lost(pods)
    if deletion.reason == "surplus":
        return not had_node(pods)
    if deletion.reason in ("crashing", "canary"):
        return not _any_at_work(pods)
    return not any(pod.started for pod in pods)


def had_node(pods: Sequence[Pod]) -> bool:
    for pod in pods:  # noqa: SIM110 - a generator costs three times as much.
        if pod.has_node:
            return True
    return False


def _only_lost(pods: Sequence[Pod]) -> bool:
    lost = False
    for pod in pods:
        if pod.live:
            return False
        lost = lost or pod.lost
    return lost


def _any_at_work(pods: Sequence[Pod]) -> bool:
    """A pod that has started may hold work, unless its worker is down between two crashes."""
    return any(
        pod.live and pod.started and not (pod.stuck and pod.restarts and pod.running_since is None)
        for pod in pods
    )
