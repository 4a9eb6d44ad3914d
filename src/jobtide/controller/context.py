"""What all the reconcilers of one process share."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Protocol

import msgspec

from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import Clock
from jobtide.runtime.limits import WriteLimiter
from jobtide.runtime.waking import WakeQueue
from jobtide.triggers.reader import Open


class Writer(Protocol):
    """Stores what is said of the object with this uid. Both methods may raise BackendError."""

    async def write_status(self, ref: Ref, uid: str, status: Manifest) -> None: ...

    async def record_event(self, ref: Ref, uid: str, event: Event) -> None: ...


class ControllerContext(msgspec.Struct, frozen=True, kw_only=True):
    open_trigger: Open
    writer: Writer | None = None
    """With none, status is stored nowhere, and events are only logged."""
    tell: Callable[[Ref, Event], None] = lambda ref, event: None
    """Given each event at once, however long it waits to be stored."""
    clock: Clock = time.time
    dry_run: bool = False
    """Log what would be changed, in place of changing it."""
    wake_queue: WakeQueue = msgspec.field(default_factory=WakeQueue)
    status_writes: WriteLimiter = msgspec.field(default_factory=WriteLimiter)
    event_writes: WriteLimiter = msgspec.field(default_factory=WriteLimiter)
