"""`oncePerWindow`: each cron window gets its Jobs once, whatever the strategy.

A window is stored before its first Job is sent, which fixes its Jobs' names. A Job is counted only
once it is known to exist, so a create that never happened is made again. Until it is counted, a Job
must not vanish: the record is stored before any deletion, and `ttlSecondsAfterFinished` is held
back.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence, Set

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.status import timestamp
from jobtide.scaledjob.planner.decision import Creates, Deletion, Demand, Limit, Plan
from jobtide.scaledjob.planner.jobs import Job
from jobtide.scaledjob.planner.snapshot import Snapshot
from jobtide.scaledjob.planner.stuck import replace_at, stuck_reason
from jobtide.scaledjob.planner.window_count import WindowCount
from jobtide.scaledjob.planner.wording import joined, some
from jobtide.triggers.reading import Window

# A window further ahead than this was counted by a wrong clock, and must not stop all before it.
_LONGEST_SETBACK_S = 24 * 3600


class Windows(msgspec.Struct, frozen=True, kw_only=True):
    counts: Sequence[WindowCount]
    open: Sequence[tuple[WindowCount, int]]
    """Each with the number of Jobs that it still lacks. The first to close comes first."""
    demand: Demand
    final_words: str
    """On the windows that get no more Jobs, if they are open or closed short of them."""
    limit: Limit | None

    def creates(self, jobs: int) -> Creates:
        """A plan serves one window. Its Jobs prompt the pass that serves the next."""
        for count, lacks in self.open:
            if jobs and lacks:
                return Creates(min(jobs, lacks), {count.trigger: lacks}, window=count)
        return Creates()


def advance(scaled_job: ScaledJob, snapshot: Snapshot, now: float) -> Windows:
    windows = {seen.trigger: seen.window for seen in snapshot.observations if seen.window}
    unread = {spec.label_value for spec in scaled_job.triggers} - windows.keys()
    stored = [c for c in snapshot.record.windows if c.opens_at < now + _LONGEST_SETBACK_S]
    paired, others = _pair(stored, windows, unread)
    jobs = snapshot.jobs
    known = [*snapshot.created, *(job.name for job in jobs if job.uid)]
    # A trigger that is taken out may be put back while its window lasts.
    counts = [
        count.counting(known).settling(jobs)
        for count in others
        if count.trigger in unread or now < count.closes_at
    ]
    still_open, said, final, any_open = [], [], [], False
    for trigger, window in windows.items():
        count = _follow(paired.get(trigger), trigger, window, jobs, now)
        counts.append(count := count.counting(known).settling(jobs))
        # A create whose outcome is unknown counts for now, and is not stored.
        made = count.counting(job.name for job in jobs if not job.uid).made
        lacks, is_open = max(count.wanted - made, 0), now < window.closes_at
        set_back = is_open and window.closes_at <= count.opens_at
        words = _words(count, made, is_open=is_open, set_back=set_back)
        said.append(f"{trigger}: {words}" if len(windows) > 1 else words)
        any_open |= is_open
        if is_open and not set_back:
            still_open.append((count, lacks))
        if set_back or is_open != bool(lacks):
            final.append(said[-1])
    wanted = sum(lacks for _, lacks in still_open)
    return Windows(
        counts=sorted(counts, key=lambda count: count.id),
        open=sorted(still_open, key=lambda each: each[0].closes_at),
        demand=Demand(wanted, joined(*said) or "no trigger can be read"),
        final_words=joined(*final),
        limit=Limit("OncePerWindow", joined(*final)) if any_open and not wanted else None,
    )


def applied(
    decided: Plan, windows: Windows, scaled_job: ScaledJob, snapshot: Snapshot, now: float
) -> Plan:
    """The plan, with what the windows add to it and without the deletions that would lose a run."""
    delete = tuple(
        each for each in decided.delete if not _loses_a_run(each, windows, scaled_job, now)
    )
    doomed = [each.job for each in delete]
    counts = tuple(count.deleting(doomed) for count in windows.counts)
    record = replace(decided.record or snapshot.record, windows=counts)
    wanted, known = windows.demand.jobs, decided.backlog is not None
    return replace(
        decided,
        record=None if record == snapshot.record else record,
        delete=delete,
        window=windows.final_words,
        backlog=wanted if known else None,
        active=bool(wanted) if known else None,
    )


def _loses_a_run(deletion: Deletion, windows: Windows, scaled_job: ScaledJob, now: float) -> bool:
    """Once its window has closed nothing replaces a Job, so being outdated is not enough."""
    job = deletion.job
    if deletion.reason != "stuck" or any(count.owns(job) for count, _ in windows.open):
        return False
    deadline = replace_at(job, scaled_job, False)
    return not stuck_reason(job) and (deadline is None or now < deadline)


def _pair(
    stored: Sequence[WindowCount], windows: Mapping[str, Window], unread: Set[str]
) -> tuple[dict[str, WindowCount], list[WindowCount]]:
    """Each trigger's count, and those left over. An edit may change any name and any schedule."""
    rules: tuple[Callable[[WindowCount, str], bool], ...] = (
        lambda count, name: (count.trigger, count.schedule) == (name, windows[name].schedule),
        lambda count, name: count.schedule == windows[name].schedule,
        lambda count, name: count.trigger == name,
        lambda count, name: count.trigger not in unread,
    )
    paired: dict[str, WindowCount] = {}
    left = list(stored)
    for fits in rules:
        for name in [name for name in windows if name not in paired]:
            if found := next((count for count in left if fits(count, name)), None):
                paired[name] = found
                left.remove(found)
    return paired, left


def _follow(
    count: WindowCount | None, trigger: str, window: Window, jobs: Sequence[Job], now: float
) -> WindowCount:
    """A window is new only if it opened after the last one closed. Otherwise it was edited."""
    is_open = now < window.closes_at
    if count is None or window.opens_at >= count.closes_at:
        # Nothing was due in a window that had closed before its schedule was written.
        was_due = is_open or (count is not None and count.schedule == window.schedule)
        new = WindowCount(
            id=f"{zlib.crc32(f'{trigger}/{window.schedule}/{window.opens_at}'.encode()):08x}",
            trigger=trigger,
            schedule=window.schedule,
            opens_at=window.opens_at,
            closes_at=window.closes_at,
            wanted=window.jobs if was_due else 0,
        )
        earlier = [job for job in jobs if new.id not in job.name and not job.deleted]
        return replace(new, made=sum(map(new.owns, earlier)))
    count = replace(count, trigger=trigger, schedule=window.schedule)
    if is_open and window.closes_at > count.opens_at:
        opens_at, closes_at = window.opens_at, window.closes_at
        return replace(count, wanted=window.jobs, opens_at=opens_at, closes_at=closes_at)
    # An edit has closed it, unless the clock has been set back to before it opened.
    return replace(count, closes_at=now) if count.opens_at < now < count.closes_at else count


def _words(count: WindowCount, made: int, *, is_open: bool, set_back: bool) -> str:
    wanted, opened = some(count.wanted, "Job", "Jobs"), timestamp(count.opens_at)
    if set_back:
        return f"the clock has gone back, and the windows before {opened} are over"
    if made < count.wanted:
        how = "has had" if is_open else "closed with only"
        return f"the window that opened at {opened} {how} {made} of its {wanted}"
    if is_open:
        return f"the window that opened at {opened} has had its {wanted}, and gets no more"
    return "no window is open"
