"""A retry tries a failing trigger at once, and leaves a fallback no gap."""

import time
from types import SimpleNamespace

from msgspec.structs import replace

from jobtide.api.groups import RETRY_ANNOTATION
from jobtide.api.triggers import owner_of
from jobtide.runtime.clock import monotonic
from jobtide.scaledobject.readings import Readings
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.trigger_set import TriggerSet
from tests.scaledobject.planner.kit import scaled_object


async def test_only_a_new_retry_value_ends_a_triggers_backoff():
    tries = []

    async def fail():
        tries.append("read")
        raise TriggerError("refused")

    async def nothing():
        pass

    trigger = SimpleNamespace(read=fail, aclose=nothing, min_interval_s=0)
    readings = Readings(TriggerSet(lambda *_: trigger, time.time, lambda _: None), time.time, {})
    scaled = scaled_object(fallback={"failureThreshold": 0, "replicas": 2})
    owner, seen = owner_of(scaled.ref, {"spec": {"containers": []}}, ""), []
    for value in ("a", "a", "b"):
        await readings.open(replace(scaled, annotations={RETRY_ANNOTATION: value}), owner)
        before = readings.failures.counts
        await readings.read(monotonic(), poll=True, prompted=False)
        seen.append((before, len(tries)))
    await readings.aclose()
    assert seen == [((0,), 1), ((1,), 1), ((1,), 2)]
