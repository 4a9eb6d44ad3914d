"""How long a running worker has to take work, learned from the boots of one revision."""

from __future__ import annotations

from collections.abc import Iterable

import msgspec

LONGEST_S = 600
# Fewer, and another consumer's take can pass for a quick boot.
_ENOUGH_TAKES = 3


class Grace(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    least_s: float = 0
    """The ScaledJob's `startupGrace`."""
    longest_boot_s: float = 0
    takes: float = 0

    @property
    def seconds(self) -> float:
        return max(self.least_s, min(2 * self.longest_boot_s, LONGEST_S))

    @property
    def known(self) -> bool:
        return self.takes >= _ENOUGH_TAKES

    @property
    def quick(self) -> bool:
        """Workers are known to boot well within the grace that was set."""
        return self.known and self.seconds == self.least_s

    def after(self, boots_s: Iterable[float], takes: float) -> Grace:
        longest_s = max([self.longest_boot_s, *boots_s])
        return Grace(least_s=self.least_s, longest_boot_s=longest_s, takes=self.takes + takes)
