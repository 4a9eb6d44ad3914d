"""`oncePerWindow` with the real cron trigger, from 08:00 UTC in virtual time."""

import collections
import random
from asyncio import sleep
from types import SimpleNamespace

import pytest

from jobtide.api.groups import HELD_TTL_ANNOTATION, TRIGGER_LABEL
from jobtide.scalers import cron
from jobtide.triggers.check import offline_settings
from tests.fault_simulation import world
from tests.fault_simulation.link import FAULTS
from tests.fault_simulation.store import image_of, is_finished, name_of
from tests.fault_simulation.virtual_time import clock, elapsed, later, virtual
from tests.scaledjob.reconciler.kit import condition, running, state
from tests.support.cron import once

NO_HISTORY = {"successfulJobsHistoryLimit": 0, "failedJobsHistoryLimit": 0}
STRATEGIES = ("exact", "default", "accurate", "custom", "eager")


class OpenCron(cron.Cron):
    metric_name, warnings, confirming = "cron", (), None


@pytest.fixture(autouse=True)
def real_cron(monkeypatch):
    def open_cron(self, owner, spec, usage, signal, changed):
        return OpenCron(offline_settings(spec), SimpleNamespace(signal=signal))

    monkeypatch.setattr(cron, "time", SimpleNamespace(time=clock))
    monkeypatch.setattr(world.Operator, "_open", open_cron)


def watch(bench):
    """Returns the list of every Job ever stored, and plays the TTL controller."""
    made = []

    def expire(job):
        if bench.store.has("jobs", job):
            bench.controllers.delete_job(job)

    def changed(kind, change, job):
        if kind != "jobs" or change == "DELETED":
            return
        if change == "ADDED":
            made.append(SimpleNamespace(at=elapsed(), job=job))
        if is_finished(job) and "ttlSecondsAfterFinished" in job["spec"]:
            later(job["spec"]["ttlSecondsAfterFinished"], expire, job)

    bench.store.listeners.append(changed)
    return made


