"""What the triggers' readings show of takes, for the proof of a canary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

from jobtide.scaledjob.planner.arithmetic import in_jobs, total_jobs
from jobtide.triggers.observation import Observation


class Evidence(msgspec.Struct, frozen=True):
    pairs: Sequence[tuple[Observation, Observation]]
    """Each trigger's reading at the last pass, and its reading now."""

    @staticmethod
    def since(last: Mapping[str, Observation], observations: Sequence[Observation]) -> Evidence:
        return Evidence([(last.get(e.trigger, e), e) for e in observations])

    @property
    def taken(self) -> float:
        """In Jobs."""
        return sum([_taken(old, new) for old, new in self.pairs])

    @property
    def item(self) -> float:
        """One item, in Jobs."""
        return min(max([in_jobs(1, new.target) for _, new in self.pairs], default=1), 1)

    @property
    def counted(self) -> bool:
        """Every take would show, whatever arrives."""
        return all(new.taken is not None for _, new in self.pairs)

    @property
    def stands_still(self) -> bool:
        """Nothing was taken, and nothing happened that could hide a take."""
        return not (self.taken or any(new.level or _rose(old, new) for old, new in self.pairs))

    def has_work_beside(self, at_work: int) -> bool:
        """Whether there is work for one Job more than those that are at work."""
        return any(_has_work_beside(new, at_work) for _, new in self.pairs)

    def may_hide_a_take(self, at_work: int) -> bool:
        """Whether work is there for one Job more, and a trigger could not show it being taken."""
        return any(
            new.waiting is None or _rose(old, new)
            for old, new in self.pairs
            if new.taken is None and not new.holders and _has_work_beside(new, at_work)
        )


def _taken(old: Observation, new: Observation) -> float:
    """Where a count includes held work, a take shows only once the work is done."""
    if old.waiting is None or new.waiting is None:
        seen = 0 if new.level else old.total - new.total
    else:
        seen = old.waiting - new.waiting
    if old.taken is not None and new.taken is not None:
        seen = max(seen, new.taken - old.taken + (new.hints or 0) - (old.hints or 0))
    elif new.waiting == old.waiting == 0 and None not in (old.checkpoint, new.checkpoint):
        # A message that goes straight to a blocked worker is never in the count.
        seen = old.checkpoint != new.checkpoint
    return in_jobs(max(seen, (new.own_held or 0) - (old.own_held or 0), 0), new.target)


def _rose(old: Observation, new: Observation) -> bool:
    return new.taken is None and new.total > old.total


def _has_work_beside(seen: Observation, at_work: int) -> bool:
    """A trigger may be active for held work alone."""
    free = total_jobs(seen) - at_work if seen.waiting is None else seen.waiting
    return seen.has_work and free > 0
