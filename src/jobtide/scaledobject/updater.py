"""Carry out a plan's writes: to the HPA, then to the count, then to the pods."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
import structlog

from jobtide.api.ref import Ref
from jobtide.api.scaledobject.model import ScaledObject
from jobtide.api.status import Event, NotReady
from jobtide.controller.events import EventRecorder
from jobtide.kube.client import ApiError
from jobtide.runtime.clock import monotonic
from jobtide.runtime.retry import Retry
from jobtide.runtime.tasks import Cancellation
from jobtide.scaledobject.kube.target import Followed, Seen
from jobtide.scaledobject.observer import Observer
from jobtide.scaledobject.planner.decision import Bounds, Plan
from jobtide.scaledobject.report import Totals

log = structlog.get_logger()

T = TypeVar("T")

_HPA, _CONFIRM = "update the HPA", "read the target's pods"
_SCALE, _MARK = "scale the target", "mark the target's pods"
_FIRST_RETRY_S = 0.05
_LONGEST_RETRY_S = 15
# For a write that was turned away only because its object had just changed.
_LONGEST_CONFLICT_RETRY_S = 1


class _Failure(msgspec.Struct):
    retry: Retry
    errors: int = 0
    message: str = ""


class Updater:
    """Each kind of request has its own backoff, so one that fails holds up no other."""

    __slots__ = ("_events", "_failures", "_observer", "_ref", "_totals", "unanswered")

    def __init__(self, ref: Ref, observer: Observer, events: EventRecorder, totals: Totals) -> None:
        self._ref, self._observer, self._events, self._totals = ref, observer, events, totals
        self._failures: dict[str, _Failure] = {}
        self.unanswered = False
        """The last plan's count was sent, and nothing says whether it was or will be stored."""

    @property
    def failing(self) -> bool:
        return bool(self._failures)

    def due_after(self, began_at: float) -> float:
        """The next retry. One that was due when the pass began has been made, or is not wanted."""
        times = [failure.retry.at for failure in self._failures.values()]
        return min([at for at in times if at > began_at], default=math.inf)

    @property
    def not_ready(self) -> NotReady | None:
        """A single failure is not worth a change of status."""
        lasting = (each.message for each in self._failures.values() if each.errors > 1)
        return NotReady("UpdateFailed", message) if (message := next(lasting, "")) else None

    def reset(self) -> None:
        self._failures.clear()

    def may_scale_in(self) -> bool:
        return all(each.retry.due for what, each in self._failures.items() if what != _MARK)

    async def confirm(self, target: Followed, seen: Seen) -> Seen | None:
        """The target with its pods as they are this moment. None if that is not to be had."""
        return await self._try(_CONFIRM, lambda: target.confirm(seen))

    async def keep_hpa(self, scaled_object: ScaledObject, bounds: Bounds | None) -> bool:
        """With no `bounds`, there is to be none. True once it is as it should be."""
        autoscaler, readings = self._observer.autoscaler, self._observer.readings

        async def write() -> bool:
            if bounds is None:
                await autoscaler.remove(scaled_object)
                return True
            external = readings.external_metrics(autoscaler.stored_metrics(scaled_object))
            return await autoscaler.keep(scaled_object, external, bounds)

        # Only a trigger that has been tried can say what its metric is called.
        if bounds and not (readings.triggers.complete or autoscaler.own(scaled_object)):
            self._failures.pop(_HPA, None)
            return False
        return bool(await self._try(_HPA, write))

    async def carry_out(
        self,
        scaled_object: ScaledObject,
        target: Followed,
        seen: Seen,
        decided: Plan,
        woken_at: float,
        cancellation: Cancellation,
    ) -> bool:
        """True if the plan's count was stored."""
        hpa_is_right = await self.keep_hpa(scaled_object, decided.hpa)
        count, scaled, self.unanswered = decided.replicas, None, False
        # A request that only waits its turn keeps its backoff.
        for what, wanted in (
            (_CONFIRM, decided.lowering),
            (_SCALE, decided.lowering or count is not None),
            (_MARK, decided.marking),
        ):
            if not wanted:
                self._failures.pop(what, None)
        may_scale = not cancellation.requested and (hpa_is_right or not decided.lowering)
        if count is not None and may_scale:
            scaled = await self._try(
                _SCALE, lambda: self._scale(scaled_object, target, seen, count, decided, woken_at)
            )
        if decided.marks and not cancellation.requested:
            await self._try(_MARK, lambda: target.mark(seen, decided.marks, self._ref.group))
        return bool(scaled)

    async def _scale(
        self,
        scaled_object: ScaledObject,
        target: Followed,
        seen: Seen,
        count: int,
        decided: Plan,
        woken_at: float,
    ) -> bool:
        before, rest = seen.workload.replicas, scaled_object.rest_replicas or 0
        change = f"{scaled_object.target} from {before} to {count}"
        step = (
            "Activat" if before <= rest < count else "Deactivat" if count <= rest < before else ""
        )
        try:
            if not await target.scale(seen, count):
                return False
        except ApiError as error:
            self.unanswered = not 400 <= error.status < 500
            self._totals.refused += not self.unanswered
            if step and not (_SCALE in self._failures and self._failures[_SCALE].errors):
                why = f"cannot scale {change}: {error}"
                self._events.record(Event("Warning", f"KEDAScaleTarget{step}ionFailed", why))
            raise
        if count > before:
            self._totals.scale_outs += 1
            self._totals.add_latency(monotonic() - woken_at)
        else:
            self._totals.scale_ins += 1
        message = f"Scaled {change}: {decided.reason}"
        if step:
            self._events.record(Event("Normal", f"KEDAScaleTarget{step}ed", message))
        else:
            self._events.record_latest(Event("Normal", "ScaledObjectScaled", message))
        return True

    async def _try(self, what: str, request: Callable[[], Awaitable[T]]) -> T | None:
        """What `request` gives, which is false if it was based on something that has changed."""
        failure = self._failures.get(what)
        if failure and not failure.retry.due:
            return None
        try:
            if result := await request():
                self._failures.pop(what, None)
                return result
            message = ""
        except ApiError as error:
            message = f"cannot {what}: {error}"
        failure = self._failures.setdefault(what, failure or _Failure(Retry(_FIRST_RETRY_S)))
        if message and not failure.errors:
            log.warning(f"cannot {what}", **self._ref.log_fields, error=message)
        failure.errors, failure.message = failure.errors + 1 if message else 0, message
        failure.retry.failed(_LONGEST_RETRY_S if message else _LONGEST_CONFLICT_RETRY_S)
        return None
