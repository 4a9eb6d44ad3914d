"""Which run of a pod, if any, was its last to fail."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from jobtide.scaledjob.kube.objects import seconds
from jobtide.scaledjob.kube.pods import PodObject
from jobtide.scaledjob.planner.failed_run import FailedRun


def failed_run(found: PodObject) -> FailedRun | None:
    return failed_run_and_message(found)[0]


def failed_run_and_message(found: PodObject) -> tuple[FailedRun | None, str]:
    """The termination message may hold anything, so it is only for those who may read the pod."""
    status, name = found.status, found.metadata.name
    crashes = sorted(_crashes(found), key=lambda crash: (crash[0], crash[1].at))
    _, run, message = crashes[-1] if crashes else (False, None, "")
    if status.phase != "Failed":
        return run, message
    targeted = (c for c in status.conditions if c.type == "DisruptionTarget" and c.status == "True")
    # An eviction or a deadline is the cause of whatever the containers then exited with.
    cause = status.reason or next((condition.reason for condition in targeted), "")
    if not cause:
        return run, message
    created_at = found.metadata.creation_timestamp.timestamp()
    changes = [seconds(c.last_transition_time, created_at) for c in status.conditions]
    return FailedRun(
        at=max([created_at, *changes, run.at if run else 0]),
        pod=name,
        container=run.container if run else "",
        exit_code=run.exit_code if run else None,
        reason=sys.intern(cause),
    ), message


def _crashes(found: PodObject) -> Iterator[tuple[bool, FailedRun, str]]:
    """Each container's last run that failed, after whether the container is more than a sidecar."""
    metadata, status = found.metadata, found.status
    sidecars = [c.name for c in found.spec.init_containers if c.restart_policy == "Always"]
    is_deleted = metadata.deletion_timestamp is not None and not found.disrupted
    for container in (*status.init_container_statuses, *status.container_statuses):
        is_sidecar = container.name in sidecars
        # The kubelet stops these with a signal, which is no failure of theirs.
        present = None if is_sidecar or is_deleted else container.state.terminated
        ends = (present, container.last_state.terminated)
        if end := next((end for end in ends if end and end.exit_code), None):
            run = FailedRun(
                at=seconds(end.finished_at, metadata.creation_timestamp.timestamp()),
                pod=metadata.name,
                container=sys.intern(container.name),
                exit_code=end.exit_code,
                reason=sys.intern(end.reason),
            )
            yield not is_sidecar, run, end.message
