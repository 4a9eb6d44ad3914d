"""Tell jobtide's own changes of the count from another writer's, and never fight one."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from jobtide.scaledobject.planner.pace import LONGEST_PERIOD_S, Changes

# One is a deploy or a person, and is simply put right.
_OVERWRITES_TO_BELIEVE = 3
_FORGET_AFTER_S = 300
_FIRST_WAIT_S = 300
_LONGEST_WAIT_S = 3600


class Writes(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    replicas: int
    """As last seen."""
    asked: frozenset[int] = frozenset()
    """What jobtide has tried to write since. A write that failed may have been stored."""
    changes: Changes = ()
    overwrites: int = 0
    answered: bool = False
    """jobtide has set the count since the last overwrite."""
    overwritten_at: float = 0
    writer: str = ""

    @property
    def stands_back_until(self) -> float:
        if (beyond := self.overwrites - _OVERWRITES_TO_BELIEVE) < 0:
            return 0
        return self.overwritten_at + min(_FIRST_WAIT_S << min(beyond, 10), _LONGEST_WAIT_S)

    @property
    def forgets_at(self) -> float:
        return max(self.overwritten_at, self.stands_back_until) + _FORGET_AFTER_S

    def seen(self, replicas: int, now: float, writer: str | None = None) -> Writes:
        """`writer` is None if the change is in order, as that of jobtide's own HPA is."""
        writes = replace(self, overwrites=0) if self.overwrites and now >= self.forgets_at else self
        if replicas == self.replicas:
            return writes
        recent = [change for change in self.changes if now < change[0] + LONGEST_PERIOD_S]
        changes = (*recent, (now, replicas - self.replicas))
        writes = replace(writes, replicas=replicas, asked=frozenset(), changes=changes)
        if replicas in self.asked:
            return replace(writes, answered=True)
        # It takes two to fight, so changes that jobtide lets stand count as one.
        if writer is None or (writes.overwrites and not writes.answered):
            return writes
        count = writes.overwrites + 1
        return replace(writes, overwrites=count, answered=False, overwritten_at=now, writer=writer)

    def asking(self, replicas: int | None) -> Writes:
        return self if replicas is None else replace(self, asked=self.asked | {replicas})

    def complaint(self, now: float) -> str:
        if not self.overwrites:
            return ""
        who = f'"{self.writer}"' if self.writer else "another writer"
        fix = "take replicas out of the target's manifest, or pause this ScaledObject"
        if now < self.stands_back_until:
            return f"{who} keeps setting the target's replicas, so jobtide waits its turn; {fix}"
        return f"{who} has set the target's replicas, which jobtide also sets; {fix}"
