"""One object's loop: it sleeps until something wakes it, and then makes a pass."""

from __future__ import annotations

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable

import structlog

from jobtide.api.ref import ref_of
from jobtide.api.status import Event, NotReady
from jobtide.controller.context import ControllerContext
from jobtide.controller.events import EventRecorder
from jobtide.controller.polls import Polls
from jobtide.controller.status import StatusWriter
from jobtide.manifests.values import Manifest
from jobtide.runtime.tasks import Cancellation
from jobtide.runtime.waking import Alarm
from jobtide.triggers.trigger_set import TriggerSet

log = structlog.get_logger()

_AFTER_FAULT_S = 5
_OVERDUE_S = 0.25


def after_a_pause(at: float, now: float) -> float:
    """For what is still due after a pass, such as a recheck that waits on a slow trigger."""
    return at if at > now else now + _OVERDUE_S


class Reconciler(ABC):
    """Each kind says what a pass does. Times are monotonic."""

    __slots__ = (
        *("_alarm", "_cancellation", "_context", "_events", "_polls", "_reported", "_triggers"),
        *("ref", "status", "uid"),
    )

    def __init__(self, manifest: Manifest, context: ControllerContext) -> None:
        self.ref = ref = ref_of(manifest)
        self.uid: str = manifest["metadata"].get("uid", "")
        self._context = context
        self._alarm = Alarm(context.wake_queue)
        self._polls = Polls(self.uid)
        self._triggers = TriggerSet(context.open_trigger, context.clock, self._on_trigger)
        self._events = EventRecorder(ref, self.uid, context)
        self.status = StatusWriter(self, manifest.get("status") or {}, context)
        self._cancellation = Cancellation()
        self._reported = self._cancellation
        """Of the last pass that was reported. Once it is requested, the report is out of date."""

    @abstractmethod
    def update(self, manifest: Manifest, hold: NotReady | None, *, watched: bool) -> None:
        """Take in an edit; see `Controller.apply`."""

    @abstractmethod
    async def _reconcile(self, woken_at: float, cancellation: Cancellation) -> float:
        """Make one pass, and return when the next is due."""

    @abstractmethod
    def _failed(self, why: NotReady) -> None:
        """Report a pass that raised, and forget what it may have left half done."""

    @abstractmethod
    def status_after(self, before: Manifest) -> Manifest | None:
        """None while that would be half a picture, which would make the conditions flap."""

    @abstractmethod
    def _events_between(self, before: Manifest, after: Manifest) -> Iterable[Event]:
        """The events that a change of status deserves."""

    def stored(self, status: Manifest) -> None:
        """Take in the status as the backend shows it."""
        self.status.stored(status)

    def start(self) -> None:
        self._alarm.start(self)

    def stop(self) -> None:
        """From this moment no plan is carried out, and no status or event is written."""
        self._cancellation.requested = True
        self._alarm.stop()
        self.status.stop()
        self._events.stop()

    async def aclose(self) -> None:
        await self._alarm.aclose()
        await self.status.aclose()
        await self._events.aclose()
        await self._triggers.aclose()

    @property
    def _report_is_current(self) -> bool:
        return not self._reported.requested and self._triggers.complete

    def _call_off(self) -> None:
        """Stop carrying out the plans made so far, and make a new one."""
        self._cancellation.requested = True
        self._cancellation = Cancellation()
        self._alarm.ring()

    def _on_trigger(self, poll: bool) -> None:
        if poll:
            self._polls.ask()
        self._alarm.ring()

    def status_wavers(self, before: Manifest, after: Manifest) -> bool:
        """Whether this change of status may wait when there are many like it."""
        return False

    def status_written(self, before: Manifest, after: Manifest) -> None:
        for event in self._events_between(before, after):
            self._events.record(event)

    def poll_at_rest(self, now: float) -> float | None:
        return None

    async def make_pass(self, woken_at: float) -> float:
        try:
            return await self._reconcile(woken_at, self._cancellation)
        except Exception as error:  # A fault in one loop must stop neither it nor the others.
            log.exception("the pass failed", **self.ref.log_fields)
            message = f"jobtide failed with {type(error).__name__}; its log has the details"
            self._failed(NotReady("InternalError", message))
        await asyncio.sleep(_AFTER_FAULT_S)
        self._polls.ask()
        return -math.inf
