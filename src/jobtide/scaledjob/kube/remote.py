"""Stand-ins for the pods of a Job that runs elsewhere, as under MultiKueue."""

from __future__ import annotations

from collections.abc import Sequence

from jobtide.api.scaledjob.parse import START_CONDITIONS
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.planner.jobs import Job, Pod


def remote_pods(found: JobObject, job: Job, before: Sequence[Pod], since: float) -> tuple[Pod, ...]:
    """One running pod for each that status counts. Those not known `before` run `since` then."""
    if not found.is_remote or found.spec.suspend or not job.unfinished:
        return ()
    status = found.status
    # Status does not say which pod ended, so it is taken to be the oldest.
    ended = job.succeeded + job.failed + len(status.uncounted_terminated_pods.succeeded)
    known = {pod.uid: pod for pod in before}
    conditions = tuple((name, since) for name in START_CONDITIONS)
    pods = []
    for place in range(max(status.ready, status.active)):
        uid = f"{job.uid}/{ended + place}"
        # A pod that stops being ready is still active, and still holds its work.
        if place >= status.ready and uid not in known:
            break
        new = Pod(
            uid=uid, phase="Running", started=True, running_since=since, conditions=conditions
        )
        pods.append(known.get(uid, new))
    return tuple(pods)
