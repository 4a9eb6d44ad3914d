"""Status and events: written when there is news, and true."""

from asyncio import sleep

import pytest

from jobtide.api.ref import ref_of
from jobtide.api.status import NotReady
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running, state


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
@pytest.mark.parametrize("waiting", [0, 3, 200])
@virtual
async def test_polls_that_find_nothing_new_write_nothing(group, waiting):
    async with running(group) as bench:
        bench.add(waiting=waiting, pollingInterval=5, maxReplicaCount=5)
        await sleep(30)
        bench.link.requests.clear()
        await sleep(500)
        assert bench.queue.reads > 100
        assert bench.writes() == []


@virtual
async def test_last_active_time_is_refreshed_rarely():
    async with running() as bench:
        work = bench.add(waiting=1)
        await sleep(30)
        first = work["status"]["lastActiveTime"]
        bench.link.requests.clear()
        await sleep(3600)
        assert work["status"]["lastActiveTime"] > first
        assert 4 <= len(bench.writes()) <= 6


@virtual
async def test_a_backlog_that_keeps_changing_is_written_every_ten_seconds():
    async with running() as bench:
        bench.add(waiting=5, maxReplicaCount=1)
        await sleep(30)
        bench.link.requests.clear()
        for _ in range(600):
            bench.queue.push()
            await sleep(0.1)
        assert len(bench.writes()) in (6, 7)


@pytest.mark.parametrize("action", ["PATCH scaledjobs", "POST events"])
@virtual
async def test_a_slow_status_or_event_never_delays_a_create(action):
    async with running() as bench:
        bench.fail(action, "late")
        bench.queue.min_interval_s = 0.01
        bench.add()
        for count in range(1, 20):
            await sleep(0.7)
            bench.queue.push()
            await sleep(0.02)
            assert len(bench.unfinished()) == count
        assert bench.sent(action)


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
@pytest.mark.parametrize("situation", ["working", "capped", "invalid", "paused", "down", "quota"])
@virtual
async def test_a_restart_adds_no_event_and_changes_no_status(group, situation):
    async with running(group) as bench:
        work = bench.add(waiting=3, maxReplicaCount=4, pollingInterval=5)
        await sleep(10)
        if situation == "invalid":
            bench.deploy(work, "invalid")
        elif situation == "paused":
            bench.pause(work)
        elif situation == "down":
            bench.queue.state = "down"
        elif situation != "working":
            bench.server.quota = 3 if situation == "quota" else None
            bench.queue.push(5)
        await sleep(60)
        version, events = bench.store.version, bench.events()
        await bench.restart()
        await sleep(100)
        assert (bench.store.version, bench.events()) == (version, events)


@pytest.mark.parametrize(
    ("image", "quota", "created"),
    [
        ("v1", None, ["Created 5 jobs"]),
        ("v1", 2, ["Created 2 jobs"]),
        ("v1", 0, []),
        ("invalid", None, []),
    ],
)
@virtual
async def test_events_count_the_jobs_that_were_stored(image, quota, created):
    async with running() as bench:
        bench.server.quota = quota
        bench.add(waiting=5, image=image)
        await sleep(300)
        assert bench.events("KEDAJobsCreated") == created
        assert len(bench.events("KEDAJobCreateFailed")) == (quota is not None)


@virtual
async def test_a_status_that_could_not_be_written_is_written_later():
    async with running() as bench:
        bench.fail("PATCH scaledjobs", "503")
        work = bench.add(waiting=1, pollingInterval=3600)
        await sleep(100)
        bench.heal()
        await sleep(10)
        assert (state(work, "Ready")[0], work["status"]["running"]) == ("True", 1)
        assert len(bench.events("ScaledJobReady")) == 1


@pytest.mark.parametrize("change", [{"conditions": []}, {"running": 7}], ids=str)
@virtual
async def test_a_status_that_another_writer_changed_is_put_right(change):
    async with running() as bench:
        work = bench.add(waiting=1)
        await sleep(30)
        right, events = work["status"], bench.events()
        work["status"] = right | change
        bench.store.save("scaledjobs", work)
        await sleep(15)
        assert (work["status"], bench.events()) == (right, events)


@virtual
async def test_a_status_that_is_changed_before_our_write_is_answered_is_put_right():
    async with running() as bench:
        work = bench.add()
        await sleep(30)
        bench.link.latency = (1, 1)
        bench.pause(work)
        while state(work, "Paused")[0] != "True":
            await sleep(0.1)
        right = work["status"]
        work["status"] = right | {"running": 7}
        bench.store.save("scaledjobs", work)
        await sleep(15)
        assert work["status"] == right


@virtual
async def test_a_crd_that_prunes_status_causes_no_stream_of_writes():
    async with running("keda.sh") as bench:
        bench.server.status_fields = {"conditions", "lastActiveTime"}
        work = bench.add(waiting=1)
        await sleep(60)
        bench.link.requests.clear()
        await sleep(400)
        assert (set(work["status"]), bench.writes()) == (bench.server.status_fields, [])


@virtual
async def test_slow_events_never_delay_a_status():
    async with running() as bench:
        bench.fail("POST events", "late")
        work = bench.add(waiting=1)
        await sleep(3)
        assert work["status"]["running"] == 1


def stand_by(bench, work, why):
    if why == "paused":
        bench.pause(work)
    elif why == "invalid":
        bench.edit(work, triggers=[])
    elif why == "held":
        bench.link.silent_until["scaledjobs"] = 1000
        bench.operator.controller.apply(work, hold=NotReady("WaitingForNamesake", "waiting"))


@pytest.mark.parametrize("why", ["scaling", "paused", "invalid"])
@virtual
async def test_the_count_of_outdated_jobs_is_kept_current(why):
    async with running() as bench:
        work = bench.add(waiting=2)
        await sleep(5)
        stand_by(bench, work, why)
        counts = []
        for step in (
            lambda: bench.edit(work, maxReplicaCount=9),
            lambda: bench.deploy(work, "v2"),
            lambda: bench.controllers.end(bench.pods()[0]),
            lambda: bench.deploy(work, "worker:1"),
        ):
            step()
            await sleep(2)
            counts.append(work["status"]["outdated"])
        assert counts == [0, 2, 1, 0]


@pytest.mark.parametrize("why", ["paused", "invalid", "held"])
@virtual
async def test_a_job_that_ends_while_its_loop_stands_by_is_counted_once(why):
    def ended():
        totals = bench.operator.controller.report(ref_of(work)).totals
        return totals.succeeded + totals.failed

    async def end_one():
        bench.controllers.end(bench.pods()[0])
        await sleep(2)
        return ended()

    async with running() as bench:
        work = bench.add(waiting=3)
        triggers = work["spec"]["triggers"]
        await sleep(5)
        assert await end_one() == 1
        stand_by(bench, work, why)
        await sleep(1)
        assert await end_one() == 2
        bench.pause(work, None)
        bench.edit(work, triggers=triggers)
        bench.operator.controller.apply(work)
        await sleep(2)
        assert (state(work, "Ready")[0], await end_one()) == ("True", 3)
        await bench.restart()
        await sleep(5)
        assert ended() == 0
