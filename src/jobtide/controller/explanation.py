"""What `explain` and `top` say of every kind alike.

The shapes are the JSON of the operator's `/v1` routes and of `-o json`, so fields may be added and
never changed. None is unknown. Times are ages, so that the reader's clock does not matter.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, TypeVar

import msgspec

from jobtide.api.ref import Ref, ref_of
from jobtide.api.status import Condition, stated
from jobtide.api.triggers import TriggerSpec
from jobtide.manifests.values import Manifest
from jobtide.triggers.reader import TriggerStatus

HEALTHY = ("Active", "Running", "Finishing", "Draining", "Cooldown", "Idle")
EXPECTED = (
    "AtMaximum",
    "Canary",
    "Held",
    "NoRunner",
    "Paused",
    "Unknown",
    "Waiting",
    "WaitingForCapacity",
    "WindowUsed",
)
"""States that hold scaling back with nothing known to be broken. Any other state is a fault."""

ABSENT: Condition = ("", "", "")
TRIGGER_ADVICE = (
    "Check that the operator's pod can reach the server, and that the trigger's settings and"
    " credentials are right. It is retried by itself."
)
BUG_ADVICE = "Read the operator's log, and report the traceback as a bug."

MOST_FAILURES = 5

_POLLING = "polling only"


class Shape(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Trigger(Shape, frozen=True, kw_only=True):
    name: str
    type: str
    endpoint: str = ""
    active: bool | None = None
    count: float | None = None
    waiting: float | None = None
    held: float | None = None
    target: float | None = None
    age_seconds: float | None = None
    wakeup: str = ""
    error: str = ""


class Finding(Shape, frozen=True):
    reason: str
    message: str
    advice: str = ""


class Failure(Shape, frozen=True, kw_only=True):
    """The last run that failed in one Job, or in one pod of a ScaledObject."""

    job: str = ""
    pod: str = ""
    revision: str = ""
    container: str = ""
    exit_code: int | None = None
    reason: str = ""
    """Why the run ended, such as `Error`, `OOMKilled` or `Evicted`."""
    job_reason: str = ""
    """Why the Job gave up, if it has: `BackoffLimitExceeded` or `DeadlineExceeded`, for example."""
    detail: str = ""
    """What Kubernetes says of it."""
    message: str = ""
    """The termination message. It may hold anything, so no operator serves it."""
    pod_gone: bool = False
    """Its pod was looked for, and has been deleted."""
    time: str
    """In RFC 3339, in UTC."""
    age_seconds: float


class Item(Shape, frozen=True, kw_only=True):
    kind: str
    group: str
    namespace: str
    name: str
    source: str
    """`operator`, or `status` when only the stored objects could be read.

    Under `jobtide run` it is `runner`, or `folder` when only the state folder could be read.
    """
    state: str
    why: str
    backlog: float | None
    max_replica_count: int | None

    @property
    def ref(self) -> Ref:
        return Ref(self.group, self.kind, self.namespace, self.name)


S = TypeVar("S", bound=Item)


class Listing(Shape, Generic[S], frozen=True):
    items: list[S]
    notes: list[str] = []
    """What the reader should know about where the items came from."""


class _Activity(msgspec.Struct, rename="camel"):
    is_active: bool = False


class StoredStatus(msgspec.Struct, rename="camel"):
    """KEDA's CRDs prune all of these but the last."""

    observed_generation: int | None = None
    backlog: float | None = None
    triggers_activity: dict[str, _Activity] = {}

    def trigger(self, spec: TriggerSpec) -> Trigger:
        activity = self.triggers_activity.items()
        active = (a.is_active for metric, a in activity if metric.startswith(f"s{spec.index}-"))
        return Trigger(name=spec.label, type=spec.type, active=next(active, None))


T = TypeVar("T", bound=StoredStatus)


def stored_status(manifest: Manifest, shape: type[T]) -> T:
    try:
        return msgspec.convert(manifest.get("status") or {}, shape)
    except msgspec.ValidationError:
        return shape()


def caveats(
    manifest: Manifest, conditions: Mapping[str, Condition], status: StoredStatus
) -> Iterator[Finding]:
    """How far a stored status can be trusted, and what it warns of."""
    ref = ref_of(manifest)
    check = f"Check that the operator runs, watches this namespace and serves {ref.group}."
    if not stated(manifest.get("status") or {}):
        yield Finding("NoStatus", f"no operator has written this {ref.kind}'s status", check)
    elif "Limited" not in conditions:
        yield Finding("ServedByKeda", f"KEDA, not jobtide, last wrote this {ref.kind}'s status")
    elif status.observed_generation not in (None, manifest["metadata"].get("generation", 1)):
        yield Finding("StaleStatus", "the status is from before the last edit", check)
    value, reason, message = conditions.get("Warning", ABSENT)
    if value == "True":
        yield Finding(reason, message)


def live_trigger(trigger: TriggerStatus, now: float) -> Trigger:
    seen = trigger.observation
    return Trigger(
        name=trigger.name,
        type=trigger.type,
        endpoint=trigger.endpoint,
        active=seen.active if seen else None,
        count=seen.count if seen else None,
        waiting=seen.waiting if seen else None,
        held=seen.held if seen else None,
        target=seen.target if seen else None,
        age_seconds=None if trigger.read_at is None else age(trigger.read_at, now),
        wakeup=trigger.wakeup,
        error=trigger.error,
    )


def hints(trigger: TriggerStatus, polling_interval_s: float, starts: str) -> Iterator[Finding]:
    """Causes of missing, late or surplus workers that are nobody's error.

    `starts` names what the trigger's activation value starts, or is empty if it has no say.
    """
    if not (seen := trigger.observation):
        return
    name = f"trigger {trigger.name}"
    if starts and seen.count > 0 and not seen.active:
        count = f"{round(seen.count, 2):.12g}"
        message = f"{name} counts {count}, which is not above its activation value"
        yield Finding("BelowActivation", message, f"Lower that value to start {starts} sooner.")
    polls = trigger.wakeup.startswith(_POLLING)
    if cause := polls and trigger.wakeup.removeprefix(_POLLING).strip(":, "):
        every = f"{polling_interval_s:.12g} s"
        yield Finding(
            "NoWakeups",
            f"{name} gets no wake-ups ({cause}), so it polls instead: new work can wait {every}",
            "Mend that, or lower pollingInterval.",
        )
    if seen.blind_spot:
        message, _, advice = seen.blind_spot.partition(". ")
        yield Finding("BlindSpot", f"{name}: {message}", advice)


def last_failures(failures: Iterable[Failure]) -> tuple[Failure, ...]:
    """The few that are shown, the latest first."""
    ordered = sorted(failures, key=lambda each: (each.time, each.job, each.pod), reverse=True)
    return tuple(ordered[:MOST_FAILURES])


def age(at: float, now: float) -> float:
    return round(max(now - at, 0), 3)
