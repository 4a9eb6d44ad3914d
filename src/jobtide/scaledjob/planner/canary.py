"""Canary rollouts: one Job of a new template at a time, and the rest of the last proven one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.scaledjob.planner.decision import Canary
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.proof import Tallies, Tally, count_takes
from jobtide.scaledjob.planner.record import Template, Trial
from jobtide.scaledjob.planner.slots import Occupancy
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.verdicts import NO_WORK_TAKEN, Fault, fault_of, proven_at
from jobtide.triggers.observation import Observation

MOST_FAILURES = 3


class Progress(msgspec.Struct, frozen=True, kw_only=True):
    """How far the rollout has come. It goes from pass to pass, and the record follows it."""

    proven: Template | None = None
    trial: Trial | None = None
    tallies: Tallies | None = None
    canary: Canary | None = None
    """Set while Jobs of the proven template are made in place of the current one's."""
    is_open: bool = False
    """The next Job is a canary."""
    failed: tuple[Job, ...] = ()
    """The failed canaries that still hold slots."""
    recheck_at: float | None = None


NO_CANARY = Progress()


def advance(
    before: Progress,
    scaled_job: ScaledJob,
    snapshot: Snapshot,
    occupancy: Occupancy,
    observations: Sequence[Observation],
    now: float,
) -> Progress:
    if scaled_job.rollout != "canary":
        return NO_CANARY
    proven, trial = before.proven, before.trial
    if before.tallies is None:
        proven, trial = _recall(scaled_job, snapshot)
    # A hash can differ with no edit, when a CRD gains a default.
    if proven and proven.revision != scaled_job.revision:
        drifted = proven.generation == scaled_job.generation
        proven = template_of(scaled_job) if drifted else proven
    unproven = not proven or proven.revision != scaled_job.revision

    def on_trial(job: Job) -> bool:
        ours = not (job.manual or job.inherited)
        return unproven and ours and job.revision == scaled_job.revision

    tallies, final = count_takes(before.tallies, scaled_job, occupancy, observations, on_trial, now)
    if not unproven:
        return Progress(proven=proven, tallies=tallies)
    faults = [(j, f) for j in snapshot.jobs if on_trial(j) and (f := fault_of(j, scaled_job))]
    faults += [(t.job, NO_WORK_TAKEN) for t in final if on_trial(t.job) and _took_nothing(t)]
    trial = _with_failures(trial, scaled_job, [each for each in faults if each[1].at <= now])
    unfit = {*trial.earlier, *trial.failed}
    hopes = [t for t in (*tallies.by_name.values(), *final) if on_trial(t.job)]
    times = [proven_at(t, scaled_job) for t in hopes if t.job.uid not in unfit]
    if min(times, default=math.inf) <= now:
        return Progress(proven=template_of(scaled_job), tallies=tallies)

    times += [fault.at for _, fault in faults if fault.at > now]
    recheck_at = min([at for at in times if at < math.inf], default=None)
    # A higher generation means that this operator's view of the ScaledJob lags.
    if not proven or proven.generation > scaled_job.generation:
        return Progress(proven=proven, tallies=tallies, recheck_at=recheck_at)
    live = [job for job in occupancy.in_use.values() if on_trial(job)]
    given_up = len(trial.failed) >= MOST_FAILURES
    return Progress(
        proven=proven,
        trial=trial,
        tallies=tallies,
        canary=Canary(
            phase="Failed" if given_up else "Proving",
            revision=scaled_job.revision,
            proven=proven.revision,
            failures=len(trial.failed),
            job=trial.job,
            cause=trial.cause,
            why=trial.why,
            running=live[0].name if live else "",
        ),
        is_open=not live and not given_up,
        failed=tuple([job for job in live if job.uid in unfit]),
        recheck_at=recheck_at,
    )


def template_of(scaled_job: ScaledJob) -> Template:
    return Template(
        revision=scaled_job.revision,
        generation=scaled_job.generation,
        job_target_ref=scaled_job.job_spec(),
    )


def _recall(scaled_job: ScaledJob, snapshot: Snapshot) -> tuple[Template | None, Trial | None]:
    """What is known on first sight. Jobs that ran unwatched are trusted if they succeeded."""
    record, previous = snapshot.record, snapshot.previous
    succeeded = {j.revision for j in snapshot.jobs if j.outcome == "succeeded" and not j.manual}
    if previous:
        return previous if previous.revision in succeeded else None, None
    # After more than one unseen edit, the record may be from before deploys of another strategy.
    if record.proven and scaled_job.generation <= record.generation + 1:
        return record.proven, record.trial
    return template_of(scaled_job) if scaled_job.revision in succeeded else None, None


def _took_nothing(tally: Tally) -> bool:
    return tally.passed_over and tally.job.outcome == "succeeded"


def _with_failures(
    trial: Trial | None, scaled_job: ScaledJob, faults: Iterable[tuple[Job, Fault]]
) -> Trial:
    revision, retry = scaled_job.revision, scaled_job.retry
    if not trial or trial.revision != revision or retry not in ("", trial.retry):
        return Trial(revision=revision, retry=retry, earlier=tuple([job.uid for job, _ in faults]))
    known = {*trial.earlier, *trial.failed}
    for job, fault in faults:
        if job.uid not in known:
            known.add(job.uid)
            failed = (*trial.failed, job.uid)
            trial = replace(trial, failed=failed, job=job.name, cause=fault.cause, why=fault.why)
    return trial
