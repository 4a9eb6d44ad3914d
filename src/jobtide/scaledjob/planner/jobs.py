"""Jobs and pods as the planner sees them. Times are seconds since the epoch."""

from __future__ import annotations

from typing import Literal

import msgspec

from jobtide.scaledjob.planner.failed_run import FailedRun

StuckReason = Literal[
    "Unschedulable",
    "ImagePull",
    "ContainerConfig",
    "ContainerCreating",
    "PodRefused",
    "CrashLoop",
    "WorkerExited",
    "NodeLost",
    "Silent",
]


class Stuck(msgspec.Struct, frozen=True, gc=False):
    """Why a Job or a pod takes no work."""

    reason: StuckReason
    message: str
    since: float


class Crash(msgspec.Struct, frozen=True, gc=False):
    """A run of a container that failed."""

    container: str
    how: str
    """Such as `exit code 137 (OOMKilled)`."""
    at: float
    ran_s: float


class Pod(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    """The worker is the container named by `envSourceContainerName`, or else the first."""

    uid: str
    name: str = ""
    address: str = ""
    """Its IP address, unless it shares its node's."""
    phase: Literal["Pending", "Running", "Succeeded", "Failed"] = "Pending"
    has_node: bool = True
    gated: bool = False
    """It has scheduling gates, so no node is looked for yet."""
    began_at: float | None = None
    """When its first container started, init containers included, if that is known."""
    started: bool = False
    """It may have taken work: the worker has run, or an init container with nothing stuck."""
    running_since: float | None = None
    """When the worker's latest run began. None before the first, and while it awaits a restart."""
    restarts: int = 0
    """How often the worker has ended and been, or is to be, started again in this pod."""
    exited: bool = False
    """The worker has ended for good, so it takes and holds nothing, but the pod is still live."""
    conditions: tuple[tuple[str, float], ...] = ()
    """The conditions that are true, each with the time it became so."""
    terminating: bool = False
    lost: bool = False
    """It is so long past its deletion deadline that its node is dead. Its phase is Failed."""
    stuck: Stuck | None = None
    """A worker can run, and take work, while this is set: only `running_since` tells."""
    crash: Crash | None = None
    """What the pod failed of, if that was its own fault."""

    @property
    def live(self) -> bool:
        return self.phase == "Pending" or self.phase == "Running"

    def met_at(self, conditions: tuple[str, ...]) -> float | None:
        """When the last of these conditions became true; None if one has not."""
        true_since = dict(self.conditions)
        if not all(name in true_since for name in conditions):
            return None
        return max(true_since[name] for name in conditions)


class Job(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    name: str
    uid: str = ""
    """Empty for a create that the backend has not shown yet."""
    created_at: float
    revision: str = ""
    """Empty on a Job that something else made."""
    generation: int = 0
    spared_by: str = ""
    """`revision/generation` of the ScaledJob whose gradual rollout left this Job running."""
    ended_by: str = ""
    """`revision/generation` of the ScaledJob whose immediate rollout has yet to end this Job."""
    immediate_at: str = ""
    """The last version of the ScaledJob, if it asked for `immediate`; see `rollout.standing`."""
    silent: bool = False
    """It is marked as having let work wait, with no evidence that it took any."""
    checkpoint: str = ""
    """Where the triggers stood before any of its live pods started; see `idle`."""
    trigger: str = ""
    pool: str = ""
    manual: bool = False
    """It was started by hand, so its work may not come from any trigger."""
    held_ttl_s: int | None = None
    """The `ttlSecondsAfterFinished` that it gets back once the record has counted it."""
    outcome: Literal["succeeded", "failed"] | None = None
    finished_at: float | None = None
    failure_reason: str = ""
    """Why it gave up, such as `DeadlineExceeded`."""
    failed_run: FailedRun | None = None
    """The last that was seen to fail, even if its pod is gone."""
    disrupted: bool = False
    """It failed by eviction or preemption, not through its own fault."""
    deleted: bool = False
    """It is being deleted, or only its pods are left."""
    lingering: bool = False
    """It was deleted, and whether pods outlive it is not yet known."""
    suspended: bool = False
    resumed_at: float = 0
    parallelism: int = 1
    completions: int | None = None
    succeeded: int = 0
    failed: int = 0
    pods: tuple[Pod, ...] = ()
    stuck: Stuck | None = None
    """Set when no pod could be made at all, or when one pod after another crashes."""
    lookup_error: str = ""
    """What could not be looked up, so that the Job may be stuck or over with nothing to show it."""
    inherited: bool = False
    """It belongs to a namesake, past or in `keda.sh`: counted, never touched."""
    needs_owner: bool = False
    """It is a namesake's, and would be collected with it, since we are not yet a second owner."""

    @property
    def unfinished(self) -> bool:
        return self.outcome is None and not self.deleted

    @property
    def admitted_at(self) -> float:
        """When it was made or, if it was suspended, last resumed."""
        return max(self.created_at, self.resumed_at)

    @property
    def holds_slot(self) -> bool:
        if (self.outcome is None and not self.deleted) or self.lingering:
            return True
        for pod in self.pods:  # noqa: SIM110 - a generator costs three times as much.
            if pod.live:
                return True
        return False

    @property
    def started(self) -> bool:
        return self.succeeded + self.failed > 0 or any(pod.started for pod in self.pods)
