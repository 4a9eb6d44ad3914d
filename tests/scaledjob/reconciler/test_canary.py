"""Canary rollouts from end to end, with every kind of count and workers that misbehave."""

from asyncio import sleep
from collections import Counter

import pytest

from jobtide.api.groups import OPTIONS_ANNOTATION, RETRY_ANNOTATION
from jobtide.api.ref import ref_of
from tests.fault_simulation.controllers import Pace
from tests.fault_simulation.queues import TELLS
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running, state
from tests.support.manifests import GRADUAL, IMAGE

CANARY = {"strategy": "canary"}
NO_RETRIES = {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}}
every_count = pytest.mark.parametrize("tells", TELLS)
every_way = pytest.mark.parametrize(
    ("tells", "strategy"),
    [*((tells, "exact") for tells in TELLS), ("total", "default"), ("waiting", "accurate")],
)


async def proven(bench, tells="everything", strategy="exact", **spec):
    """A ScaledJob whose first template has done one message, which is then forgotten."""
    bench.queue.tells = tells
    bench.controllers.pace = Pace(pending=(0.5, 1.5), boot=(0.2, 1), work=(4, 6))
    settings = {
        "rollout": CANARY,
        "maxReplicaCount": 4,
        "pollingInterval": 2,
        "jobTargetRef": NO_RETRIES,
        "scalingStrategy": {"strategy": strategy},
    }
    work = bench.add(waiting=1, **settings | spec)
    await sleep(20)
    assert bench.controllers.handled == [IMAGE]
    bench.controllers.handled.clear()
    return work


def handled(bench):
    return Counter(bench.controllers.handled)


def canary(bench, work):
    return bench.operator.controller.report(ref_of(work)).plan.canary


def records(bench):
    return [each["data"] for each in bench.store.all("controllerrevisions")]


def created(bench, image):
    specs = (request.body["spec"]["template"]["spec"] for request in bench.sent("POST jobs"))
    return sum(spec["containers"][0]["image"] == image for spec in specs)


@every_way
@pytest.mark.parametrize("history", [0, 100])
@virtual
async def test_an_image_that_loses_messages_costs_three(tells, strategy, history):
    async with running() as bench:
        work = await proven(bench, tells, strategy, failedJobsHistoryLimit=history)
        bench.deploy(work, "broken")
        bench.queue.push(40)

        # Ten rounds of four Jobs, with nothing left over for a backoff.
        await sleep(110)

        assert handled(bench) == {"broken": 3, IMAGE: 37}
        assert (canary(bench, work).phase, canary(bench, work).failures) == ("Failed", 3)


@every_way
@virtual
async def test_a_good_image_soon_does_all_the_work(tells, strategy):
    async with running() as bench:
        work = await proven(bench, tells, strategy)
        bench.deploy(work, "v2")
        bench.queue.push(40)
        await sleep(150)

        assert handled(bench).total() == 40
        assert handled(bench)["v2"] >= 30
        assert canary(bench, work) is None
        (record,) = records(bench)
        assert record["proven"]["jobTargetRef"] == work["spec"]["jobTargetRef"]
        assert "trial" not in record


@every_way
@pytest.mark.parametrize("image", ["unpullable", "crashing", "privileged"])
@virtual
async def test_an_image_that_takes_nothing_costs_nothing(tells, strategy, image):
    async with running() as bench:
        work = await proven(bench, tells, strategy)
        bench.deploy(work, image)
        bench.queue.push(40)
        await sleep(200)

        assert handled(bench) == {IMAGE: 40}
        assert (canary(bench, work).phase, created(bench, image)) == ("Failed", 3)
        assert bench.unfinished() == []


@pytest.mark.parametrize("tells", ["waiting", "everything"])
@pytest.mark.parametrize("image", ["hung", "lazy"])
@virtual
async def test_the_takes_of_other_jobs_prove_no_canary(tells, image):
    async with running() as bench:
        work = await proven(bench, tells)
        bench.deploy(work, image)
        bench.queue.push(40)
        await sleep(300)

        assert handled(bench) == {IMAGE: 40}
        assert canary(bench, work) is not None


