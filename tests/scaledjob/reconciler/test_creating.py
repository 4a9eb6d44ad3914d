"""How Jobs are created, and counted while the server's word is missing."""

import collections
from asyncio import sleep

import pytest

from tests.fault_simulation import virtual_time
from tests.fault_simulation.store import name_of
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import condition, running, state


def batches(bench):
    sent = collections.Counter(round(request.sent_at, 4) for request in bench.sent("POST jobs"))
    return list(sent.values())


def names_sent(bench):
    return {name_of(request.body) for request in bench.sent("POST jobs")}


@virtual
async def test_batches_double_up_to_a_bound():
    async with running() as bench:
        bench.add(waiting=100)
        await sleep(0.5)
        assert batches(bench) == [1, 2, 4, 8, 16, 32, 32, 5]


@virtual
async def test_a_refusal_ends_the_batch_backs_off_and_reaches_status():
    async with running() as bench:
        bench.server.quota = 2
        work = bench.add(waiting=50, pollingInterval=1)
        await sleep(12)
        assert len(bench.unfinished()) == 2
        assert len(bench.sent("POST jobs")) - 2 < 10
        assert batches(bench)[3:] == [1] * len(batches(bench)[3:])
        assert state(work, "Limited") == ("True", "CreateRefused")
        assert "exceeded quota" in condition(work, "Limited")["message"]
        bench.server.quota = None
        await sleep(20)
        assert (len(bench.unfinished()), state(work, "Limited")[0]) == (50, "False")


@pytest.mark.parametrize("strategy", ["exact", "eager"])
@pytest.mark.parametrize("fault", ["lost reply", "lost request", "500 after the write", "late"])
@virtual
async def test_a_create_of_unknown_outcome_stays_counted_and_is_retried_by_name(fault, strategy):
    async with running() as bench:
        bench.link.silent_until["jobs"] = bench.link.silent_until["pods"] = 700
        bench.fail("POST jobs", fault)
        work = bench.add(waiting=9, maxReplicaCount=1, scalingStrategy={"strategy": strategy})
        await sleep(600)
        assert len(bench.sent("POST jobs")) > 1 == len(names_sent(bench))
        assert state(work, "Limited") == ("True", "CreateUnconfirmed")
        assert work["status"]["starting"] == 1
        bench.heal()
        await sleep(200)
        assert (len(bench.unfinished()), work["status"]["running"]) == (1, 1)


@virtual
async def test_a_refused_retry_does_not_free_the_name_for_a_twin():
    async with running() as bench:
        bench.link.silent_until["jobs"] = bench.link.silent_until["pods"] = 100
        bench.server.quota = 1
        bench.fail("POST jobs", "lost reply")
        bench.add(waiting=1)
        await sleep(0.1)
        bench.heal()
        await sleep(20)
        bench.server.quota = None
        await sleep(200)
        assert len(bench.sent("POST jobs")) > 2
        assert len(bench.unfinished()) == len(names_sent(bench)) == 1


@pytest.mark.parametrize("kind", ["jobs", "pods"])
@virtual
async def test_nothing_is_created_before_the_first_complete_list(kind):
    async with running() as bench:
        bench.add(waiting=2)
        await sleep(5)
        await bench.restart()
        bench.fail(f"GET {kind}", "503")
        bench.queue.push()
        await sleep(100)
        assert bench.writes() == []
        bench.heal()
        await sleep(10)
        assert len(bench.unfinished()) == 3


@virtual
async def test_two_operators_collide_instead_of_duplicating():
    async with running() as bench:
        rival = bench.start_operator()
        bench.add(maxReplicaCount=4)
        await sleep(5)
        bench.queue.push(20)
        await sleep(60)
        assert bench.sent("POST jobs")
        assert any(request.action == "POST jobs" for request in rival.link.requests)
        assert len(bench.unfinished()) == 4


@pytest.mark.parametrize("policy", ["Background", "Foreground", "Orphan"])
@virtual
async def test_a_deleted_job_holds_its_slot_while_the_pod_watch_is_silent(policy):
    async with running() as bench:
        bench.link.silent_until["pods"] = 25
        bench.controllers.pace.stop = (28, 28)
        bench.add(waiting=5, maxReplicaCount=1)
        await sleep(5)
        bench.controllers.delete_job(bench.unfinished()[0], policy)
        await sleep(26)
        assert len(bench.sent("POST jobs")) == 1
        bench.controllers.end(bench.pods()[0])
        await sleep(2)
        assert len(bench.unfinished()) == 1


@virtual
async def test_an_orphaned_pod_counts_beside_a_new_job_of_its_jobs_name():
    async with running() as bench:
        bench.add(waiting=1, maxReplicaCount=2)
        await sleep(5)
        bench.controllers.delete_job(bench.unfinished()[0], "Orphan")
        await sleep(1)
        await bench.restart()
        bench.queue.push(5)
        await sleep(60)
        assert len(bench.pods()) == 2


@virtual
async def test_a_pod_on_a_dead_node_frees_its_slot_five_minutes_past_its_deadline():
    async with running() as bench:
        bench.controllers.pace.dead_node_rate = 1
        bench.add(waiting=2, maxReplicaCount=1)
        await sleep(5)
        bench.controllers.delete_job(bench.unfinished()[0])
        await sleep(325)
        assert bench.unfinished() == []
        await sleep(10)
        assert len(bench.unfinished()) == 1


@virtual
async def test_a_job_that_no_watch_ever_shows_does_not_hold_a_slot_for_ever():
    async with running() as bench:
        bench.link.silent_until["jobs"] = 1000
        bench.add(waiting=2, maxReplicaCount=1)
        await sleep(5)
        bench.controllers.delete_job(bench.unfinished()[0])
        await sleep(70)
        assert len(bench.unfinished()) == 1


@pytest.mark.parametrize("step_s", [-3600, 3600])
@virtual
async def test_a_refused_create_is_retried_on_time_when_the_clock_jumps(step_s, monkeypatch):
    async with running() as bench:
        bench.server.quota = 0
        bench.add(waiting=1)
        await sleep(40)
        monkeypatch.setattr(virtual_time, "EPOCH", virtual_time.EPOCH + step_s)
        before = len(bench.sent("POST jobs"))
        await sleep(60)
        assert 4 <= len(bench.sent("POST jobs")) - before <= 5
