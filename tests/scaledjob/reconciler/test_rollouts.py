"""What must be so before a Job is deleted."""

import contextlib
import math
from asyncio import sleep

import pytest

from jobtide.api.groups import IMMEDIATE_ANNOTATION, OPTIONS_ANNOTATION
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import condition, running, state
from tests.support.manifests import GRADUAL, IMMEDIATE

OLD, NEW = ["worker:1"] * 3, ["v2"] * 3


async def three_at_work(bench, strategy="immediate", **spec):
    work = bench.add(waiting=3, rollout={"strategy": strategy}, **spec)
    await sleep(5)
    assert bench.queue.held == 3
    bench.link.requests.clear()
    return work


@virtual
async def test_a_job_and_a_pod_are_tried_before_anything_is_deleted():
    async with running() as bench:
        bench.deploy(await three_at_work(bench), "v2")
        await sleep(5)
        asked = [r.action for r in bench.link.requests if r.action.startswith(("TRY", "DELETE"))]
        assert asked == ["TRY jobs", "TRY pods", *["DELETE jobs"] * 3]
        assert bench.images() == [], "their pods are still terminating"
        await sleep(10)
        assert bench.images() == NEW


@pytest.mark.parametrize(
    ("image", "reason", "said"),
    [
        ("invalid", "ScaledJobCheckFailed", "spec.jobTargetRef.template.spec.containers[0].image"),
        ("privileged", "RolloutHeld", "violates PodSecurity"),
    ],
)
@virtual
async def test_a_refused_template_kills_nothing_and_recovers_when_fixed(image, reason, said):
    async with running() as bench:
        work = await three_at_work(bench)
        bench.deploy(work, image)
        await sleep(300)
        assert (bench.images(), state(work, "Ready")) == (OLD, ("False", reason))
        assert said in condition(work, "Ready")["message"]
        bench.deploy(work, "v2")
        await sleep(15)
        assert (bench.images(), state(work, "Ready")[0]) == (NEW, "True")


@virtual
async def test_a_full_quota_is_not_an_invalid_template():
    async with running() as bench:
        work = await three_at_work(bench)
        bench.server.quota = 3
        bench.deploy(work, "v2")
        await sleep(15)
        assert (bench.images(), state(work, "Ready")[0]) == (NEW, "True")
        assert bench.events("ScaledJobCheckFailed") == []


@pytest.mark.parametrize(
    ("action", "reason"), [("TRY jobs", "TemplateNotTried"), ("TRY pods", "RolloutHeld")]
)
@pytest.mark.parametrize("fault", ["503", "429", "lost reply"])
@virtual
async def test_an_outage_is_no_verdict_on_a_template(action, reason, fault):
    async with running() as bench:
        work = await three_at_work(bench)
        bench.fail(action, fault)
        bench.deploy(work, "v2")
        await sleep(100)
        assert (bench.images(), state(work, "Ready")) == (OLD, ("Unknown", reason))
        bench.heal()
        await sleep(25)
        assert bench.images() == NEW


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
@pytest.mark.parametrize(
    "edit",
    [{"maxReplicaCount": 1}, {"pollingInterval": 7}, {"triggers": []}],
    ids=["a lower maximum", "another interval", "an invalid spec"],
)
@virtual
async def test_an_edit_of_any_other_field_kills_nothing(group, edit):
    async with running(group) as bench:
        bench.edit(await three_at_work(bench), **edit)
        await sleep(100)
        assert bench.images() == OLD


@virtual
async def test_a_switch_to_immediate_spares_what_a_gradual_rollout_left():
    async with running() as bench:
        work = await three_at_work(bench, "gradual")
        bench.deploy(work, "v2")
        await sleep(5)
        await bench.restart()
        bench.edit(work, rollout={"strategy": "immediate"})
        await sleep(100)
        assert bench.images() == OLD


def annotated(strategy):
    return {"annotations": {OPTIONS_ANNOTATION: strategy and f"rollout: {{strategy: {strategy}}}"}}