@virtual
async def test_a_canary_that_leaves_the_work_waiting_fails_and_frees_the_only_slot():
    async with running() as bench:
        work = await proven(bench, maxReplicaCount=1)
        bench.deploy(work, "lazy")
        bench.queue.push(3)
        await sleep(120)

        assert handled(bench) == {IMAGE: 3}
        assert canary(bench, work).cause == "NoWorkTaken"


@every_count
@virtual
async def test_a_long_job_is_proven_a_while_after_it_takes_work(tells):
    async with running() as bench:
        work = await proven(bench, tells, rollout=CANARY | {"provenAfter": "2m"})
        bench.controllers.pace.work = (10_000, 10_000)
        bench.deploy(work, "v2")
        bench.queue.push(2)
        await sleep(115)
        assert canary(bench, work).phase == "Proving"

        await sleep(15)
        bench.queue.push(2)
        await sleep(10)
        assert handled(bench) == {IMAGE: 1, "v2": 3}


@virtual
async def test_a_count_that_is_capped_does_not_keep_a_good_image_waiting():
    async with running() as bench:
        work = await proven(bench, "waiting")
        bench.deploy(work, "v2")
        take = bench.queue.take
        bench.queue.take = lambda: take() and (bench.queue.push() or True)
        bench.queue.push(10)
        await sleep(200)

        assert canary(bench, work) is None


@virtual
async def test_with_nothing_proven_it_is_gradual():
    async with running() as bench:
        work = bench.add(rollout=CANARY)
        await sleep(100)
        bench.deploy(work, "v2")
        await sleep(1)
        bench.queue.push(3)
        await sleep(5)

        assert bench.images() == ["v2"] * 3


@virtual
async def test_a_restart_forgets_neither_the_proven_template_nor_a_failure():
    async with running() as bench:
        work = await proven(bench, failedJobsHistoryLimit=0, successfulJobsHistoryLimit=0)
        bench.deploy(work, "broken")
        bench.queue.push(40)
        for _ in range(60):
            await sleep(2.3)
            await bench.restart()

        assert handled(bench) == {"broken": 3, IMAGE: 37}
        assert len(records(bench)) == 1


@pytest.mark.parametrize("restart", [False, True])
@virtual
async def test_retry_gives_three_more_tries_once(restart):
    async with running() as bench:
        work = await proven(bench)
        bench.deploy(work, "broken")
        bench.queue.push(200)
        await sleep(60)

        for value, cost in (("first", 6), ("first", 6), (None, 6), ("second", 9)):
            bench.edit(work, annotations={RETRY_ANNOTATION: value}, maxReplicaCount=4)
            if restart:
                await bench.restart()
            await sleep(60)
            assert handled(bench)["broken"] == cost


@virtual
async def test_only_a_new_template_is_tried_again_and_the_old_one_needs_no_trial():
    async with running() as bench:
        work = await proven(bench)
        bench.deploy(work, "broken")
        bench.queue.push(300)
        await sleep(60)
        bench.edit(work, maxReplicaCount=5)
        await sleep(60)
        assert handled(bench)["broken"] == 3

        bench.deploy(work, IMAGE)
        await sleep(10)
        assert canary(bench, work) is None
        bench.deploy(work, "broken")
        await sleep(60)
        assert handled(bench)["broken"] == 6


@virtual
async def test_a_failed_canary_is_not_left_to_retry():
    async with running() as bench:
        work = await proven(bench, jobTargetRef=NO_RETRIES | {"backoffLimit": 6})
        bench.deploy(work, "crashing")
        bench.queue.push(20)
        await sleep(200)

        assert (canary(bench, work).phase, bench.unfinished()) == ("Failed", [])
        assert handled(bench) == {IMAGE: 20}


