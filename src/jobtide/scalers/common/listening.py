"""The base of triggers whose server can announce changes."""

from __future__ import annotations

from abc import abstractmethod

from jobtide.scalers.common.wakeups import Wakeups
from jobtide.triggers import Reading, Trigger
from jobtide.triggers.base import SettingsT


class ListeningTrigger(Trigger[SettingsT]):
    wakeups: Wakeups | None = None
    """Set it in `start` if wake-ups are wanted."""

    @abstractmethod
    async def poll(self) -> Reading: ...

    async def read(self) -> Reading:
        reading = await self.poll()
        if self.wakeups:
            self.wakeups.start()
        return reading

    @property
    def signals(self) -> bool:
        return bool(self.wakeups and self.wakeups.live)

    @property
    def wakeup(self) -> str:
        return self.wakeups.describe() if self.wakeups else super().wakeup
