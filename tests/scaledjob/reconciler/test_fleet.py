"""Many ScaledJobs at once: what they ask of the API server and of the event loop stays bounded."""

import asyncio
import collections
from asyncio import sleep
from types import SimpleNamespace

from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.controller.context import ControllerContext
from jobtide.controller.events import EventRecorder
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import condition, running


def fleet(bench, size, **spec):
    return [bench.add(name=f"work-{number}", waiting=1, **spec) for number in range(size)]


@virtual
async def test_passes_that_fall_due_together_leave_turns_for_the_sockets():
    async with running() as bench:
        fleet(bench, 300, pollingInterval=3600)
        await sleep(60)

        def reads():
            return sum(queue.reads for queue in bench.queues.values())

        for queue in bench.queues.values():
            queue.signal()
        before, per_turn = reads(), []
        for _ in range(50):
            await asyncio.sleep(0)
            per_turn.append(reads() - before - sum(per_turn))
        assert (sum(per_turn), max(per_turn)) == (300, 32)


@virtual
async def test_last_active_times_are_not_refreshed_together():
    async with running() as bench:
        fleet(bench, 100, pollingInterval=30)
        await sleep(1200)
        bench.link.requests.clear()
        await sleep(600)
        writes = bench.sent("PATCH scaledjobs")
        assert len({request.name for request in writes}) == len(writes) == 100
        assert max(collections.Counter(request.sent_at // 30 for request in writes).values()) <= 12


@virtual
async def test_a_status_that_waits_its_turn_is_written_as_things_then_stand():
    async with running() as bench:
        bench.link.latency = (0.1, 0.1)
        works = fleet(bench, 200)
        await sleep(60)
        assert [work["status"]["running"] for work in works] == [1] * 200
        # Each was starting for 2 s, and the last one's turn came after 4 s.
        writes = bench.sent("PATCH scaledjobs")
        *_, last = dict.fromkeys(request.name for request in writes)
        late = [request for request in writes if request.name == last]
        assert [request.body[1]["value"]["running"] for request in late] == [1]


@virtual
async def test_one_look_at_the_events_explains_every_refused_pod():
    async with running() as bench:
        pod = {"spec": {"containers": [{"name": "worker", "image": "privileged"}]}}
        works = fleet(bench, 100, jobTargetRef={"template": pod})
        await sleep(30)
        assert all("violates PodSecurity" in condition(work, "Stuck")["message"] for work in works)
        assert len(bench.sent("GET events")) <= 2


@virtual
async def test_status_writes_that_hang_do_not_keep_the_others_waiting():
    async with running() as bench:
        send = bench.link.request

        async def request(method, path, *rest, **options):
            if "/scaledjobs/work-" in path:
                await sleep(30)
            return await send(method, path, *rest, **options)

        bench.link.request = request
        fleet(bench, 20)
        await sleep(0.5)
        other = bench.add(name="other")
        await sleep(3)
        assert condition(other, "Ready")["status"] == "True"


@virtual
async def test_a_crowd_that_wants_jobs_waits_in_line_and_a_newcomer_does_not():
    async with running() as bench:
        for number in range(600):
            bench.add(name=f"work-{number}", pollingInterval=3600)
            bench.queues[f"work-{number}"].latency_s = 0
        bench.add(name="late")
        await sleep(60)
        bench.link.latency = (1, 1)
        for number in range(600):
            bench.queues[f"work-{number}"].push()
        await sleep(0.5)
        assert len(bench.sent("POST jobs")) == 128
        await sleep(3)
        bench.queues["late"].push()
        bench.queues["work-599"].waiting = 0
        await sleep(0.1)
        assert bench.sent("POST jobs")[-1].body["metadata"]["name"].startswith("late-")
        await sleep(30)
        names = {job["metadata"]["name"].rsplit("-", 2)[0] for job in bench.unfinished()}
        assert len(bench.sent("POST jobs")) == len(names) == 600
        assert "work-599" not in names


@virtual
async def test_those_whose_triggers_hang_do_not_hold_up_the_line():
    async with running() as bench:
        for number in range(330):
            bench.queues[f"hung-{number}"].state = "hung"
            bench.add(name=f"hung-{number}")
        await sleep(0.005)
        bench.add(waiting=1)
        await sleep(1)
        assert len(bench.unfinished()) == 1


@virtual
async def test_every_event_is_told_at_once_though_few_are_stored_at_a_time():
    told, stored = [], []

    async def record_event(ref, uid, event):
        await sleep(0.5)
        stored.append(ref)

    writer = SimpleNamespace(record_event=record_event)
    context = ControllerContext(open_trigger=None, writer=writer, tell=lambda *e: told.append(e))
    refs = [Ref("jobtide.sh", "ScaledJob", "default", str(number)) for number in range(80)]
    recorders = [EventRecorder(ref, "uid", context) for ref in refs]
    recorders[0].stop()
    for recorder in recorders:
        recorder.record(Event("Normal", "Reason", "message"))
    await sleep(0.6)
    assert (len(told), len(stored)) == (79, 8)
    await sleep(5)
    assert sorted(stored) == sorted(refs[1:])
