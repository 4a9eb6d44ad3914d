"""When a canary has failed, and when it has proven its revision."""

from __future__ import annotations

import math

import msgspec

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.failed_run import how_it_ended
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.proof import Tally
from jobtide.scaledjob.planner.stuck import stuck_reason

# Three canaries in a row then give a registry or a volume a minute to come back.
_CANNOT_START_S = 20


class Fault(msgspec.Struct, frozen=True, gc=False):
    cause: str
    """One of a few values, so that it can be a metric's label."""
    why: str
    at: float = -math.inf
    """When it fails the canary, if it lasts."""


NO_WORK_TAKEN = Fault("NoWorkTaken", "it ended without taking any of the work that was waiting")


def fault_of(job: Job, scaled_job: ScaledJob) -> Fault | None:
    """An eviction, a dead node or a wait for capacity is not the template's fault."""
    crash = next((pod.crash for pod in job.pods if pod.crash), None)
    if crash:
        return Fault(crash.how, f"container {crash.container} ended with {crash.how}")
    if any(pod.restarts for pod in job.pods) or (job.outcome == "failed" and not job.disrupted):
        return _fault_of_run(job)
    stuck = stuck_reason(job)
    if stuck and stuck.reason != "NodeLost":
        return Fault(stuck.reason, stuck.message, stuck.since + _CANNOT_START_S)
    deadline_s = scaled_job.scaling.start_deadline_s
    if deadline_s is not None and job.unfinished and not job.started and not job.suspended:
        late_at = job.admitted_at + deadline_s
        return Fault("StartDeadline", "it did not start within startDeadline", late_at)
    return None


def proven_at(tally: Tally, scaled_job: ScaledJob) -> float:
    """For a Job with no fault. Infinite unless it has taken work."""
    job = tally.job
    if job.outcome == "succeeded":
        return math.inf if tally.passed_over else tally.took_at
    # A worker that hangs, or is still booting, looks the same as one whose takes are blurred.
    if tally.blurred and not tally.certain:
        return math.inf
    starts = [
        pod.running_since
        for pod in job.pods
        if pod.running_since is not None and pod.live and not (pod.exited or pod.terminating)
    ]
    if not starts or not job.unfinished or tally.ended_at < math.inf:
        return math.inf
    return max(tally.took_at, *starts) + scaled_job.proven_after_s


def _fault_of_run(job: Job) -> Fault:
    run = job.failed_run
    if run and run.exit_code and job.failure_reason != "DeadlineExceeded":
        how = how_it_ended(run.exit_code, run.reason)
        return Fault(how, f"container {run.container} ended with {how}")
    if job.outcome != "failed":
        return Fault("Restarted", "its worker ended and was restarted")
    cause = job.failure_reason or "Failed"
    return Fault(cause, f"it failed with {cause}" if job.failure_reason else "it failed")