@virtual
async def test_the_proven_template_goes_on_while_the_server_refuses_the_new_one():
    async with running() as bench:
        work = await proven(bench)
        bench.deploy(work, "invalid")
        bench.queue.push(8)
        await sleep(40)

        assert handled(bench) == {IMAGE: 8}
        assert state(work, "Ready") == ("False", "ScaledJobCheckFailed")


@virtual
async def test_a_fix_is_tried_at_once_though_the_proven_template_is_backed_off():
    async with running() as bench:
        work = await proven(bench)
        bench.controllers.pace.failure_rate = 1
        bench.queue.push(8)
        await sleep(1000)
        assert state(work, "Backoff")[0] == "True"

        bench.controllers.pace.failure_rate = 0
        bench.deploy(work, "v2")
        await sleep(5)
        assert "v2" in handled(bench)


@virtual
async def test_switching_to_canary_with_the_deploy_falls_back_on_the_template_before():
    async with running("keda.sh") as bench:
        work = await proven(bench, "total", "default", rollout=GRADUAL)
        bench.deploy(
            work, "broken", annotations={OPTIONS_ANNOTATION: "rollout: {strategy: canary}"}
        )
        bench.queue.push(12)
        await sleep(100)

        assert handled(bench) == {"broken": 3, IMAGE: 9}


@pytest.mark.parametrize("missed", [(), ("v2",), ("v3",), ("v2", "v3")])
@virtual
async def test_what_was_proven_before_a_gradual_deploy_is_never_run_again(missed):
    async with running() as bench:
        work = await proven(bench, successfulJobsHistoryLimit=0)
        for image, rollout in (("v2", GRADUAL), ("v3", CANARY)):
            if image in missed:
                await bench.stop()
            bench.deploy(work, image, rollout=rollout)
            if image in missed:
                bench.start()
            await sleep(5)
        bench.queue.push(4)
        await sleep(20)

        assert handled(bench) == {"v3": 4}


@virtual
async def test_invalid_edits_in_between_do_not_lose_the_proven_template():
    async with running() as bench:
        work = await proven(bench, successfulJobsHistoryLimit=0)
        for interval in ("soon", "often", 2):
            bench.deploy(work, "broken", pollingInterval=interval)
            await sleep(5)
        await bench.restart()
        bench.queue.push(12)
        await sleep(100)

        assert handled(bench) == {"broken": 3, IMAGE: 9}


@pytest.mark.parametrize("action", ["GET controllerrevisions", "POST controllerrevisions"])
@virtual
async def test_nothing_is_created_without_the_record_and_status_says_so(action):
    async with running() as bench:
        work = await proven(bench)
        await bench.restart()
        bench.fail(action, "503")
        bench.deploy(work, "broken")
        await sleep(1)
        bench.queue.push(12)
        await sleep(100)
        assert (state(work, "Ready"), bench.unfinished()) == (("Unknown", "RecordUnavailable"), [])
        assert len(bench.sent(action)) < 20

        bench.heal()
        await sleep(100)
        assert (handled(bench), state(work, "Ready")[0]) == ({"broken": 3, IMAGE: 9}, "True")


@virtual
async def test_retry_does_not_take_jobs_that_are_just_ending_for_idlers():
    async with running() as bench:
        work = await proven(bench, "waiting")
        bench.controllers.pace = Pace(work=(2, 2))
        bench.queue.push(4)
        await sleep(3)
        bench.edit(work, annotations={RETRY_ANNOTATION: "now"})
        await sleep(30)

        assert (handled(bench), state(work, "Backoff")[0]) == ({IMAGE: 4}, "False")


@virtual
async def test_other_rollouts_need_no_right_to_a_record():
    async with running() as bench:
        await proven(bench, rollout=GRADUAL)

        assert not [each for each in bench.link.requests if each.kind == "controllerrevisions"]


@virtual
async def test_a_dry_run_stores_no_record():
    async with running() as bench:
        work = await proven(bench)
        await bench.restart(dry_run=True)
        bench.deploy(work, "v2")
        bench.queue.push(4)
        await sleep(20)

        assert (canary(bench, work).phase, bench.writes()) == ("Proving", [])
