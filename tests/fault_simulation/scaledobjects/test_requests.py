"""What a state that lasts costs the API server."""

from asyncio import sleep

import pytest

from tests.fault_simulation.scaledobjects.kit import case
from tests.fault_simulation.virtual_time import virtual


def writes(c, subresource, since):
    sent = c.operator.link.requests[since:]
    return sum(each.method == "PATCH" and each.subresource == subresource for each in sent)


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
@virtual
async def test_a_queue_that_keeps_emptying_costs_a_write_of_status_in_ten_seconds(group):
    async with case(2, group=group, habit="named") as c:
        since = len(c.operator.link.requests)
        for _ in range(150):
            c.world.queue.push()
            await sleep(2)
        assert writes(c, "status", since) in range(10, 41)

        await sleep(10)
        conditions = c.world.scaled_object["status"]["conditions"]
        assert [each["status"] for each in conditions if each["type"] == "Active"] == ["False"]


@pytest.mark.parametrize("fault", ["429", "503"])
@virtual
async def test_a_scale_in_that_keeps_failing_is_tried_less_and_less_often(fault):
    async with case(4) as c:
        since = len(c.operator.link.requests)
        c.break_writes("deployments", fault)
        c.world.edit(minReplicaCount=1)
        await sleep(300)
        assert writes(c, "scale", since) in range(15, 35)

        c.break_writes("deployments", None)
        await sleep(20)
        assert c.replicas == 1
