"""Write one object's status in the background, when there is something new to say."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable

import msgspec
import structlog

from jobtide.api.ref import Ref
from jobtide.api.status import stated
from jobtide.controller.context import ControllerContext
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import monotonic
from jobtide.runtime.failures import BackendError
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Background

log = structlog.get_logger()

_GAP_S = 0.5
# These change all the time on a busy queue.
_SLOW_FIELDS = ("backlog", "busy")
_SLOW_GAP_S = 10
# So many changes that only waver are written at once, and after those one in each slow gap.
_WAVERING_BURST = 8
_LONGEST_RETRY_S = 5


class StatusWriter:
    def __init__(
        self,
        ref: Ref,
        uid: str,
        stored: Manifest,
        context: ControllerContext,
        status_after: Callable[[Manifest], Manifest | None],
        written: Callable[[Manifest, Manifest], None],
        wavers: Callable[[Manifest, Manifest], bool],
    ) -> None:
        """`status_after` gives the status that follows the last, or None if it cannot tell yet.

        `written` is given the old and the new one after each write. `wavers` says of the two
        whether they differ only in what may go back and forth all day.
        """
        self._ref, self._uid, self._context = ref, uid, context
        self._status_after, self._written, self._wavers = status_after, written, wavers
        # Bytes, because a fleet of decoded statuses is large.
        self._sent = msgspec.json.encode(stored)
        self._overwritten = self._again = False
        self._shown_meanwhile: list[Manifest] | None = None
        """The statuses that the backend has shown while a write awaits its answer."""
        self._written_at = self._wavering_until = -math.inf
        self._writing = Background()
        self._timer: asyncio.TimerHandle | None = None
        self._retry = Retry(1)
        self.put_off = False
        """There was no status to be had when one was last wanted."""

    def changed(self) -> None:
        """The status may differ from the last one."""
        self._again = True
        self._writing.start(self._run)

    def stored(self, status: Manifest) -> None:
        """Take in the status as the backend shows it, which another writer may have changed."""
        if self._shown_meanwhile is not None:
            self._shown_meanwhile.append(status)
        self._overwritten = _departs(status, msgspec.json.decode(self._sent))
        if self._overwritten:
            self.changed()

    async def aclose(self) -> None:
        if self._timer:
            self._timer.cancel()
        await self._writing.aclose()

    async def _run(self) -> None:
        while self._again:
            await asyncio.sleep(max(self._written_at + _GAP_S, self._retry.at) - monotonic())
            # The status is made after the wait, so that a crowd of objects writes nothing stale.
            async with self._context.status_writes.turn():
                self._again = False
                before = msgspec.json.decode(self._sent)
                status = self._status_after(before)
                self.put_off = status is None
                if status is not None and self._is_due(before, status):
                    await self._write(before, status)

    def _is_due(self, before: Manifest, status: Manifest) -> bool:
        if self._timer:
            self._timer.cancel()
        # A write that failed may have been stored all the same.
        if self._retry.at > -math.inf:
            return True
        if status == before and not self._overwritten:
            return False
        minor = status == before | {key: status[key] for key in _SLOW_FIELDS if key in status}
        now, due_at = monotonic(), self._written_at + _SLOW_GAP_S if minor else -math.inf
        if wavers := self._wavers(before, status):
            due_at = max(due_at, self._wavering_until - (_WAVERING_BURST - 1) * _SLOW_GAP_S)
        if now < due_at:
            # A little late, since a timer may fire within the clock's resolution of its time.
            self._timer = asyncio.get_running_loop().call_at(due_at + 0.001, self.changed)
            return False
        if wavers:
            self._wavering_until = max(self._wavering_until, now) + _SLOW_GAP_S
        return True

    async def _write(self, before: Manifest, status: Manifest) -> None:
        ref, began = self._ref, monotonic()
        shown: list[Manifest] = []
        self._shown_meanwhile = shown
        try:
            if writer := self._context.writer:
                await writer.write_status(ref, self._uid, status)
        except BackendError as error:
            if self._retry.at == -math.inf:
                log.warning("cannot write status", **ref.log_fields, error=str(error))
            self._retry.failed(_LONGEST_RETRY_S)
            self._again = True
            return
        finally:
            self._shown_meanwhile = None
        self._retry.reset()
        self._sent, self._written_at = msgspec.json.encode(status), began
        # What was shown last may have been stored after this write.
        self._overwritten = bool(shown) and _departs(shown[-1], status)
        self._written(before, status)


def _departs(stored: Manifest, sent: Manifest) -> bool:
    """Whether something else has been stored since. A field that a CRD prunes does not count."""
    changed = any(value != sent.get(key) for key, value in stored.items() if isinstance(value, int))
    return changed or stated(stored) != stated(sent)