@contextlib.asynccontextmanager
async def during(bench, work, spell):
    """Edits that are made inside cannot be acted on until it ends."""
    triggers = work["spec"]["triggers"]
    if spell.startswith("paused"):
        bench.pause(work)
    elif spell == "invalid":
        bench.edit(work, triggers=[])
    elif spell == "untried":
        bench.fail("TRY jobs", "503")
    elif spell == "unwatched":
        bench.link.silent_until["scaledjobs"] = math.inf
    elif spell == "down":
        await bench.stop()
    await sleep(1)
    yield
    if spell == "unwatched":
        bench.store.compacted = bench.store.version
        bench.link.cut_watches()
        bench.link.silent_until["scaledjobs"] = 0
    elif spell == "down":
        bench.start()
    elif spell != "at once":
        await sleep(5)
        if spell == "paused, restarted":
            await bench.restart()
            await sleep(5)
        assert bench.images() == OLD
        bench.heal()
        bench.pause(work, None)
        bench.edit(work, triggers=triggers)
    await sleep(100)


SEEN = ["at once", "paused", "paused, restarted", "invalid", "untried"]
UNSEEN = ["unwatched", "down"]


@pytest.mark.parametrize("spell", SEEN + UNSEEN)
@pytest.mark.parametrize(
    ("standing", "first", "then"),
    [
        pytest.param("gradual", {}, {"rollout": IMMEDIATE}, id="spec"),
        pytest.param("gradual", {}, annotated("immediate"), id="annotation"),
        pytest.param(None, {}, {"rollout": {"propagationPolicy": "foreground"}}, id="policy"),
        pytest.param("immediate", {"rollout": GRADUAL}, {"rollout": IMMEDIATE}, id="and back"),
    ],
)
@virtual
async def test_a_switch_to_immediate_after_a_deploy_ends_nothing(standing, first, then, spell):
    async with running("keda.sh") as bench:
        work = await three_at_work(bench, standing)
        async with during(bench, work, spell):
            bench.deploy(work, "v2", **first)
            bench.edit(work, **then)
        assert (bench.images(), work["status"]["outdated"]) == (OLD, 3)
        bench.deploy(work, "v3")
        await sleep(30)
        assert (bench.images(), work["status"]["outdated"]) == (["v3"] * 3, 0)


@pytest.mark.parametrize("spell", SEEN + UNSEEN)
@pytest.mark.parametrize(
    ("before", "meanwhile", "after"),
    [
        ("gradual", "gradual", None),
        ("gradual", "unreadable", None),
        ("immediate", "gradual", "immediate"),
    ],
)
@virtual
async def test_a_deploy_that_the_annotation_made_gradual_stays_so(before, meanwhile, after, spell):
    async with running() as bench:
        work = await three_at_work(bench, metadata=annotated(before))
        async with during(bench, work, spell):
            bench.edit(work, **annotated(meanwhile))
            bench.deploy(work, "v2")
            bench.edit(work, **annotated(after))
        assert bench.images() == OLD


@pytest.mark.parametrize("spell", SEEN + UNSEEN)
@pytest.mark.parametrize("rollout", [IMMEDIATE, {"propagationPolicy": "foreground"}], ids=str)
@virtual
async def test_a_deploy_under_a_standing_immediate_ends_jobs(rollout, spell):
    async with running("keda.sh") as bench:
        work = await three_at_work(bench, None)
        bench.edit(work, rollout=rollout)
        await sleep(1)
        async with during(bench, work, spell):
            bench.deploy(work, "v2")
        assert bench.images() == NEW


@pytest.mark.parametrize("spell", SEEN + UNSEEN)
@pytest.mark.parametrize("edit", [{"rollout": IMMEDIATE}, annotated("immediate")], ids=str)
@virtual
async def test_one_edit_of_template_and_rollout_ends_jobs_if_it_was_seen(edit, spell):
    async with running() as bench:
        work = await three_at_work(bench, "gradual")
        async with during(bench, work, spell):
            bench.deploy(work, "v2", **edit)
        assert bench.images() == (NEW if spell in SEEN else OLD)


