"""Jobs and their pods, as the Job controller and the kubelets would run and report them."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Mapping
from functools import partial

from msgspec.structs import replace

from jobtide.api.groups import SILENT_ANNOTATION
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.jobs import Job, Pod
from jobtide.tools.simulate.clock import Clock, Stopwatch
from jobtide.tools.simulate.queue import Queue

_POD_CREATION_S = 0.1
# The Job controller batches the updates of pods.
_JOB_UPDATE_S = 1.0

Worker = Generator[float | Queue, None, bool]
"""Yields seconds to spend or a queue to block on, and returns whether it succeeded."""


def pod_counts(scaled_job: ScaledJob) -> tuple[int, int | None]:
    """A Job's `parallelism` and `completions`."""
    spec = scaled_job.job_spec()
    return max(spec.get("parallelism") or 1, 1), max(spec.get("completions") or 0, 0) or None


class Cluster:
    """A pod that fails takes its Job with it. Times are reported in whole seconds."""

    def __init__(
        self,
        clock: Clock,
        scaled_job: ScaledJob,
        worker: Callable[[Job], Worker],
        pending_s: Callable[[], float],
        changed: Callable[[], None],
    ) -> None:
        self.jobs: dict[str, Job] = {}
        self.created = self.unfinished = self.peak = 0
        self.running = Stopwatch(clock)
        self.status_lag_s = 0.0
        """How long the news of a pod's start or end takes."""
        self._clock, self._scaled_job, self._changed = clock, scaled_job, changed
        self._worker, self._pending_s = worker, pending_s
        self._parallelism, self._completions = pod_counts(scaled_job)

    def create(self, trigger: str) -> None:
        self.created += 1
        self.unfinished += 1
        self.peak = max(self.peak, self.unfinished)
        name = f"job-{self.created}"
        self.jobs[name] = Job(
            name=name,
            uid=name,
            created_at=math.floor(self._clock.now),
            revision=self._scaled_job.revision,
            generation=self._scaled_job.generation,
            trigger=trigger,
            parallelism=self._parallelism,
            completions=self._completions,
        )
        self._clock.after(_POD_CREATION_S, lambda: self._sync_job(name))

    def delete(self, job: Job) -> None:
        """For a Job with no running pod."""
        self.unfinished -= self.jobs.pop(job.name).unfinished
        if job.holds_slot:
            self._changed()

    def annotate(self, job: Job, values: Mapping[str, str | None]) -> None:
        if SILENT_ANNOTATION in values:
            silent = bool(values[SILENT_ANNOTATION])
            self.jobs[job.name] = replace(self.jobs[job.name], silent=silent)

    def _sync_job(self, name: str) -> None:
        job = self.jobs.get(name)
        if job is None or job.outcome:
            return
        phases = [pod.phase for pod in job.pods]
        done, failed = phases.count("Succeeded"), phases.count("Failed")
        live = len(phases) - done - failed
        if failed or (done and not job.completions):
            wanted = 0
        else:
            wanted = min(job.parallelism, (job.completions or job.parallelism) - done)
        names = [f"{name}-{len(phases) + n}" for n in range(wanted - live)]
        new_pods = tuple(Pod(uid=each, name=each) for each in names)
        job = replace(job, pods=job.pods + new_pods, succeeded=done, failed=failed)
        for index in range(len(phases), len(job.pods)):
            self._clock.after(self._pending_s(), partial(self._start, name, index))
        if not wanted and not live:
            self.unfinished -= 1
            outcome = "failed" if failed else "succeeded"
            job = replace(job, outcome=outcome, finished_at=math.floor(self._clock.now))
        self.jobs[name] = job
        # A pod that is only pending changes no plan, and a pass is the dearest part of a run.
        if job.outcome or done:
            self._changed()

    def _start(self, name: str, index: int) -> None:
        if job := self.jobs.get(name):
            since = math.floor(self._clock.now)
            met = tuple((kind, since) for kind in self._scaled_job.scaling.pending_conditions)
            self.report(
                name, index, phase="Running", started=True, running_since=since, conditions=met
            )
            self.running.start()
            self._resume(name, index, self._worker(replace(job, pods=(job.pods[index],))))

    def _resume(self, name: str, index: int, worker: Worker) -> None:
        try:
            step = next(worker)
        except StopIteration as end:
            self.running.stop()
            self.report(name, index, phase="Succeeded" if end.value else "Failed")
            return
        resume = partial(self._resume, name, index, worker)
        if isinstance(step, Queue):
            step.blocked.append(resume)
        else:
            self._clock.after(step, resume)

    def report(self, name: str, index: int, **changes: object) -> None:
        """Change the status of a Job's pod."""

        def show() -> None:
            if job := self.jobs.get(name):
                pods = list(job.pods)
                pods[index] = replace(pods[index], **changes)
                self.jobs[name] = replace(job, pods=tuple(pods))
                if not pods[index].live:
                    self._clock.after(_JOB_UPDATE_S, lambda: self._sync_job(name))
                self._changed()

        self._clock.after(self.status_lag_s, show)
