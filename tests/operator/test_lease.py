"""The Lease's timing, on a virtual clock. `tests/integration/faults` has it on a real server."""

import asyncio
import copy
from asyncio import sleep

import msgspec
import pytest

from jobtide.kube.client import ApiError, Reply
from jobtide.operator.lease import Lease
from tests.fault_simulation.virtual_time import elapsed, virtual


class Replica:
    """Replicas that share `stored` compete for one Lease."""

    def __init__(self, stored):
        self._stored, self.cut_off = stored, False
        self.lease = Lease(self, "jobtide", "operator")
        self.task = asyncio.create_task(self.lease.run(lambda: None))

    async def request(self, method, path, body, *, lane, timeout_s):
        if self.cut_off:
            await sleep(timeout_s)
            raise ApiError(0, "no answer in time")
        await sleep(0.01)
        version = self._stored.get("metadata", {}).get("resourceVersion", "0")
        if method != "GET":
            if body["metadata"].get("resourceVersion", "0") != version:
                raise ApiError(409, "the object has been modified")
            self._stored.update(
                metadata={"resourceVersion": str(int(version) + 1)}, spec=body["spec"]
            )
        elif not self._stored:
            raise ApiError(404, "not found")
        return Reply(msgspec.json.encode(self._stored))


async def pair(settle_s):
    stored = {}
    replicas = [Replica(stored), Replica(stored)]
    await sleep(settle_s)
    (leader,) = [replica for replica in replicas if replica.lease.may_write()]
    replicas.remove(leader)
    return leader, replicas[0]


async def seconds_until_it_writes(standby, leader):
    began = elapsed()
    while not standby.lease.may_write() and elapsed() < began + 60:
        await sleep(0.05)
    assert not leader.lease.may_write()
    return elapsed() - began


@pytest.mark.parametrize("settle_s", [60, 60.5, 61, 61.5])
@virtual
async def test_a_leader_that_is_cut_off_stops_before_the_standby_starts(settle_s):
    leader, standby = await pair(settle_s)
    leader.cut_off = True
    assert 10 < await seconds_until_it_writes(standby, leader) < 15
    leader.cut_off = False
    await sleep(60)
    assert (leader.lease.held, standby.lease.may_write()) == (False, True)


@virtual
async def test_a_restored_lease_that_names_the_standby_does_not_make_two_leaders():
    first, second = await pair(5)
    backup = copy.deepcopy(first._stored)
    first.cut_off = True
    await sleep(20)
    first.cut_off = False
    await sleep(5)
    second.cut_off = True
    await sleep(0.1)
    first._stored.update(backup)
    assert 10 < await seconds_until_it_writes(first, second) < 15


@virtual
async def test_a_leader_notices_a_restore_of_a_few_seconds():
    leader, _ = await pair(5)
    rewinds = []
    leader.lease.on_rewind = lambda: rewinds.append(elapsed())
    backup = copy.deepcopy(leader._stored)
    await sleep(3)
    assert rewinds == []
    leader._stored.update(backup)
    await sleep(30)
    assert (len(rewinds), leader.lease.may_write()) == (1, True)


@virtual
async def test_a_standby_takes_over_a_released_lease_within_a_second():
    leader, standby = await pair(60)
    leader.task.cancel()
    await leader.lease.release()
    assert await seconds_until_it_writes(standby, leader) < 1