@pytest.mark.parametrize("spell", SEEN[1:])
@virtual
async def test_a_rollout_that_waits_is_called_off_by_a_switch_to_gradual(spell):
    async with running() as bench:
        work = await three_at_work(bench)
        async with during(bench, work, spell):
            bench.deploy(work, "v2")
            await sleep(1)
            bench.edit(work, rollout=GRADUAL)
            await sleep(1)
            bench.edit(work, rollout=IMMEDIATE)
        assert bench.images() == OLD


@pytest.mark.parametrize(
    ("before", "after", "images"),
    [
        (None, "immediate", OLD),
        ("gradual", "immediate", OLD),
        ("immediate", None, OLD),
        ("immediate", "immediate", NEW),
    ],
)
@virtual
async def test_the_flag_ends_jobs_only_if_it_stood_on_both_sides_of_a_restart(
    before, after, images
):
    async with running("keda.sh", default_rollout=before) as bench:
        work = await three_at_work(bench, None)
        await bench.stop()
        bench.deploy(work, "v2")
        bench.start(default_rollout=after)
        await sleep(100)
        assert bench.images() == images


@virtual
async def test_jobs_that_lack_the_note_of_a_standing_immediate_are_given_it():
    async with running() as bench:
        work = await three_at_work(bench)
        await bench.stop()
        for job in bench.unfinished():
            del job["metadata"]["annotations"][IMMEDIATE_ANNOTATION]
            bench.store.save("jobs", job)
        bench.start()
        await sleep(5)
        async with during(bench, work, "down"):
            bench.deploy(work, "v2")
        assert bench.images() == NEW


@virtual
async def test_a_rollout_goes_on_when_the_cache_was_behind_a_jobs_marks():
    async with running("keda.sh") as bench:
        work = await three_at_work(bench, pollingInterval=5)
        bench.link.lag_s["jobs"] = 5
        bench.edit(work, maxReplicaCount=9)
        await sleep(1)
        bench.deploy(work, "v2")
        await sleep(40)
        assert bench.images() == NEW


@virtual
async def test_a_deletion_that_fails_is_reported_and_repeated():
    async with running() as bench:
        work = await three_at_work(bench)
        bench.fail("DELETE jobs", "503")
        bench.deploy(work, "v2")
        await sleep(100)
        assert "cannot delete Job" in condition(work, "Warning")["message"]
        assert bench.events("ScaledJobRolloutCleanupCompleted") == []
        bench.heal()
        await sleep(30)
        assert bench.images() == NEW
        assert [event for event in bench.events() if "Rollout" in event] == [
            f"ScaledJobRolloutCleanup{stage}" for stage in ("Started", "Failed", "Completed")
        ]


@virtual
async def test_a_gradual_rollout_replaces_a_job_that_cannot_pull():
    async with running() as bench:
        work = bench.add(waiting=1, image="unpullable")
        await sleep(10)
        bench.deploy(work, "v2")
        await sleep(45)
        assert (bench.images(), state(work, "Stuck")[0]) == (["unpullable"], "True")
        await sleep(10)
        assert bench.images() == ["v2"]


@pytest.mark.parametrize("between_pods", [False, True])
@virtual
async def test_the_start_deadline_spares_a_job_that_started_unseen(between_pods):
    async with running() as bench:
        bench.link.silent_until["jobs"] = bench.link.silent_until["pods"] = 100
        bench.controllers.pace.stop = (1, 1)
        bench.add(waiting=1, scalingStrategy={"startDeadline": "10s"})
        await sleep(5)
        if between_pods:
            bench.controllers.pace.pending = (50, 50)
            bench.controllers.delete_pod(bench.pods()[0])
        await sleep(200)
        assert bench.sent("DELETE jobs") == []
