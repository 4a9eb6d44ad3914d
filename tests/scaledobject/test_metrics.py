"""The numbers that an HPA is given."""

import asyncio
import math

import pytest

from jobtide.api.quantities import parse_quantity, quantity
from jobtide.api.scaledobject.parse import parse_scaled_object
from jobtide.api.triggers import owner_of
from jobtide.scaledobject.metrics import _value_for
from jobtide.scaledobject.readings import Readings
from tests.support.manifests import redis_trigger
from tests.support.workloads import scaled_object


@pytest.mark.parametrize("target", [0.1, 1, 1.5, 10, 3000])
def test_a_fallback_for_a_value_comes_to_its_replicas_by_the_hpas_arithmetic(target):
    def thousandths(value):
        return round(parse_quantity(quantity(value)) * 1000)

    for ready in range(1, 50):
        for replicas in range(50):
            served = thousandths(_value_for(replicas, target, ready))
            assert math.ceil(served / thousandths(target) * ready) == replicas


class SlowToOpen:
    """A trigger set with no reader, so that any read is an error."""

    readers = ()

    async def open(self, *_):
        await asyncio.sleep(0)


async def test_a_request_that_waited_behind_an_edit_reads_no_trigger_of_the_new_spec():
    before, after = (
        parse_scaled_object(scaled_object(*[redis_trigger()] * count)) for count in (2, 1)
    )
    readings = Readings(SlowToOpen(), lambda: 0, {})
    owner = owner_of(before.ref, {"spec": {"containers": []}}, "")
    await readings.open(before, owner)
    await asyncio.gather(readings.open(after, owner), readings.read_for_hpa(before, [1]))
    assert readings.scaled_object is after
