"""The Jobs that a plan creates. Millions may be wanted, so each is worked out only when sent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import msgspec

from jobtide.scaledjob.planner.arithmetic import EPSILON


class Creates(msgspec.Struct, frozen=True):
    """Yields, for each Job, the trigger that asks for it, or nothing."""

    count: int = 0
    unmet: Mapping[str, float] = {}
    """By trigger, the work that no Job is there for. The trigger with the most asks first."""
    least_first: bool = False
    spares: bool = False
    """The Jobs beyond the work are spare workers, which no trigger asks for."""

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[str]:
        unmet, choose = dict(self.unmet), min if self.least_first else max
        for _ in range(self.count):
            asking = (name for name in unmet if unmet[name] > EPSILON)
            if name := choose(asking, key=unmet.__getitem__, default=""):
                unmet[name] -= 1
            elif not self.spares:
                name = max(unmet, key=unmet.__getitem__, default="")
            yield name
