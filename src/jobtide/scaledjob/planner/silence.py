"""Jobs that run and are not seen to take work: how status names them, and how they are marked."""

from __future__ import annotations

from collections.abc import Sequence, Set

from jobtide.api.groups import SILENT_ANNOTATION
from jobtide.api.scaledjob.model import Scaling
from jobtide.scaledjob.planner.account import Account
from jobtide.scaledjob.planner.decision import Annotation, Deletion, Limit
from jobtide.scaledjob.planner.jobs import Job, Stuck
from jobtide.scaledjob.planner.probes import MOST_UNANSWERED
from jobtide.triggers.observation import Observation

_SILENT = "it has run past its startup grace while work waits, and was not seen to take any"


def silent_jobs(account: Account | None) -> tuple[tuple[str, Stuck], ...]:
    claims = account.silent if account else ()
    silent = {c.job.name: c.ready_at for c in claims if not c.pod.stuck}
    return tuple([(name, Stuck("Silent", _SILENT, since)) for name, since in silent.items()])


def limit(account: Account | None) -> Limit | None:
    if not account or not account.unanswered:
        return None
    return Limit(
        "ProbesUnanswered",
        f"work waits behind Jobs that take none. Extra Jobs were started to try, and took none"
        f" either: {account.unanswered} so far, of {MOST_UNANSWERED} at most until a Job takes work"
        " or jobTargetRef changes",
    )


def idle_limit(in_use: Sequence[Job], named: Set[str]) -> Limit:
    """For when the count of unfinished work caps the Jobs, and those that exist leave some."""
    oldest = min(in_use, key=lambda job: (any(p.uid in named for p in job.pods), job.created_at))
    return Limit(
        "IdleJobs",
        f"work waits for Jobs that have done theirs and have not ended, such as {oldest.name}",
    )


def oldest_unproven(
    scaling: Scaling,
    observations: Sequence[Observation],
    in_use: Sequence[Job],
    account: Account | None,
    now: float,
) -> str:
    """A slow Job, or one on a count that includes held work, may be hung with no sign of it."""
    late = now - scaling.startup_grace_s
    overdue = account.overdue if account else ()
    jobs = [claim.job for claim in overdue if claim.ready_at <= late]
    if any(e.has_work and e.waiting is None and not e.level for e in observations):
        # From the start, since a name that came later would cost every Job a write of status.
        jobs += [job for job in in_use if any(p.live and p.running_since for p in job.pods)]
    # By what is stored, so that every operator names the same Job.
    return min([(job.created_at, job.name) for job in jobs], default=(0, ""))[1]


def with_marks(
    annotate: Sequence[Annotation],
    delete: Sequence[Deletion],
    in_use: Sequence[Job],
    account: Account | None,
) -> tuple[Annotation, ...]:
    """Add the marks that let a restart tell silent Jobs from busy ones, with one write a Job."""
    overdue = {claim.job.name for claim in account.overdue} if account else None
    wrong = [] if overdue is None else [j for j in in_use if j.silent != (j.name in overdue)]
    if not wrong:
        return tuple(annotate)
    by_uid, leaving = {each.job.uid: each for each in annotate}, {each.job.uid for each in delete}
    for job in wrong:
        if job.uid and job.unfinished and not job.inherited and job.uid not in leaving:
            others = by_uid[job.uid].values if job.uid in by_uid else {}
            mark = {SILENT_ANNOTATION: None if job.silent else "true"}
            by_uid[job.uid] = Annotation(job, {**others, **mark})
    return tuple(by_uid.values())
