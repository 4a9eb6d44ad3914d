"""Watches after etcd is restored. `tests/integration/faults` has it on a real server."""

from asyncio import sleep

import pytest

from jobtide.api.groups import SPARED_ANNOTATION
from tests.fault_simulation.store import KINDS
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running
from tests.support.manifests import IMMEDIATE


def lists(bench):
    return sum(len(bench.sent(f"GET {kind}")) for kind in KINDS)


async def work_after_a_backup(bench):
    """Leaves two Jobs that the backup lacks, and two messages that wait."""
    bench.add(maxReplicaCount=2)
    await sleep(5)
    restore = bench.store.backup()
    bench.queue.push(4)
    await sleep(5)
    assert len(bench.unfinished()) == 2
    return restore


async def restored_during_an_outage(bench, restore):
    """By the time it answers, the server is past every revision that the operator has seen."""
    bench.link.fault = lambda request: "503"
    bench.link.cut_watches()
    await sleep(20)
    restore()
    bench.store.version += 1000
    bench.link.fault = lambda request: None if request.kind == "scaledjobs" else "503"
    await sleep(5)
    bench.heal()
    await sleep(10)


@virtual
async def test_a_quiet_cluster_is_not_listed_again():
    async with running() as bench:
        bench.add(waiting=1)
        await sleep(60)
        before = lists(bench)
        await sleep(300)
        assert lists(bench) == before
        assert 8 <= len(bench.sent("ASK scaledjobs")) <= 18


@virtual
async def test_a_watch_that_drops_is_resumed_without_a_list():
    async with running() as bench:
        bench.add(waiting=1)
        await sleep(10)
        before = lists(bench)
        bench.link.cut_watches()
        await sleep(10)
        assert lists(bench) == before


@pytest.mark.parametrize(("cut", "within_s"), [(True, 5), (False, 65)])
@virtual
async def test_jobs_that_a_restore_took_away_free_their_slots(cut, within_s):
    async with running() as bench:
        restore = await work_after_a_backup(bench)
        restore()
        if cut:
            bench.link.cut_watches()
        await sleep(within_s)
        assert len(bench.unfinished()) == 2


@virtual
async def test_a_restore_is_noticed_though_the_server_is_past_our_place_again():
    async with running() as bench:
        restore = await work_after_a_backup(bench)
        await restored_during_an_outage(bench, restore)
        assert len(bench.unfinished()) == 2


@virtual
async def test_an_immediate_rollout_that_a_restore_undid_ends_no_job():
    async with running() as bench:
        work = bench.add(waiting=1)
        await sleep(5)
        bench.deploy(work, "v2")
        await sleep(1)
        bench.edit(work, rollout=IMMEDIATE)
        bench.pause(work)
        await sleep(1)
        (spared,) = bench.unfinished()
        del spared["metadata"]["annotations"][SPARED_ANNOTATION]
        restore = bench.store.backup()
        bench.fail("PATCH jobs", "503")
        for image in ("v3", "v2"):
            bench.deploy(work, image)
            await sleep(1)
        await restored_during_an_outage(bench, restore)
        bench.pause(bench.store.all("scaledjobs")[0], None)
        await sleep(30)
        assert (bench.images(), bench.sent("DELETE jobs")) == (["worker:1"], [])
