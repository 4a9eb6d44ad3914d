"""Canary rollouts: one Job of a new template at a time, and the rest of the last proven one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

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
_READ_AGAIN_S = 5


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
    witness: Job | None = None
    """It seems to have run for `provenAfter`, which a fresh read of its pods must bear out."""
    stands_back: bool = False
    """A canary has left work waiting with no verdict, so the proven template has the next turn."""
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

    tallies, final = count_takes(
        before.tallies, scaled_job, occupancy, observations, on_trial, now, is_first=not proven
    )
    if not unproven:
        return Progress(proven=proven, tallies=tallies)
    faults = [(j, f) for j in snapshot.jobs if on_trial(j) and (f := fault_of(j, scaled_job))]
    # With no counter, an arrival may have hidden the take.
    if all(e.taken is not None for e in observations):
        faults += [(t.job, NO_WORK_TAKEN) for t in final if on_trial(t.job) and _took_nothing(t)]
    trial = _with_failures(trial, scaled_job, [each for each in faults if each[1].at <= now])
    unfit = {*trial.earlier, *trial.failed}
    hopes = [t for t in (*tallies.by_name.values(), *final) if on_trial(t.job)]
    hopes = [t for t in hopes if t.job.uid not in unfit]
    due = [t for t in hopes if proven_at(t, scaled_job) <= now]
    if any(_is_borne_out(t, scaled_job, snapshot) for t in due):
        return Progress(proven=template_of(scaled_job), tallies=tallies)

    witness = due[0].job if due else None
    times = [proven_at(t, scaled_job) for t in hopes] + [fault.at for _, fault in faults]
    times = [at for at in times if now < at < math.inf]
    times += [now + _READ_AGAIN_S * bool(before.witness)] if witness else []
    recheck_at = min(times, default=None)
    # A higher generation means that this operator's view of the ScaledJob lags.
    if not proven or proven.generation > scaled_job.generation:
        return Progress(proven=proven, tallies=tallies, witness=witness, recheck_at=recheck_at)
    live = [job for job in occupancy.in_use.values() if on_trial(job)]
    stands_back = _stands_back(before, occupancy, observations, on_trial)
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
        is_open=snapshot.may_create and not (live or given_up or stands_back),
        failed=tuple([job for job in live if job.uid in unfit]),
        witness=witness,
        stands_back=stands_back,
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
    if record.proven and record.uid != scaled_job.uid:
        # It is a namesake's, whose generations mean nothing here, and which a first edit outdates.
        if scaled_job.generation == 1:
            return replace(record.proven, generation=0), record.trial
    # After more than one unseen edit, the record may be from before deploys of another strategy.
    elif record.proven and (snapshot.was_canary or scaled_job.generation <= record.generation + 1):
        return record.proven, record.trial
    return template_of(scaled_job) if scaled_job.revision in succeeded else None, None


def _is_borne_out(tally: Tally, scaled_job: ScaledJob, snapshot: Snapshot) -> bool:
    """A watch that lags or has gone silent shows a worker running long after it has crashed."""
    if tally.job.outcome or snapshot.fresh_pods is None:
        return True
    seen = {pod.uid for pod in tally.job.pods}
    job = replace(tally.job, pods=tuple([pod for pod in snapshot.fresh_pods if pod.uid in seen]))
    runs = proven_at(replace(tally, job=job), scaled_job) < math.inf
    return runs and not fault_of(job, scaled_job)


def _stands_back(
    before: Progress,
    occupancy: Occupancy,
    observations: Sequence[Observation],
    on_trial: Callable[[Job], bool],
) -> bool:
    """With no counter, only how another Job fares can tell whether the canaries take work."""
    if not any(e.has_work and e.taken is None for e in observations):
        return False
    known = before.tallies.by_name if before.tallies else {}
    if any(name not in known and not on_trial(job) for name, job in occupancy.in_use.items()):
        return False
    ended = [job for job, _ in occupancy.released if on_trial(job)]
    return before.stands_back or any(job.outcome == "succeeded" for job in ended)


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
