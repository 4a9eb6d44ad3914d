"""Work in the background that fails is logged once, and status does not claim what it hides."""

from asyncio import create_task, sleep

import pytest

from jobtide.kube.client import ApiError
from jobtide.scaledjob.explanation import live, stored
from jobtide.scaledjob.kube.events import PULLS
from jobtide.scaledjob.kube.sandboxes import Sandboxes
from tests.fault_simulation.virtual_time import clock, virtual
from tests.scaledjob.planner.kit import job, pod
from tests.scaledjob.reconciler.kit import condition, running, state

REFUSED_PODS = {"template": {"spec": {"containers": [{"name": "worker", "image": "privileged"}]}}}


def warnings(logs, event):
    return [log["error"] for log in logs if (log["event"], log["log_level"]) == (event, "warning")]


@virtual
async def test_a_failed_search_for_events_leaves_it_unknown_whether_jobs_are_stuck(logs):
    async with running() as bench:
        bench.fail("GET events", "503")
        work = bench.add(waiting=1, jobTargetRef=REFUSED_PODS)
        await sleep(100)
        assert len(bench.sent("GET events")) > 2
        assert warnings(logs, "cannot search events") == ["API server: 503"]
        assert state(work, "Stuck") == ("Unknown", "LookUpFailed")
        (report,) = bench.operator.controller.reports()
        why = "cannot search events for why pods do not start: API server: 503"
        for explained in (live.explain(report, clock()), stored.explain(work, report.jobs)):
            assert (explained.state, explained.why) == ("Unknown", why)
        bench.heal()
        await sleep(300)
        assert state(work, "Stuck") == ("True", "JobsNotStarting")


@virtual
async def test_a_pod_is_not_called_stuck_while_its_pulls_cannot_be_looked_up():
    waiting = job(pod("Pending", conditions=(("PodScheduled", clock() - 60),)))

    class Events:
        error = ApiError(503, "no answer")

        async def find(self, namespace, search, uids):
            if search is PULLS and self.error:
                raise self.error
            return {} if search is PULLS else dict.fromkeys(uids, "no such volume")

    events = Events()
    sandboxes = Sandboxes(events, "default", clock, lambda: None)
    create_task(sandboxes.follow(lambda: [waiting]))  # noqa: RUF006 - it ends with the loop.
    await sleep(1)
    shown = sandboxes.explained(waiting)
    assert (shown.lookup_error, shown.pods[0].stuck) == ("no answer", None)
    events.error = None
    await sleep(60)
    shown = sandboxes.explained(waiting)
    assert (shown.lookup_error, shown.pods[0].stuck.message) == ("", "no such volume")


@virtual
async def test_a_watch_that_is_forbidden_reaches_status_until_it_works():
    async with running() as bench:
        work = bench.add(waiting=1)
        await sleep(5)
        allowed = bench.link.watch

        async def watch(path, query, **options):
            if path.endswith("/pods"):
                raise ApiError(403, "pods is forbidden")
            async for line in allowed(path, query, **options):
                yield line

        bench.link.watch = watch
        await sleep(60)
        assert state(work, "Stuck") == ("Unknown", "LookUpFailed")
        assert condition(work, "Stuck")["message"].endswith("pods is forbidden")
        del bench.link.watch
        await sleep(60)
        assert state(work, "Stuck") == ("False", "AsExpected")


@pytest.mark.parametrize(
    ("action", "event"),
    [
        ("POST events", "cannot record events"),
        ("POST jobs", "cannot confirm a new Job"),
        ("TRY jobs", "cannot try jobTargetRef"),
    ],
)
@virtual
async def test_a_request_that_keeps_failing_is_logged_once(action, event, logs):
    async with running() as bench:
        bench.fail(action, "503")
        bench.add(waiting=1)
        await sleep(100)
        assert len(bench.sent(action)) > 1
        assert warnings(logs, event) == ["API server: 503"]


@pytest.mark.parametrize(
    ("action", "silent", "event"),
    [
        ("GET pods", "scaledjobs", "cannot look up the pods of deleted Jobs"),
        ("GET jobs", "jobs", "cannot look up Jobs"),
    ],
)
@virtual
async def test_a_look_up_that_would_free_a_slot_is_logged_once(action, silent, event, logs):
    async with running() as bench:
        bench.add(maxReplicaCount=1)
        await sleep(1)
        bench.link.silent_until[silent] = 1000
        bench.queue.push()
        await sleep(5)
        bench.fail(action, "503")
        before = len(bench.sent(action))
        bench.controllers.delete_job(bench.unfinished()[0])
        await sleep(130)
        assert len(bench.sent(action)) > before + 1
        assert warnings(logs, event) == ["API server: 503"]
