"""Write one object's status in the background, when there is something new to say."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import Protocol

import msgspec
import structlog

from jobtide.api.ref import Ref
from jobtide.api.status import stated
from jobtide.controller.context import ControllerContext
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import NEVER, monotonic
from jobtide.runtime.failures import BackendError
from jobtide.runtime.packed import Packed
from jobtide.runtime.retry import Retry

log = structlog.get_logger()

_GAP_S = 0.5
# These change all the time on a busy queue.
_SLOW_FIELDS = ("backlog", "busy")
_SLOW_GAP_S = 10
# So many changes that only waver are written at once, and after those one in each slow gap.
_WAVERING_BURST = 8
_LONGEST_RETRY_S = 5


class Source(Protocol):
    """The object whose status is written."""

    ref: Ref
    uid: str

    def status_after(self, before: Manifest) -> Manifest | None:
        """The status that follows the last, or None if it cannot tell yet."""

    def status_written(self, before: Manifest, after: Manifest) -> None: ...

    def status_wavers(self, before: Manifest, after: Manifest) -> bool:
        """Whether the two differ only in what may go back and forth all day."""


class StatusWriter:
    __slots__ = (
        *("_again", "_context", "_overwritten", "_retry", "_sent", "_shown_meanwhile", "_source"),
        *("_stopped", "_timer", "_waiting", "_wavering_until", "_writing", "_written_at"),
        "put_off",
    )

    def __init__(self, source: Source, stored: Manifest, context: ControllerContext) -> None:
        self._source, self._context = source, context
        # Bytes, because a fleet of decoded statuses is large.
        self._sent = msgspec.json.encode(stored)
        self._overwritten = self._again = False
        self._shown_meanwhile: list[Manifest] | None = None
        """The statuses that the backend has shown while a write awaits its answer."""
        self._written_at = self._wavering_until = NEVER
        self._waiting = self._stopped = False
        self._writing: asyncio.Task[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._retry = Retry(1)
        self.put_off = False
        """There was no status to be had when one was last wanted."""

    def changed(self) -> None:
        """The status may differ from the last one."""
        self._again = True
        if not (self._waiting or self._writing or self._stopped):
            self._waiting = True
            self._call_at(max(self._written_at + _GAP_S, self._retry.at), self._line_up)

    def stored(self, status: Manifest) -> None:
        """Take in the status as the backend shows it, which another writer may have changed."""
        if self._shown_meanwhile is not None:
            self._shown_meanwhile.append(status)
        self._overwritten = _departs(status, self._last())
        if self._overwritten:
            self.changed()

    def share(self, status: Manifest | None, packed: Packed) -> None:
        """If a cache keeps just what was sent, its copy serves for both."""
        if status == self._last():
            self._sent = packed

    def stop(self) -> None:
        self._stopped = True
        if self._timer:
            self._timer.cancel()
        if self._writing:
            self._writing.cancel()

    async def aclose(self) -> None:
        self.stop()
        if self._writing:
            await asyncio.wait([self._writing])

    def _last(self) -> Manifest:
        sent = self._sent
        last: Manifest = sent.decoded() if isinstance(sent, Packed) else msgspec.json.decode(sent)
        return last

    def _call_at(self, at: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if at <= monotonic():
            callback()
        else:
            self._timer = asyncio.get_running_loop().call_at(at, callback)

    def _line_up(self) -> None:
        self._timer = None
        self._context.status_writes.admit(self._begin)

    def _begin(self) -> asyncio.Task[None] | None:
        if not self._stopped:
            self._waiting, self._writing = False, asyncio.create_task(self._run())
            self._writing.add_done_callback(self._ended)
        return self._writing

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._writing = None
        if not task.cancelled():
            # The event loop logs what a callback raises.
            task.result()
            if self._again:
                self.changed()

    async def _run(self) -> None:
        """The status is made after the wait, so that a crowd of objects writes nothing stale."""
        self._again = False
        before = self._last()
        status = self._source.status_after(before)
        self.put_off = status is None
        if status is not None and self._is_due(before, status):
            await self._write(before, status)

    def _is_due(self, before: Manifest, status: Manifest) -> bool:
        # A write that failed may have been stored all the same.
        if self._retry.at > -math.inf:
            return True
        if status == before and not self._overwritten:
            return False
        minor = status == before | {key: status[key] for key in _SLOW_FIELDS if key in status}
        now, due_at = monotonic(), self._written_at + _SLOW_GAP_S if minor else -math.inf
        if wavers := self._source.status_wavers(before, status):
            due_at = max(due_at, self._wavering_until - (_WAVERING_BURST - 1) * _SLOW_GAP_S)
        if now < due_at:
            # A little late, since a timer may fire within the clock's resolution of its time.
            self._call_at(due_at + 0.001, self.changed)
            return False
        if wavers:
            self._wavering_until = max(self._wavering_until, now) + _SLOW_GAP_S
        return True

    async def _write(self, before: Manifest, status: Manifest) -> None:
        ref, began = self._source.ref, monotonic()
        shown: list[Manifest] = []
        self._shown_meanwhile = shown
        try:
            if writer := self._context.writer:
                await writer.write_status(ref, self._source.uid, status)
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
        self._source.status_written(before, status)


def _departs(stored: Manifest, sent: Manifest) -> bool:
    """Whether something else has been stored since. A field that a CRD prunes does not count."""
    changed = any(value != sent.get(key) for key, value in stored.items() if isinstance(value, int))
    return changed or stated(stored) != stated(sent)
