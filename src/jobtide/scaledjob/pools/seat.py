"""What a pool knows of one member."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from jobtide.api.ref import Ref
from jobtide.scaledjob.planner.jobs import Job

Slot = tuple[str, str]
"""A namespace and a Job in it. Whoever counts that Job names it so."""
ReadJobs = Callable[[], Sequence[Job] | None]

# How long free slots are kept for a member that has been woken to take them. Less would pass over
# one whose trigger is slow; more would leave them unused for one whose pass hangs.
_PATIENCE_S, _MOST_PATIENCE_S = 5, 60


def slots_of(namespace: str, jobs: Iterable[Job]) -> frozenset[Slot]:
    # A create that is unconfirmed has no uid, and a deleted Job's pods can outlive its name.
    held = (job.uid if job.deleted else job.name for job in jobs if job.holds_slot)
    return frozenset((namespace, name) for name in held)


class Seat:
    def __init__(self, ref: Ref, weight: int, jobs: ReadJobs, wake: Callable[[], None]) -> None:
        self.ref, self.weight, self.jobs, self.wake = ref, weight, jobs, wake
        self.slots: frozenset[Slot] = frozenset()
        self.is_heir = False
        """Some of its slots are a namesake's Jobs, which that one may count too."""
        self.unconfirmed: Sequence[Job] = ()
        self.reserved = 0
        """While a plan is carried out: the slots that it holds once that is done."""
        self.goal = math.inf
        """The slots that its last plan would have it hold. Until it has one, any number."""
        self.used, self.share, self.served_s = 0, 0.0, 0.0
        self.called_at: float | None = None
        """When it was woken to take free slots, if it has not planned since."""
        self.patience_s: float = _PATIENCE_S

    def count(self, pool: str) -> bool:
        """Look at its Jobs again. Returns whether that changed anything."""
        jobs = self.jobs() or ()
        if self.unconfirmed:
            shown = {job.name for job in jobs}
            self.unconfirmed = [job for job in self.unconfirmed if job.name not in shown]
        # A Job from before it joined has no label. One from another pool still counts there.
        here = [*(job for job in jobs if job.pool in ("", pool)), *self.unconfirmed]
        before, self.slots = self.slots, slots_of(self.ref.namespace, here)
        self.is_heir = any(job.inherited and job.holds_slot for job in here)
        return self.slots != before

    def answered(self, now: float) -> None:
        """One that is slow, but does answer, is given time enough the next time."""
        if self.called_at is not None:
            self.patience_s = min(max(2 * (now - self.called_at), _PATIENCE_S), _MOST_PATIENCE_S)
            self.called_at = None
