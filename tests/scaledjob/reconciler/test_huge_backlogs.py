"""A pass costs what it creates, not what is wanted."""

import collections
import sys
from asyncio import create_task, sleep

import msgspec
import pytest

from jobtide.operator.series.scaledjob import FAMILIES
from jobtide.runtime.limits import BatchLimiter
from jobtide.runtime.tasks import Cancellation
from jobtide.scaledjob.creator import JobCreator
from jobtide.scaledjob.explanation import live
from jobtide.scaledjob.planner.decision import Creates
from tests.fault_simulation.store import name_of
from tests.fault_simulation.virtual_time import clock, virtual
from tests.scaledjob.planner.kit import scaled_job
from tests.scaledjob.reconciler.kit import running, state
from tests.support.manifests import redis_trigger

MANY = 100_000


class Calls:
    """Counts the calls that Python makes, as a measure of work that no load can disturb."""

    count = 0

    def __enter__(self):
        sys.setprofile(self._note)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def _note(self, *_):
        self.count += 1


def shown(bench):
    (report,) = bench.operator.controller.reports()
    explained = msgspec.json.decode(msgspec.json.encode(live.explain(report, clock())))
    samples = {f.name: [value for _, value in f.samples(report)] for f in FAMILIES}
    return explained, samples


@pytest.mark.parametrize("strategy", ["exact", "default", "accurate", "eager"])
@pytest.mark.parametrize("cause", ["waiting", "minReplicaCount"])
@virtual
async def test_the_work_under_a_quota_does_not_grow_with_what_is_wanted(strategy, cause):
    async def work_for(wanted):
        async with running() as bench:
            bench.server.quota = 5
            bench.queue.push(5)
            spec = {cause: wanted, "scalingStrategy": {"strategy": strategy}}
            with Calls() as calls:
                work = bench.add(maxReplicaCount=wanted, **spec)
                await sleep(5)
                explained, _ = shown(bench)
            assert (len(bench.unfinished()), state(work, "Limited")[1]) == (5, "CreateRefused")
            assert explained["decision"]["wanted"] >= wanted - 5
            return calls.count

    assert await work_for(MANY) < 1.5 * await work_for(100)


@virtual
async def test_many_huge_batches_leave_connections_for_a_neighbour():
    async with running() as bench:
        bench.link.latency = (0.5, 0.5)
        for number in range(8):
            bench.add(name=f"big-{number}", waiting=MANY, maxReplicaCount=MANY)
        await sleep(9.9)
        sent = bench.sent("POST jobs")
        in_flight = [name_of(r.body)[:5] for r in sent if r.sent_at > sent[-1].sent_at - 0.9]
        assert list(collections.Counter(in_flight).values()) == [8] * 8


@virtual
async def test_a_backend_that_never_waits_still_lets_a_neighbour_create():
    made = []

    class Instant:
        async def create(self, job):
            made.append(name_of(job))
            return True

    def batch(name, count, batches=BatchLimiter()):  # noqa: B008 - shared on purpose.
        creator, names = JobCreator(Instant(), clock, batches), (name for _ in range(count))
        return create_task(creator.create(scaled_job(), Creates(count), names, Cancellation()))

    big, small = batch("big", 500), batch("small", 1)
    assert (await big, await small, made.index("small")) == (500, 1, 1)


@pytest.mark.parametrize("strategy", ["exact", "default"])
@virtual
async def test_a_long_batch_ends_at_the_next_poll_if_the_work_is_gone(strategy):
    async with running() as bench:
        bench.link.latency = (1, 1)
        spec = {"pollingInterval": 10, "scalingStrategy": {"strategy": strategy}}
        bench.add(waiting=MANY, maxReplicaCount=MANY, **spec)
        await sleep(20)
        bench.queue.waiting = 0
        await sleep(15)
        sent = len(bench.sent("POST jobs"))
        await sleep(10)
        assert 63 < sent == len(bench.sent("POST jobs"))


@pytest.mark.parametrize("strategy", ["exact", "default"])
@virtual
async def test_counts_whose_sum_overflows_give_the_maximum_and_can_be_shown(strategy):
    async with running() as bench:
        bench.queue.waiting = bench.queues["b"].waiting = 1e308
        scaling = {"strategy": strategy, "multipleScalersCalculation": "sum"}
        triggers = redis_trigger(), redis_trigger(list_name="b")
        work = bench.add(*triggers, maxReplicaCount=3, scalingStrategy=scaling)
        await sleep(40)
        assert (len(bench.unfinished()), state(work, "Ready")[0]) == (3, "True")
        assert (work["status"]["backlog"], state(work, "Limited")[1]) == (2**53, "MaxReplicaCount")
        explained, samples = shown(bench)
        assert (explained["state"], explained["backlog"]) == ("AtMaximum", sys.float_info.max)
        assert samples["jobtide_trigger_backlog"] == [1e308, 1e308]
