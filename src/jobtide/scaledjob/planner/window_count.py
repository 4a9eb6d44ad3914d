"""How many Jobs one cron window has had. It is part of the record, and so outlasts the Jobs.

A window's Jobs have names that end in its id and a number from 1. Any operator therefore sends the
same names, and a Job that is seen twice, or only by its pods, is counted once.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.scaledjob.planner.jobs import Job

_SUFFIX = re.compile(r"-([0-9a-f]{8})-([0-9]+)$")


class WindowCount(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    id: str
    """Eight hexadecimal digits, which no edit changes."""
    trigger: str
    schedule: str
    opens_at: float
    closes_at: float
    wanted: int = 0
    made: int = 0
    counted_to: int = 0
    """Every number up to this one is counted."""
    counted_beyond: tuple[int, ...] = ()
    replacing: tuple[str, ...] = ()
    """The Jobs that jobtide deletes before they start. Each that then goes is taken off `made`."""

    def owns(self, job: Job) -> bool:
        """A Job of no window may have been made in this one, before `oncePerWindow` was set."""
        if window := window_of(job.name):
            return window == self.id
        asked = job.trigger in ("", self.trigger) and not job.manual
        return asked and job.created_at >= self.opens_at

    def counting(self, names: Iterable[str]) -> WindowCount:
        found = (_SUFFIX.search(name) for name in names if self.id in name)
        numbers = {int(each[2]) for each in found if each and each[1] == self.id}
        last, beyond = self.counted_to, set(self.counted_beyond)
        new = {number for number in numbers if number > last} - beyond
        beyond |= new
        while last + 1 in beyond:
            last += 1
            beyond.remove(last)
        made = self.made + len(new)
        return replace(self, made=made, counted_to=last, counted_beyond=tuple(sorted(beyond)))

    def unused_suffixes(self) -> Iterator[str]:
        beyond = frozenset(self.counted_beyond)
        return (f"{self.id}-{n}" for n in itertools.count(self.counted_to + 1) if n not in beyond)

    def deleting(self, jobs: Iterable[Job]) -> WindowCount:
        """Notes what is about to be deleted, since afterwards nothing tells who deleted it."""
        names = {job.name for job in jobs if job.unfinished and not job.started and self.owns(job)}
        return replace(self, replacing=tuple(sorted({*self.replacing, *names})))

    def settling(self, jobs: Sequence[Job]) -> WindowCount:
        """A Job that was being replaced stays counted if it has started after all."""
        if not self.replacing:
            return self
        ran = {job.name for job in jobs if _has_run(job)}
        there = {job.name for job in jobs if job.holds_slot}
        unstarted = [name for name in self.replacing if name not in ran]
        left = tuple(name for name in unstarted if name in there)
        return replace(self, made=self.made - len(unstarted) + len(left), replacing=left)


def window_of(name: str) -> str:
    """The id of the window that the Job of this name was made for, or nothing."""
    return found[1] if (found := _SUFFIX.search(name)) else ""


def _has_run(job: Job) -> bool:
    # A pod that is ended by its Job's deletion counts as failed, though it never ran.
    ended = job.succeeded or (not job.deleted and (job.failed or job.outcome))
    return bool(ended) or any(pod.started for pod in job.pods)
