"""One loop for each ScaledJob: when it runs, and that it holds up no other."""

import asyncio
from asyncio import sleep

import pytest

from jobtide.api.status import NotReady
from jobtide.scaledjob import reconciler as loop
from tests.fault_simulation.store import name_of
from tests.fault_simulation.virtual_time import elapsed, virtual
from tests.scaledjob.reconciler.kit import condition, running, state
from tests.support.manifests import IMAGE, IMMEDIATE, redis_trigger

WORKER = {"name": "worker", "image": IMAGE}


@virtual
async def test_a_scaled_job_has_one_loop_however_often_it_is_edited():
    async with running() as bench:
        work = bench.add(waiting=2, pollingInterval=10)
        for number in range(100):
            bench.deploy(work, "invalid" if number % 3 == 1 else f"v{number}")
            bench.edit(work, maxReplicaCount=5 + number)
            await sleep(0.004 * (number % 7))
        await sleep(30)
        reads = bench.queue.reads
        await sleep(100)
        assert bench.queue.reads - reads == 10
        assert len(bench.queue.sources) == 1
        assert len(bench.unfinished()) == 2


@virtual
async def test_a_deleted_scaled_job_leaves_no_task_and_no_open_trigger():
    async with running() as bench:
        before = asyncio.all_tasks()
        work = bench.add(redis_trigger(), redis_trigger(list_name="hung"), waiting=2)
        bench.queues["hung"].state = "hung"
        await sleep(15)
        bench.controllers.delete_scaled_job(work)
        await sleep(60)
        assert asyncio.all_tasks() == before
        assert bench.queue.sources == bench.queues["hung"].sources == []
        assert bench.operator.controller.reports() == []


@virtual
async def test_a_scaled_job_that_is_made_again_waits_for_the_old_pods():
    async with running() as bench:
        old = bench.add(waiting=2, maxReplicaCount=2)
        await sleep(5)
        bench.controllers.delete_scaled_job(old)
        new = bench.add(maxReplicaCount=2)
        await sleep(8)
        assert (bench.unfinished(), new["status"]["terminating"]) == ([], 2)
        await sleep(5)
        assert (len(bench.unfinished()), len(bench.queue.sources)) == (2, 1)


@virtual
async def test_a_push_and_a_jobs_end_are_acted_on_without_a_poll():
    async with running() as bench:
        bench.add(pollingInterval=3600, maxReplicaCount=1)
        await sleep(5)
        bench.queue.push(2)
        await sleep(0.02)
        assert len(bench.unfinished()) == 1
        await sleep(60)
        bench.controllers.end(bench.pods()[0])
        await sleep(0.05)
        assert len(bench.sent("POST jobs")) == 2


@virtual
async def test_kedas_strategies_act_once_an_interval():
    async with running("keda.sh") as bench:
        bench.queue.tells = "waiting"
        bench.add(waiting=1, pollingInterval=20, scalingStrategy={"strategy": "accurate"})
        for _ in range(100):
            await sleep(1)
            bench.queue.push()
        times = sorted({round(request.sent_at) for request in bench.sent("POST jobs")})
        assert times[:5] == [1, 21, 41, 61, 81]


@virtual
async def test_wake_ups_coalesce_and_the_last_is_not_lost():
    async with running() as bench:
        work = bench.add(maxReplicaCount=1, pollingInterval=3600)
        await sleep(5)
        for _ in range(5000):
            bench.queue.push()
            await sleep(0.001)
        await sleep(15)
        assert bench.queue.reads < 300
        assert work["status"]["backlog"] == 5000


@virtual
async def test_a_job_that_ends_during_a_read_causes_no_duplicate():
    async with running() as bench:
        bench.add(waiting=1)
        await sleep(10)
        bench.queue.latency_s = 2
        bench.queue.signal()
        await sleep(0.5)
        bench.controllers.end(bench.pods()[0])
        await sleep(60)
        assert (bench.queue.done, len(bench.sent("POST jobs"))) == (1, 1)


@virtual
async def test_a_hung_trigger_delays_no_other_scaled_job():
    async with running() as bench:
        bench.queues["hung"].state = "hung"
        hung = bench.add(name="hung")
        bench.add(waiting=1)
        await sleep(0.1)
        assert len(bench.unfinished()) == 1
        await sleep(15)
        assert state(hung, "Ready") == ("False", "TriggerError")
        assert "queue.test:6379" in condition(hung, "Ready")["message"]
        assert "backlog" not in hung["status"]


@pytest.mark.parametrize("strategy", ["exact", "default"])
@virtual
async def test_a_hung_trigger_does_not_stop_the_one_beside_it(strategy):
    async with running() as bench:
        bench.queues["hung"].state = "hung"
        triggers = redis_trigger(list_name="hung"), redis_trigger()
        work = bench.add(*triggers, waiting=2, scalingStrategy={"strategy": strategy})
        await sleep(1.5)
        assert len(bench.unfinished()) == 2
        await sleep(15)
        assert state(work, "Ready") == ("Unknown", "PartialTriggerError")


