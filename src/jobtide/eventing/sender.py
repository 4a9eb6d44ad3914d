"""One source's queue of events, and the task that sends them in order."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import aclosing

import msgspec
import structlog

from jobtide.api.cloudevents import CloudEventSource, parse_cloud_event_source
from jobtide.api.ref import Ref
from jobtide.api.status import Condition
from jobtide.auth.credentials import AuthError
from jobtide.eventing.destination import Destination, EventingContext
from jobtide.eventing.events import CloudEvent
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest
from jobtide.net import Address, NetError
from jobtide.runtime.clock import monotonic
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.redaction import printable
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Background

log = structlog.get_logger()

MOST_WAITING = 1000
_RETRIES = 5
# The retries then span half a minute, which outlasts the restart of a sink.
_FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = 60
# The sink finds fault with the event itself, so a retry would only hold up the next.
_FINAL = (400, 413, 415, 422)
_LONGEST_MESSAGE = 1000


class SourceReport(msgspec.Struct, kw_only=True):
    """For the metrics."""

    ref: Ref
    destination: str = ""
    """Empty until the spec has been valid."""
    waiting: int = 0
    sent: int = 0
    failed: int = 0
    """Tries, not events."""
    dropped: int = 0


class Sender:
    """`changed` is called when `active` has."""

    def __init__(self, ref: Ref, context: EventingContext, changed: Callable[[], None]) -> None:
        self._ref, self._context, self._changed = ref, context, changed
        self._source: CloudEventSource | None = None
        self._waiting: deque[CloudEvent] = deque()
        self._totals = SourceReport(ref=ref)
        self._wake, self._sending = asyncio.Event(), Background()
        self._unchecked = False
        self._name, self._losses = str(ref), FailureLog("dropping CloudEvents", ref.kind.lower())
        self.active: Condition | None = None
        """None until this spec has been checked."""

    def report(self) -> SourceReport:
        return msgspec.structs.replace(self._totals, waiting=len(self._waiting))

    def apply(self, manifest: Manifest) -> None:
        """Take in a new spec. The events that wait go to its destination, if it wants them."""
        self.active = None
        try:
            self._source = source = parse_cloud_event_source(manifest)
        except SpecError as error:
            self._source = None
            self._sending.cancel()
            self._fail(error)
            return
        self._totals.destination = source.destination
        self._waiting = deque(event for event in self._waiting if source.wants(event.type))
        self._sending.restart(lambda: self._run(source))

    def offer(self, event: CloudEvent) -> None:
        """Never waits. A full queue loses its oldest event, but for the one being sent."""
        if self._source and self._source.wants(event.type):
            if len(self._waiting) >= MOST_WAITING:
                del self._waiting[1]
                self._drop(f"more than {MOST_WAITING} were waiting")
            self._waiting.append(event)
            self._wake.set()

    async def aclose(self) -> None:
        await self._sending.aclose()

    async def _run(self, source: CloudEventSource) -> None:
        working = f"events go to {Address(source.host, source.port)}"
        destination = Destination(self._ref, source, self._context, self._check_again)
        self._check_again()
        async with aclosing(destination):
            while await self._wake.wait():
                self._wake.clear()
                if self._unchecked:
                    self._unchecked = False
                    await self._try(destination.check(), working)
                while self._waiting:
                    await self._deliver(destination, self._waiting[0], working)
                    self._waiting.popleft()

    def _check_again(self) -> None:
        self._unchecked = True
        self._wake.set()

    async def _deliver(self, destination: Destination, event: CloudEvent, working: str) -> None:
        retry, status, asked_s = Retry(_FIRST_RETRY_S), 0, 0.0

        async def post() -> None:
            nonlocal status, asked_s
            reply = await destination.post(event)
            status, asked = reply.status, reply.headers.get("Retry-After", "")
            asked_s = min(float(asked), _LONGEST_RETRY_S) if asked.isdecimal() else 0
            reply.check()

        for retries_left in range(_RETRIES, -1, -1):
            if await self._try(post(), working):
                self._totals.sent += 1
                if len(self._waiting) == 1:
                    self._losses.worked(self._name)
                return
            self._totals.failed += 1
            if status in _FINAL or not retries_left:
                break
            retry.failed(_LONGEST_RETRY_S)
            retry.postpone(asked_s)
            await asyncio.sleep(retry.at - monotonic())
        self._drop("the destination did not take them")

    def _drop(self, why: str) -> None:
        self._totals.dropped += 1
        self._losses.failed(self._name, why)

    async def _try(self, step: Awaitable[None], working: str) -> bool:
        try:
            await step
        except (AuthError, NetError) as error:
            self._fail(error)
        except Exception:  # A bug that one event meets must not silence the source.
            log.exception("cannot send a CloudEvent", **self._ref.log_fields)
            self._fail("jobtide met a bug; its log has the traceback")
        else:
            self._set(("True", "CloudEventSourceActive", working))
            return True
        return False

    def _fail(self, cause: object) -> None:
        self._set(("False", "CloudEventSourceFailed", printable(str(cause), _LONGEST_MESSAGE)))

    def _set(self, active: Condition) -> None:
        if active != self.active:
            self.active = active
            tell = log.info if active[0] == "True" else log.warning
            tell(active[1], **self._ref.log_fields, message=active[2])
            self._changed()
