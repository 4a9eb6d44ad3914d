"""However a read is asked for, a trigger is read no more often than its `min_interval_s`."""

from asyncio import sleep

import pytest

from tests.fault_simulation import virtual_time
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running, state
from tests.support.manifests import redis_trigger


def signal(bench, work):
    bench.queue.signal()


def change_credentials(bench, work):
    bench.queue.sources[0].credentials_changed()


def change_credentials_while_down(bench, work):
    bench.queue.state = "down"
    change_credentials(bench, work)


def fail_every_other_read(bench, work):
    bench.queue.state = "down" if bench.queue.reads % 2 else "up"
    change_credentials(bench, work)


def change_a_job(bench, work):
    (job,) = bench.unfinished()
    job["spec"]["parallelism"] = 2 if job["spec"].get("parallelism") == 1 else 1
    bench.store.save("jobs", job)


def edit(bench, work):
    bench.edit(work, failedJobsHistoryLimit=work["metadata"]["generation"])


def everything(bench, work):
    for disturb in (signal, change_credentials, change_a_job, edit):
        disturb(bench, work)


CAUSES = [change_credentials, change_credentials_while_down, fail_every_other_read, edit]


@pytest.mark.parametrize(
    ("strategy", "disturb"),
    [
        *(("exact", disturb) for disturb in (signal, change_a_job, everything, *CAUSES)),
        *(("default", disturb) for disturb in (everything, *CAUSES)),
    ],
)
@pytest.mark.parametrize(("polling_s", "triggers"), [(1, 1), (30, 1), (30, 2)])
@virtual
async def test_a_hundred_causes_a_second_give_one_read(strategy, disturb, polling_s, triggers):
    async with running() as bench:
        bench.queue.min_interval_s = 1
        listed = [redis_trigger(), redis_trigger(list_name="other")][:triggers]
        spec = {"pollingInterval": polling_s, "scalingStrategy": {"strategy": strategy}}
        work = bench.add(*listed, waiting=1, maxReplicaCount=1, **spec)
        await sleep(40.3)
        before = bench.queue.reads
        for _ in range(990):
            disturb(bench, work)
            await sleep(0.01)
        assert 9 <= bench.queue.reads - before <= 11


@virtual
async def test_the_first_signal_is_read_at_once_even_after_a_poll_and_the_last_is_not_lost():
    async with running() as bench:
        bench.queue.min_interval_s = 5
        bench.add(pollingInterval=3600)
        await sleep(0.5)
        assert bench.queue.reads == 1
        bench.queue.push()
        await sleep(0.02)
        assert (bench.queue.reads, len(bench.unfinished())) == (2, 1)
        bench.queue.push()
        await sleep(4)
        assert (bench.queue.reads, len(bench.unfinished())) == (2, 1)
        await sleep(1)
        assert (bench.queue.reads, len(bench.unfinished())) == (3, 2)


@pytest.mark.parametrize("strategy", ["exact", "default"])
@virtual
async def test_the_last_change_of_credentials_is_not_lost(strategy):
    async with running() as bench:
        bench.queue.min_interval_s = 5
        work = bench.add(pollingInterval=3600, scalingStrategy={"strategy": strategy})
        for _ in range(10):
            await sleep(0.1)
            change_credentials(bench, work)
        bench.queue.state = "down"
        await sleep(5)
        assert state(work, "Ready") == ("False", "TriggerError")


@virtual
async def test_a_job_that_ends_while_a_read_is_put_off_causes_no_duplicate():
    async with running() as bench:
        bench.queue.min_interval_s = 5
        bench.add(waiting=1, pollingInterval=5)
        await sleep(20)
        for _ in range(3):
            bench.queue.signal()
            await sleep(0.1)
        bench.controllers.end(bench.pods()[0])
        await sleep(60)
        assert (bench.queue.done, len(bench.sent("POST jobs"))) == (1, 1)


@pytest.mark.parametrize("strategy", ["exact", "default"])
@virtual
async def test_reads_go_on_when_the_clock_is_set_back(strategy, monkeypatch):
    async with running() as bench:
        bench.add(pollingInterval=1, scalingStrategy={"strategy": strategy})
        await sleep(5)
        monkeypatch.setattr(virtual_time, "EPOCH", virtual_time.EPOCH - 3600)
        before = bench.queue.reads
        await sleep(10)
        assert bench.queue.reads - before >= 8
