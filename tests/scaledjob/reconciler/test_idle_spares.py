"""What is read, and when, before an idle or a surplus Job is deleted."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running, state

STRATEGIES = ["exact", "default"]


async def with_spares(bench, strategy):
    """Two workers that wait for work, on a queue that gives checkpoints."""
    queue, plain = bench.queue, bench.queue.reading
    queue.reading = lambda: replace(plain(), checkpoint=str(queue.taken))
    settings = {"scalingStrategy": {"strategy": strategy}, "pollingInterval": 30}
    subject = bench.add(minReplicaCount=2, container={"image": "hung-1"}, **settings)
    await asyncio.sleep(100)
    assert bench.images() == ["hung-1"] * 2
    return subject


def hidden_take(queue):
    queue.taken += 1


@pytest.mark.parametrize("strategy", STRATEGIES)
@virtual
async def test_spares_are_replaced_though_the_operator_was_down_for_the_deploy(strategy):
    async with running() as bench:
        subject = await with_spares(bench, strategy)
        await bench.stop()
        bench.deploy(subject, "hung-2")
        bench.start()
        await asyncio.sleep(40)
        assert bench.images() == ["hung-2"] * 2
        assert len(bench.events("IdleJobsReplaced")) == 1


@pytest.mark.parametrize("strategy", STRATEGIES)
@virtual
async def test_a_take_after_the_plans_reading_saves_the_spares(strategy):
    async with running() as bench:
        subject = await with_spares(bench, strategy)
        bench.link.fault = lambda r: hidden_take(bench.queue) if r.action == "TRY pods" else None
        bench.deploy(subject, "hung-2")
        await asyncio.sleep(100)
        assert bench.sent("TRY pods")
        assert not bench.sent("DELETE jobs")


@pytest.mark.parametrize("strategy", STRATEGIES)
@virtual
async def test_a_last_read_that_fails_only_puts_the_deletion_off(strategy):
    def go_down(request):
        if request.action == "TRY pods":
            bench.queue.state = "down"

    async with running() as bench:
        subject = await with_spares(bench, strategy)
        bench.link.fault = go_down
        bench.deploy(subject, "hung-2")
        await asyncio.sleep(5)
        assert not bench.sent("DELETE jobs")
        bench.queue.state = "up"
        await asyncio.sleep(70)
        assert bench.images() == ["hung-2"] * 2


@virtual
async def test_spares_stay_while_the_new_pod_is_refused():
    async with running() as bench:
        subject = await with_spares(bench, "exact")
        bench.deploy(subject, "privileged")
        await asyncio.sleep(100)
        assert bench.images() == ["hung-1"] * 2
        assert state(subject, "Ready") == ("False", "RolloutHeld")


@virtual
async def test_a_deletion_is_not_sent_on_a_reading_that_a_slow_server_has_let_grow_old():
    async with running() as bench:
        subject = await with_spares(bench, "exact")
        request = bench.link.request

        async def slow(method, path, *args, **options):
            if method == "GET" and "/jobs/" in path:
                await asyncio.sleep(5)
            return await request(method, path, *args, **options)

        bench.link.request = slow
        bench.deploy(subject, "hung-2")
        await asyncio.sleep(100)
        assert not bench.sent("DELETE jobs")
        bench.link.request = request
        await asyncio.sleep(40)
        assert bench.images() == ["hung-2"] * 2


@pytest.mark.parametrize("strategy", STRATEGIES)
@virtual
async def test_jobs_with_no_node_go_after_the_backlog_and_none_comes_back(strategy):
    async with running() as bench:
        bench.controllers.pace.pending = (10_000, 10_000)
        bench.add(waiting=6, scalingStrategy={"strategy": strategy}, pollingInterval=30)
        await asyncio.sleep(100)
        bench.queue.push(-6)
        await asyncio.sleep(29)
        assert len(bench.unfinished()) == 6
        await asyncio.sleep(65)
        assert not bench.unfinished()
        await asyncio.sleep(300)
        assert len(bench.sent("POST jobs")) == 6


@virtual
async def test_under_a_canary_one_spare_makes_way_and_the_proven_one_stays():
    async with running() as bench:
        bench.controllers.pace.work = (5, 5)
        queue, plain = bench.queue, bench.queue.reading
        queue.reading = lambda: replace(plain(), checkpoint=str(queue.taken))
        subject = bench.add(waiting=1, container={"image": "v1"}, rollout={"strategy": "canary"})
        await asyncio.sleep(60)
        bench.controllers.pace.boot = (10_000, 10_000)
        bench.edit(subject, minReplicaCount=2)
        await asyncio.sleep(60)
        bench.deploy(subject, "v2")
        await asyncio.sleep(300)
        assert sorted(bench.images()) == ["v1", "v2"]
        assert len(bench.sent("DELETE jobs")) == 1
