"""Have the backend dry-run each revision before anything is created or deleted for it."""

from __future__ import annotations

import math
from collections.abc import Awaitable

from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import NotReady, stated
from jobtide.manifests.problems import Problem
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import NEVER, monotonic
from jobtide.runtime.failures import BackendError, FailureLog, Refused
from jobtide.runtime.retry import Retry
from jobtide.scaledjob.backend import JobSet, Verdict
from jobtide.scaledjob.planner.plan import sample_trigger
from jobtide.scaledjob.template import render

# A policy or a missing PriorityClass can be put right with no edit of the ScaledJob.
_LONGEST_REFUSAL_S = 30
_LONGEST_OUTAGE_S = 5
# An operator under --dry-run may well lack the right to create a Job, which a dry run needs.
_LONGEST_OPTIONAL_S = 600
# The dry runs that a start puts off begin once the work that was waiting has been seen to.
_LATE_AFTER_S = 10
_LATE_GAP_S = 0.01


class LateTurns:
    """Spaces out the dry runs that nothing waits for."""

    def __init__(self) -> None:
        self._last_at = NEVER

    def next(self) -> float:
        self._last_at = max(self._last_at + _LATE_GAP_S, monotonic() + _LATE_AFTER_S)
        return self._last_at


def was_accepted(status: Manifest, generation: int) -> bool:
    """Whether a stored status shows that the template passed its dry run with no warning.

    KEDA's CRDs prune `observedGeneration`.
    """
    conditions = stated(status)
    ready, warning = (conditions.get(kind, ("",))[0] == "True" for kind in ("Ready", "Warning"))
    return ready and not warning and status.get("observedGeneration", generation) == generation


class DryRun:
    """It is repeated with backoff until it passes."""

    __slots__ = ("_failures", "error", "retry", "verdict")

    def __init__(self) -> None:
        self.verdict: Verdict | None = None
        self.error = ""
        """Why there is no verdict."""
        self.retry = Retry()
        self._failures = FailureLog("cannot try jobTargetRef", "scaledjob")

    @property
    def passed(self) -> bool:
        return self.verdict is not None and not self.verdict.errors

    @property
    def due_at(self) -> float:
        return math.inf if self.passed else self.retry.at

    async def run(self, ref: Ref, attempt: Awaitable[Verdict], *, optional: bool = False) -> None:
        try:
            self.verdict, self.error = await attempt, ""
            self._failures.worked(str(ref))
            longest_s = _LONGEST_REFUSAL_S
        except BackendError as error:
            if not optional:
                self._failures.failed(str(ref), error)
            self.error = "" if self.verdict else str(error)
            longest_s = _LONGEST_REFUSAL_S if isinstance(error, Refused) else _LONGEST_OUTAGE_S
        self.retry.failed(_LONGEST_OPTIONAL_S if optional else longest_s)


_NOT_TRIED = DryRun()
"""Stands for the dry run as a Pod, which most revisions never need."""


class TemplateDryRuns:
    """What the backend has said of one revision: as a Job, and, before a rollout, as a Pod."""

    __slots__ = ("_optional", "as_job", "as_pod", "presumed", "revision")

    def __init__(self, revision: str, *, optional: bool, presumed: bool = False) -> None:
        """If they are `optional`, only a refusal holds anything back."""
        self.revision, self._optional = revision, optional
        self.as_job, self.as_pod = DryRun(), _NOT_TRIED
        self.presumed = presumed
        """The last operator had the template accepted. That is enough to report, but not to act."""

    @property
    def may_create(self) -> bool:
        return self.as_job.passed or self.presumed or (self._optional and not self.as_job.verdict)

    @property
    def may_roll_out(self) -> bool:
        return self.as_pod.passed or self._optional

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return self.as_job.verdict.warnings if self.as_job.verdict else ()

    @property
    def refusal(self) -> NotReady | None:
        if (verdict := self.as_job.verdict) and verdict.errors:
            return NotReady("ScaledJobCheckFailed", "; ".join(map(str, verdict.errors)))
        return None

    def reset_backoff(self) -> None:
        """An edit of the ScaledJob's labels can change the verdict too."""
        self.presumed = False
        self.as_job.retry.reset()
        self.as_pod.retry.reset()

    async def run_as_job(self, scaled_job: ScaledJob, job_set: JobSet) -> None:
        job, strict = _sample(scaled_job, job_set), scaled_job.group.strict_template
        attempt = job_set.dry_run(job, strict=strict)
        self.presumed = False
        await self.as_job.run(scaled_job.ref, attempt, optional=self._optional)

    async def run_as_pod(self, scaled_job: ScaledJob, job_set: JobSet) -> None:
        if self.as_pod is _NOT_TRIED:
            self.as_pod = DryRun()
        await self.as_pod.run(scaled_job.ref, job_set.dry_run_pod(_sample(scaled_job, job_set)))

    def not_ready(self, *, rollout_due: bool) -> NotReady | None:
        job, pod = self.as_job, self.as_pod
        if refusal := self.refusal:
            return refusal
        if job.error and not self._optional:
            message = f"no Job is created until jobTargetRef can be tried: {job.error}"
            return NotReady("TemplateNotTried", message, certain=False)
        faults = "; ".join(map(str, pod.verdict.errors)) if pod.verdict else pod.error
        if rollout_due and faults:
            message = f"outdated Jobs are left running, as the new pod is not accepted: {faults}"
            return NotReady("RolloutHeld", message, certain=pod.verdict is not None)
        return None


def _sample(scaled_job: ScaledJob, job_set: JobSet) -> Manifest:
    """With every label that a real Job has, since admission may ask for any of them."""
    return render(scaled_job, next(job_set.unused_names()), sample_trigger(scaled_job))