def by_minute(made):
    return collections.Counter(int(each.at // 60) for each in made)


async def until(minute):
    await sleep(minute * 60 - elapsed())


def cut_off(bench):
    """The request that is being sent is the last."""
    bench.link.close(drop_writes=False)


def keep_busy(bench, seconds):
    """Otherwise a worker ends as soon as it has started."""
    bench.queue.push(1000)
    bench.controllers.pace.work = (seconds, seconds)


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
@pytest.mark.parametrize("strategy", STRATEGIES)
@virtual
async def test_each_window_gets_its_jobs_as_it_opens_and_no_more(group, strategy):
    async with running(group) as bench:
        made, scaling = watch(bench), {"scalingStrategy": {"strategy": strategy}}
        trigger = once("5,15 8 * * *", "7,17 8 * * *", 3)
        work = bench.add(trigger, pollingInterval=3600, **scaling, **NO_HISTORY)
        await until(6)
        assert (state(work, "Limited"), state(work, "Active")[0]) == (
            ("True", "OncePerWindow"),
            "False",
        )
        assert "08:05:00Z has had its 3 Jobs" in condition(work, "Limited")["message"]
        assert bench.store.all("jobs") == []
        await bench.restart()
        await until(20)
        assert [round(each.at) for each in made] == [300] * 3 + [900] * 3
        assert state(work, "Limited")[0] == "False"
        assert len(bench.store.all("controllerrevisions")) == 1


@pytest.mark.parametrize("lands", [True, False], ids=["its writes land", "its writes are lost"])
@pytest.mark.parametrize("tidy", [NO_HISTORY, {"jobTargetRef": {"ttlSecondsAfterFinished": 0}}])
@virtual
async def test_an_operator_may_die_at_any_moment(tidy, lands):
    async def die_after(requests):
        async with running() as bench:
            made = watch(bench)
            bench.add(once("0 8 * * *", "0 9 * * *", 3), maxReplicaCount=2, **tidy)
            before, ends_at = len(bench.link.requests), elapsed() + 8
            while len(bench.link.requests) < before + requests and elapsed() < ends_at:
                await sleep(0.004)
            too_late = elapsed() >= ends_at
            await bench.kill(bench.operator, drop_writes=not lands)
            await sleep(60)
            bench.start()
            await sleep(60)
            assert (len(made), bench.store.all("jobs")) == (3, []), requests
        return too_late

    requests = 1
    while not await die_after(requests):
        requests += 1
    assert requests > 15


@pytest.mark.parametrize("seed", range(12))
@virtual
async def test_faults_restarts_and_lagging_watches_change_no_count(seed):
    chance = random.Random(seed)
    # A create that lands after its Job has come and gone is a known limit.
    faults = [fault for fault in FAULTS if fault != "late"]
    async with running() as bench:
        made, ttl = watch(bench), {"ttlSecondsAfterFinished": 0, "backoffLimit": 0}
        keep_busy(bench, 3)
        bench.controllers.pace.failure_rate = 0.5
        trigger = once("*/10 * * * *", "*/10 * * * *", 7)
        bench.add(trigger, maxReplicaCount=3, jobTargetRef=ttl, **NO_HISTORY)
        for window in range(3):
            while elapsed() < window * 600 + 90:
                bench.link.fault = lambda _: chance.choice(faults + [None] * 20)
                bench.link.lag_s["jobs"] = chance.choice((0.002, 5))
                await sleep(chance.uniform(0, 12))
                await bench.stop()
                await sleep(chance.uniform(0, 10))
                bench.start()
            await until(window * 10 + 9.9)
            assert len(made) == 7 * (window + 1)


@virtual
async def test_a_job_that_a_user_deletes_counts_even_if_no_pass_saw_it():
    async with running() as bench:
        made = watch(bench)
        bench.link.latency = (0.8, 0.8)
        bench.store.listeners.append(
            lambda kind, change, job: (
                (kind, change) == ("jobs", "ADDED") and later(0, bench.controllers.delete_job, job)
            )
        )
        bench.add(once("0 8 * * *", "0 9 * * *", 20))
        await sleep(120)
        await bench.restart()
        await sleep(60)
        assert (len(made), bench.store.all("jobs")) == (20, [])


@virtual
async def test_a_job_gets_its_own_ttl_only_once_it_is_counted():
    async with running() as bench:
        made = watch(bench)
        bench.link.fault = lambda r: "503" if made and r.kind == "controllerrevisions" else None
        bench.add(once("0 8 * * *", "0 9 * * *", 1), jobTargetRef={"ttlSecondsAfterFinished": 5})
        await sleep(60)
        (job,) = bench.store.all("jobs")
        assert is_finished(job)
        await bench.restart()
        await sleep(60)
        assert job["spec"]["ttlSecondsAfterFinished"] == 5
        assert HELD_TTL_ANNOTATION not in job["metadata"]["annotations"]
        assert (len(made), bench.store.all("jobs")) == (1, [])


@virtual
async def test_refused_jobs_follow_and_nothing_is_made_while_the_record_cannot_be_stored():
    async with running() as bench:
        made = watch(bench)
        keep_busy(bench, 1000)
        bench.fail("POST controllerrevisions", "503")
        bench.server.quota = 1
        work = bench.add(once("0 8 * * *", "0 9 * * *", 3))
        await until(1)
        assert (made, state(work, "Ready")[1]) == ([], "RecordUnavailable")
        bench.heal()
        await until(3)
        assert (len(made), state(work, "Limited")) == (1, ("True", "CreateRefused"))
        bench.server.quota = None
        await until(30)
        assert len(made) == 3


@virtual
async def test_jobs_wait_for_slots_even_for_those_of_the_last_window():
    async with running() as bench:
        made = watch(bench)
        keep_busy(bench, 6 * 60)
        work = bench.add(once("0,10 8 * * *", "30 8 * * *", 3), maxReplicaCount=2)
        await until(1)
        assert state(work, "Limited") == ("True", "MaxReplicaCount")
        await until(40)
        assert by_minute(made) == {0: 2, 6: 1, 10: 1, 12: 1, 16: 1}


@virtual
async def test_failures_count_and_slow_nothing():
    async with running() as bench:
        made = watch(bench)
        keep_busy(bench, 1)
        bench.controllers.pace.failure_rate = 1
        trigger = once("0,5 8 * * *", "1,6 8 * * *", 12)
        bench.add(trigger, maxReplicaCount=1, jobTargetRef={"backoffLimit": 0})
        await until(10)
        assert by_minute(made) == {0: 12, 5: 12}


@pytest.mark.parametrize("rollout", ["gradual", "immediate", "canary"])
@virtual
async def test_a_deploy_replaces_the_jobs_that_never_started_and_no_others(rollout):
    async with running() as bench:
        made = watch(bench)
        pod = {"spec": {"containers": [{"name": "worker", "image": "unpullable"}]}}
        spec = {"jobTargetRef": {"template": pod}, "rollout": {"strategy": rollout}}
        work = bench.add(once("0 8 * * *", "0 9 * * *", 2), **spec, **NO_HISTORY)
        await until(2)
        keep_busy(bench, 600)
        bench.link.fault = lambda r: "lost reply" if r.action == "DELETE jobs" else None
        bench.link.on_send = lambda r: r.action == "DELETE jobs" and cut_off(bench)
        bench.deploy(work, "fixed")
        await until(3)
        await bench.restart()
        await until(6)
        bench.deploy(work, "newer")
        await until(30)
        images = [image_of(each.job["spec"]["template"]["spec"]) for each in made]
        assert images == ["unpullable"] * 2 + ["fixed"] * 2


@virtual
async def test_one_window_proves_a_canary_however_short_it_is():
    async with running() as bench:
        made = watch(bench)
        bench.controllers.pace.pending = (90, 90)
        trigger = once("*/10 * * * *", "1-59/10 * * * *", 3)
        work = bench.add(trigger, rollout={"strategy": "canary"})
        await until(5)
        bench.deploy(work, "new")
        await until(25)
        is_new = [image_of(each.job["spec"]["template"]["spec"]) == "new" for each in made]
        assert [sum(is_new[first : first + 3]) for first in (0, 3, 6)] == [0, 1, 3]
        assert len(made) == 9


@virtual
async def test_a_canary_that_cannot_start_costs_the_window_no_run():
    async with running() as bench:
        work = bench.add(once("0,10 8 * * *", "30 8 * * *", 2), rollout={"strategy": "canary"})
        await until(5)
        bench.deploy(work, "unpullable")
        await until(40)
        assert (len(bench.controllers.started_at), bench.unfinished()) == (4, [])
        assert state(work, "Canary") == ("False", "CanaryFailed")


@virtual
async def test_a_pause_and_edits_add_only_what_the_window_lacks():
    async with running() as bench:
        made = watch(bench)
        keep_busy(bench, 30)
        work = bench.add(once("0 8 * * *", "0 9 * * *", 2), maxReplicaCount=1, **NO_HISTORY)
        await sleep(5)
        bench.pause(work)
        await until(2)
        await bench.restart()
        await until(3)
        bench.pause(work, "false")
        await until(5)
        bench.edit(work, triggers=[once("1 8 * * *", "0 10 * * *", 2, name="renamed")])
        await until(7)
        bench.edit(work, triggers=[once("1 8 * * *", "0 10 * * *", 3, name="renamed")])
        await until(130)
        assert by_minute(made) == {0: 1, 3: 1, 7: 1}


@virtual
async def test_each_trigger_has_its_own_jobs():
    async with running() as bench:
        made = watch(bench)
        long, short = once("0 8 * * *", "0 9 * * *", 3), once("0,5 8 * * *", "2,7 8 * * *", 2)
        bench.add(long, short, name="w" * 63, **NO_HISTORY)
        await until(10)
        labels = [each.job["metadata"]["labels"][TRIGGER_LABEL] for each in made]
        assert collections.Counter(labels) == {"s0-cron": 3, "s1-cron": 4}
        assert by_minute(made) == {0: 5, 5: 2}
        assert {len(name_of(each.job)) for each in made} == {51}
