"""Have the backend try each revision before anything is created or deleted for it."""

from __future__ import annotations

import math
from collections.abc import Awaitable

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.controller.polls import Retry
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import Clock
from jobtide.runtime.errors import BackendError, Refused
from jobtide.runtime.failures import FailureLog
from jobtide.scaledjob.backend import JobSet, Verdict
from jobtide.scaledjob.report import Obstacle
from jobtide.scaledjob.template import render

# A policy or a missing PriorityClass can be put right with no edit of the ScaledJob.
_LONGEST_REFUSAL_S = 30
_LONGEST_OUTAGE_S = 5
# An operator that only watches may well lack the right to try a Job.
_LONGEST_IN_SHADOW_S = 600


class Trial:
    """One dry run, repeated with backoff until it passes."""

    __slots__ = ("_failures", "doubt", "retry", "verdict")

    def __init__(self) -> None:
        self.verdict: Verdict | None = None
        self.doubt = ""
        """Why there is no verdict."""
        self.retry = Retry()
        self._failures = FailureLog("cannot try jobTargetRef", "scaledjob")

    @property
    def passed(self) -> bool:
        return self.verdict is not None and not self.verdict.errors

    @property
    def due_at(self) -> float:
        return math.inf if self.passed else self.retry.at

    async def run(
        self, ref: Ref, attempt: Awaitable[Verdict], clock: Clock, *, shadow: bool = False
    ) -> None:
        try:
            self.verdict, self.doubt = await attempt, ""
            self._failures.worked(str(ref))
            longest_s = _LONGEST_REFUSAL_S
        except BackendError as error:
            if not shadow:
                self._failures.failed(str(ref), error)
            self.doubt = "" if self.verdict else str(error)
            longest_s = _LONGEST_REFUSAL_S if isinstance(error, Refused) else _LONGEST_OUTAGE_S
        self.retry.failed(clock(), _LONGEST_IN_SHADOW_S if shadow else longest_s)


def _trial_job(scaled_job: ScaledJob, job_set: JobSet) -> Manifest:
    """With every label that a real Job has, since admission may ask for any of them."""
    exact = scaled_job.scaling.strategy == "exact"
    trigger = scaled_job.triggers[0].label if exact and scaled_job.triggers else ""
    return render(scaled_job, next(job_set.unused_names()), trigger)


class Proof:
    """What the backend has said of one revision: as a Job, and, before a rollout, as a Pod."""

    __slots__ = ("as_job", "as_pod", "revision")

    def __init__(self, revision: str = "") -> None:
        self.revision = revision
        self.as_job = Trial()
        self.as_pod = Trial()

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return self.as_job.verdict.warnings if self.as_job.verdict else ()

    @property
    def refusal(self) -> Obstacle | None:
        if (verdict := self.as_job.verdict) and verdict.errors:
            return Obstacle("ScaledJobCheckFailed", "; ".join(map(str, verdict.errors)))
        return None

    def forgive(self) -> None:
        """Try again at once: an edit of the ScaledJob's labels can change the verdict too."""
        self.as_job.retry.reset()
        self.as_pod.retry.reset()

    async def try_job(
        self, scaled_job: ScaledJob, job_set: JobSet, clock: Clock, *, shadow: bool
    ) -> None:
        job = _trial_job(scaled_job, job_set)
        attempt = job_set.check(job, strict=scaled_job.group.strict_template)
        await self.as_job.run(scaled_job.ref, attempt, clock, shadow=shadow)

    async def try_pod(self, scaled_job: ScaledJob, job_set: JobSet, clock: Clock) -> None:
        attempt = job_set.check_pod(_trial_job(scaled_job, job_set))
        await self.as_pod.run(scaled_job.ref, attempt, clock)

    def obstacle(self, *, rollout_due: bool, shadow: bool) -> Obstacle | None:
        job, pod = self.as_job, self.as_pod
        if refusal := self.refusal:
            return refusal
        if job.doubt and not shadow:
            message = f"no Job is created until jobTargetRef can be tried: {job.doubt}"
            return Obstacle("TemplateNotTried", message, certain=False)
        faults = "; ".join(map(str, pod.verdict.errors)) if pod.verdict else pod.doubt
        if rollout_due and faults:
            message = f"outdated Jobs are left running, as the new pod is not accepted: {faults}"
            return Obstacle("RolloutHeld", message, certain=pod.verdict is not None)
        return None