@virtual
async def test_a_trigger_that_fails_leaves_the_jobs_alone_and_recovers():
    async with running() as bench:
        work = bench.add(waiting=2, pollingInterval=5)
        await sleep(5)
        bench.queue.state = "down"
        bench.queue.push()
        await sleep(100)
        assert state(work, "Active") == ("Unknown", "UnknownState")
        assert len(bench.unfinished()) == 2
        bench.queue.state = "up"
        await sleep(7)
        assert state(work, "Ready") == ("True", "ScaledJobReady")
        assert len(bench.unfinished()) == 3


@virtual
async def test_one_burst_does_not_starve_another_scaled_job():
    async with running() as bench:
        bench.add(name="big", waiting=600, maxReplicaCount=600)
        bench.add()
        await sleep(0.12)
        bench.queue.push()
        pushed_at = elapsed()
        await sleep(0.5)
        creates = bench.sent("POST jobs")
        (small,) = [request for request in creates if name_of(request.body).startswith("work")]
        assert len(creates) == 601
        assert creates[0].sent_at < pushed_at < small.sent_at < creates[-1].sent_at
        assert small.sent_at - pushed_at < 0.01


@virtual
async def test_a_fault_in_one_loop_is_reported_and_passes(monkeypatch):
    plan = loop.plan

    def faulty(subject, *rest):
        if subject.ref.name == "unlucky" and elapsed() < 20:
            raise ZeroDivisionError
        return plan(subject, *rest)

    monkeypatch.setattr(loop, "plan", faulty)
    async with running() as bench:
        unlucky = bench.add(name="unlucky", waiting=1)
        bench.add(waiting=1)
        await sleep(10)
        assert state(unlucky, "Ready") == ("False", "InternalError")
        assert len(bench.unfinished()) == 1
        await sleep(20)
        assert state(unlucky, "Ready") == ("True", "ScaledJobReady")
        assert len(bench.unfinished()) == 2


@virtual
async def test_a_paused_scaled_job_shows_its_backlog_and_creates_and_deletes_nothing():
    async with running() as bench:
        work = bench.add(waiting=2, rollout=IMMEDIATE)
        await sleep(5)
        bench.pause(work)
        bench.deploy(work, "v2")
        await sleep(1)
        bench.queue.push()
        await sleep(300)
        assert (bench.images(), work["status"]["backlog"]) == (["worker:1"] * 2, 3)
        assert (state(work, "Paused")[0], work["status"]["running"]) == ("True", 2)
        bench.pause(work, None)
        await sleep(30)
        assert bench.images() == ["v2"] * 3
        assert len(bench.events("ScaledJobPaused")) == len(bench.events("ScaledJobUnpaused")) == 1


@virtual
async def test_a_pause_stops_a_burst():
    async with running() as bench:
        work = bench.add(waiting=100)
        await sleep(0.04)
        bench.pause(work)
        await sleep(0.003)
        sent = len(bench.sent("POST jobs"))
        await sleep(60)
        assert 0 < len(bench.unfinished()) == sent < 100


@virtual
async def test_a_hold_is_lifted_with_no_edit():
    async with running() as bench:
        bench.link.silent_until["scaledjobs"] = 1000
        work = bench.add(waiting=1)
        bench.operator.controller.apply(work, hold=NotReady("WaitingForNamesake", "waiting"))
        await sleep(10)
        assert (bench.unfinished(), state(work, "Ready")[1]) == ([], "WaitingForNamesake")
        bench.operator.controller.apply(work)
        await sleep(1)
        assert len(bench.unfinished()) == 1


@virtual
async def test_a_shadow_says_what_it_would_do_and_writes_nothing(logs):
    async with running() as bench:
        work = bench.add(waiting=3, rollout=IMMEDIATE, successfulJobsHistoryLimit=1)
        await sleep(5)
        bench.controllers.end(bench.pods()[0])
        await sleep(5)
        await bench.restart(dry_run=True)
        await sleep(1)
        bench.deploy(work, "v2")
        bench.edit(work, successfulJobsHistoryLimit=0)
        bench.queue.push(4)
        await sleep(300)
        assert bench.writes() == []
    deletions = [log["why"] for log in logs if log["event"] == "would delete a Job"]
    assert sorted(deletions) == ["history", "rollout", "rollout"]
    assert {log["count"] for log in logs if log["event"] == "would create Jobs"} == {4}


@pytest.mark.parametrize(
    ("pod", "reconnects"),
    [
        pytest.param({"containers": [WORKER | {"image": "v2"}]}, False, id="a new image"),
        pytest.param({"nodeSelector": {"gpu": "a100"}}, False, id="another node"),
        pytest.param({"containers": [WORKER | {"env": [{"name": "A"}]}]}, True, id="a variable"),
        pytest.param({"serviceAccountName": "other"}, True, id="another account"),
    ],
)
@virtual
async def test_triggers_reconnect_only_for_what_their_credentials_depend_on(pod, reconnects):
    async with running() as bench:
        work = bench.add()
        await sleep(5)
        [before] = bench.queue.sources
        bench.edit(work, jobTargetRef={"template": {"spec": pod}})
        await sleep(5)
        [after] = bench.queue.sources
        assert (work["status"]["observedGeneration"], after is not before) == (2, reconnects)
