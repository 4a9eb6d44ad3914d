"""When a `jobtide.sh` ScaledJob must wait for the `keda.sh` one of the same name."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from jobtide.api.common import is_paused
from jobtide.api.groups import PAUSED_ANNOTATION
from jobtide.api.status import NotReady, stated
from jobtide.kube.resources import Name, Resource

# KEDA confirms a pause within a moment. If it has not by now, it is not running.
_CONFIRM_S = 15


class Namesakes:
    def __init__(self, look_again: Callable[[Name], None]) -> None:
        self._look_again = look_again
        self._unconfirmed: dict[Name, asyncio.TimerHandle | None] = {}
        """For each pause that status does not show, its timer; None once that has run out."""

    def hold(self, name: Name, namesake: Resource | None) -> NotReady | None:
        gone = namesake is None or namesake.metadata.deletion_timestamp
        if namesake is None or gone or not is_paused(namesake.metadata.annotations):
            self.forget(name)
            advice = f'annotate it with {PAUSED_ANNOTATION}: "true", or delete this one'
            return None if gone else _waiting(f"is not paused; {advice}")
        status = namesake.packed_status.decoded() or {}
        if stated(status).get("Paused", ("",))[0] == "True":
            self.forget(name)
            return None
        if name not in self._unconfirmed:
            loop = asyncio.get_running_loop()
            self._unconfirmed[name] = loop.call_later(_CONFIRM_S, self._stop_waiting, name)
        return _waiting("has yet to confirm its pause") if self._unconfirmed[name] else None

    def forget(self, name: Name) -> None:
        if timer := self._unconfirmed.pop(name, None):
            timer.cancel()

    def _stop_waiting(self, name: Name) -> None:
        self._unconfirmed[name] = None
        self._look_again(name)


def _waiting(why: str) -> NotReady:
    return NotReady("WaitingForNamesake", f"the keda.sh ScaledJob of the same name {why}")
