"""What a new operator does first, and what it puts off."""

import copy
from asyncio import sleep

import pytest

from jobtide.kube.client import ApiError, Cause
from jobtide.runtime.clock import monotonic
from jobtide.runtime.waking import WakeQueue
from jobtide.scaledjob import reconciler
from jobtide.scaledjob.planner.plan import plan
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running, state


def refuse_templates(bench):
    """As a new admission policy does, with no edit of any ScaledJob."""

    def refuse(job):
        raise ApiError(422, "the Job is invalid", (Cause("spec.template", "Forbidden"),))

    bench.server._admit = refuse


def actions(bench):
    return [request.action for request in bench.link.requests if request.method != "GET"]


@virtual
async def test_a_template_that_was_accepted_is_tried_again_last_and_status_stands_meanwhile():
    async with running() as bench:
        work = bench.add(waiting=2)
        await sleep(120)
        status = copy.deepcopy(work["status"])
        await bench.restart()
        await sleep(9)
        assert actions(bench) == []
        await sleep(120)
        assert (actions(bench), work["status"]) == (["TRY jobs"], status)


@pytest.mark.parametrize("strategy", ["exact", "default"])
@pytest.mark.parametrize("pushed_after_s", [0, 3])
@virtual
async def test_no_job_is_created_before_the_dry_run_and_none_waits_for_its_turn(
    strategy, pushed_after_s
):
    async with running() as bench:
        bench.add(pollingInterval=2, scalingStrategy={"strategy": strategy})
        await sleep(30)
        await bench.restart()
        await sleep(pushed_after_s)
        bench.queue.push()
        await sleep(2.5)
        assert [each for each in actions(bench) if each.endswith(" jobs")] == [
            "TRY jobs",
            "POST jobs",
        ]


@virtual
async def test_a_template_that_is_now_refused_creates_nothing_and_says_so_at_once():
    async with running() as bench:
        work = bench.add()
        await sleep(30)
        await bench.stop()
        refuse_templates(bench)
        bench.queue.push()
        bench.start()
        await sleep(2)
        assert state(work, "Ready") == ("False", "ScaledJobCheckFailed")
        assert "POST jobs" not in actions(bench)


@virtual
async def test_a_template_that_is_now_refused_is_found_out_with_no_work_too():
    async with running() as bench:
        work = bench.add(pollingInterval=3600)
        await sleep(30)
        refuse_templates(bench)
        await bench.restart()
        await sleep(15)
        assert state(work, "Ready") == ("False", "ScaledJobCheckFailed")


@virtual
async def test_an_edit_that_no_operator_saw_is_never_called_ready_untried():
    async with running() as bench:
        work = bench.add()
        await sleep(30)
        await bench.stop()
        bench.deploy(work, "invalid")
        bench.start()
        await sleep(2)
        (write,) = bench.sent("PATCH scaledjobs")
        assert write.body[1]["value"]["observedGeneration"] == 2
        assert state(work, "Ready") == ("False", "ScaledJobCheckFailed")


@virtual
async def test_in_a_crowd_those_with_new_work_are_planned_first_and_the_rest_soon_after(
    monkeypatch,
):
    planned = []

    def noting(scaled_job, *rest):
        planned.append(scaled_job.ref.name)
        return plan(scaled_job, *rest)

    async with running() as bench:
        for number in range(600):
            bench.add(name=f"work-{number:03}", pollingInterval=3600)
            bench.queues[f"work-{number:03}"].latency_s = 0
        await sleep(60)
        await bench.stop()
        monkeypatch.setattr(reconciler, "plan", noting)
        bench.queues["work-300"].push()
        bench.start()
        await sleep(1)
        assert planned.index("work-300") < 30
        assert (len(set(planned)), len(bench.unfinished())) == (600, 1)


@virtual
async def test_the_dry_runs_of_a_fleet_are_spread_out():
    async with running() as bench:
        for number in range(300):
            bench.add(name=f"work-{number}", pollingInterval=3600)
        await sleep(60)
        await bench.restart()
        await sleep(20)
        times = [request.sent_at for request in bench.sent("TRY jobs")]
        assert len(times) == 300
        assert max(times) - min(times) == pytest.approx(3, abs=0.1)


async def stop_with_one_job(bench, min_interval_s, **spec):
    """On a trigger that gives no signal, as a count in a database."""
    bench.queue.min_interval_s, bench.queue.signal = min_interval_s, lambda: None
    bench.add(waiting=1, **spec)
    await sleep(120)
    await bench.stop()


def finish_its_work(bench):
    bench.controllers._finish_work(bench.pods()[0])


@virtual
async def test_a_job_that_ends_during_the_dry_run_is_not_replaced():
    async with running() as bench:
        await stop_with_one_job(bench, 1)
        bench.queue.push()
        bench.start()
        bench.link.latency = (0.1, 0.1)
        bench.link.on_send = lambda sent: sent.action == "TRY jobs" and finish_its_work(bench)
        await sleep(1.8)
        assert bench.queue.waiting + bench.queue.held == len(bench.unfinished()) == 1


@virtual
async def test_a_job_that_ends_while_others_go_first_is_not_replaced(monkeypatch):
    gives_way = reconciler.ScaledJobReconciler._gives_way

    def waiting_long(self, observations):
        if found := gives_way(self, observations):
            finish_its_work(bench)
            self._alarm._free_at = monotonic() + 0.6
        return found

    async with running() as bench:
        await stop_with_one_job(bench, 1)
        monkeypatch.setattr(WakeQueue, "crowded", True)
        monkeypatch.setattr(reconciler.ScaledJobReconciler, "_gives_way", waiting_long)
        bench.start()
        await sleep(1.8)
        assert (bench.queue.done, bench.sent("POST jobs")) == (1, [])


@virtual
async def test_reads_that_led_to_no_plan_do_not_put_off_the_first_poll(monkeypatch):
    async with running() as bench:
        await stop_with_one_job(bench, 15, scalingStrategy={"strategy": "default"})
        finish_its_work(bench)
        bench.queue.push()
        await sleep(1)
        monkeypatch.setattr(WakeQueue, "crowded", True)
        bench.start()
        await sleep(2)
        assert len(bench.sent("POST jobs")) == 1
