"""What the controller relies on from every backend: real processes, and a real control plane."""

import time

import pytest
from msgspec.structs import replace

from jobtide.api.groups import (
    GENERATION_ANNOTATION,
    MANUAL_ANNOTATION,
    POOL_LABEL,
    REVISION_ANNOTATION,
    SILENT_ANNOTATION,
    SPARED_ANNOTATION,
)
from jobtide.runtime.failures import Refused
from jobtide.scaledjob.template import expected
from tests.support.waiting import aconsistently, aeventually


async def started(follower, place):
    """A new Job, once it runs and the backend has shown that."""
    manifest = follower.next_job()
    name = manifest["metadata"]["name"]
    assert await follower.set.create(manifest)
    await aeventually(lambda: name in place.running() and follower.job(name).started)
    return follower.job(name)


def marks(job):
    return job.revision, job.generation, job.spared_by


@pytest.mark.parametrize("group", ["jobtide.sh", "keda.sh"])
async def test_a_job_holds_a_slot_from_the_moment_it_is_created(place, stored, following, group):
    async with following(stored(group=group)) as follower:
        assert follower.jobs() == ()
        manifest = follower.next_job()
        assert await follower.set.create(manifest)
        [job], sent = follower.jobs(), expected(manifest, time.time())
        assert (job.name, job.trigger, marks(job)) == (sent.name, "inbox", marks(sent))
        assert job.uid
        assert job.created_at == pytest.approx(sent.created_at, abs=60)
        await aeventually(place.running, [job.name])
        await aeventually(lambda: [pod.phase for pod in follower.job(job.name).pods], ["Running"])
        assert [pod.started for pod in await follower.set.fresh_pods(job)] == [True]
        assert follower.slots() == [job.name]


async def test_a_name_that_is_sent_twice_makes_one_job(place, stored, following):
    scaled_job = stored()
    async with following(scaled_job) as follower, following(scaled_job) as rival:
        manifest = follower.next_job()
        name = manifest["metadata"]["name"]
        assert rival.next_job() == manifest
        fresh = [await each.set.create(manifest) for each in (follower, follower, rival)]
        assert fresh == [True, False, False]
        assert follower.slots() == rival.slots() == [name]
        await aeventually(place.running)
        await aconsistently(place.running, [name], seconds=0.5)


@pytest.mark.parametrize(
    ("code", "want"), [(0, ("succeeded", 1, 0)), (3, ("failed", 0, 1))], ids=["exit 0", "exit 3"]
)
async def test_a_job_that_ends_frees_its_slot_and_can_be_pruned(
    place, stored, following, code, want
):
    async with following(stored()) as follower:
        name = (await started(follower, place)).name
        place.finish(name, code)
        await aeventually(follower.slots, [])
        job = follower.job(name)
        assert (job.outcome, job.succeeded, job.failed) == want
        assert job.created_at <= job.finished_at
        assert not job.disrupted
        assert await follower.set.delete(job)
        await aeventually(follower.jobs, ())
        assert not await follower.set.delete(job)
        assert next(follower.set.unused_names()) != name


async def test_a_job_of_several_workers_holds_one_slot_until_the_last(place, stored, following):
    async with following(stored(job={"parallelism": 2, "completions": 2})) as follower:
        job = await started(follower, place)
        assert (job.parallelism, job.completions) == (2, 2)
        await aeventually(place.running, [job.name] * 2)
        place.finish(job.name)
        await aeventually(lambda: follower.job(job.name).succeeded, 1)
        assert (follower.slots(), place.running()) == ([job.name], [job.name])
        place.finish(job.name)
        await aeventually(lambda: follower.job(job.name).outcome, "succeeded")


@pytest.mark.parametrize("foreground", [False, True], ids=["background", "foreground"])
async def test_a_deleted_job_holds_its_slot_until_its_worker_ends(
    place, stored, following, foreground
):
    scaled_job = stored()
    async with following(scaled_job) as follower:
        job, spared = await started(follower, place), await started(follower, place)
        both = [job.name, spared.name]
        assert await follower.set.delete(job, foreground=foreground)
        await aeventually(place.signalled, [job.name])
        await aeventually(lambda: follower.job(job.name).deleted)
        await aconsistently(follower.slots, both, seconds=1.5)
    async with following(scaled_job) as follower:
        assert (follower.slots(), follower.job(job.name).deleted) == (both, True)
        place.finish(job.name, 143)
        await aeventually(lambda: [job.name for job in follower.jobs()], [spared.name])
    assert place.signalled() == [job.name]


async def test_a_job_past_its_deadline_holds_its_slot_until_its_worker_ends(
    place, stored, following
):
    async with following(stored(job={"activeDeadlineSeconds": 10})) as follower:
        job = await started(follower, place)
        await aeventually(place.signalled, [job.name])
        await aconsistently(follower.slots, [job.name], seconds=0.5)
        place.finish(job.name, 143)
        await aeventually(follower.slots, [])
        assert follower.job(job.name).outcome == "failed"


async def test_another_job_of_the_same_name_is_left_alone(place, stored, following):
    async with following(stored()) as follower:
        job = await started(follower, place)
        earlier = replace(job, uid="00000000-0000-0000-0000-000000000000")
        await follower.set.annotate(earlier, {REVISION_ANNOTATION: "other"})
        assert not await follower.set.fresh_pods(earlier)
        assert not await follower.set.delete(earlier)
        assert not await follower.set.delete(replace(earlier, outcome="succeeded"))
        await aconsistently(
            lambda: (marks(follower.job(job.name)), place.signalled()),
            (marks(job), []),
            seconds=0.5,
        )


async def test_a_restart_finds_the_jobs_their_marks_and_what_ended_meanwhile(
    place, stored, following
):
    scaled_job = stored()
    async with following(scaled_job) as follower:
        job, other = await started(follower, place), await started(follower, place)
        values = {REVISION_ANNOTATION: "new", GENERATION_ANNOTATION: "7", SPARED_ANNOTATION: "next"}
        await follower.set.annotate(job, values)
        await aeventually(lambda: marks(follower.job(job.name)), ("new", 7, "next"))
    place.finish(other.name)
    async with following(scaled_job) as follower:
        found = follower.job(job.name)
        assert (found.uid, found.started, marks(found)) == (job.uid, True, ("new", 7, "next"))
        assert next(follower.set.unused_names()) not in (job.name, other.name)
        await aeventually(lambda: follower.job(other.name).outcome, "succeeded")
        await follower.set.annotate(found, {SPARED_ANNOTATION: None})
        await aeventually(lambda: marks(follower.job(job.name)), ("new", 7, ""))
    assert (place.running(), place.signalled()) == ([job.name], [])


async def test_each_scaled_job_sees_only_its_own_jobs(place, stored, following):
    async with following(stored()) as one, following(stored(name="work-2")) as two:
        jobs = await started(one, place), await started(two, place)
        assert [one.slots(), two.slots()] == [[job.name] for job in jobs]


async def test_a_trial_runs_nothing_and_names_a_field_that_has_no_effect(place, stored, following):
    async with following(stored(job={"madeUp": 1})) as follower:
        manifest = follower.next_job()
        verdict = await follower.set.dry_run(manifest, strict=False)
        assert verdict.errors == (await follower.set.dry_run_pod(manifest)).errors == ()
        assert "madeUp" in "".join(map(str, verdict.warnings))
        await aconsistently(lambda: (follower.jobs(), place.running()), ((), []), seconds=0.5)
        assert follower.next_job() == manifest


async def test_a_template_that_cannot_run_is_named_and_refused(stored, following):
    async with following(stored(job={"completionMode": "Sideways"})) as follower:
        manifest = follower.next_job()
        verdict = await follower.set.dry_run(manifest, strict=False)
        assert [error.field for error in verdict.errors] == ["spec.jobTargetRef.completionMode"]
        with pytest.raises(Refused, match="Sideways"):
            await follower.set.create(manifest)
        assert follower.jobs() == ()


async def test_a_mark_of_silence_outlasts_other_marks_and_a_restart(place, stored, following):
    scaled_job = stored()
    async with following(scaled_job) as follower:
        job = await started(follower, place)
        await follower.set.annotate(job, {SILENT_ANNOTATION: "true"})
        await follower.set.annotate(job, {SPARED_ANNOTATION: "next"})
    async with following(scaled_job) as follower:
        assert (job.silent, follower.job(job.name).silent) == (False, True)
        await follower.set.annotate(job, {SILENT_ANNOTATION: None})
        await aeventually(lambda: follower.job(job.name).silent, False)


async def test_a_job_keeps_the_marks_that_it_was_made_with(stored, following):
    scaled_job = stored()
    async with following(scaled_job) as follower:
        manifest = follower.next_job()
        manifest["metadata"]["annotations"] |= {MANUAL_ANNOTATION: "true", SPARED_ANNOTATION: "a/2"}
        manifest["metadata"]["labels"][POOL_LABEL] = "gpus"
        await follower.set.create(manifest)
    async with following(scaled_job) as follower:
        [job] = follower.jobs()
    assert (job.manual, job.pool, job.spared_by) == (True, "gpus", "a/2")


async def test_a_pod_has_the_name_that_its_worker_sees(place, stored, following):
    async with following(stored()) as follower:
        job = await started(follower, place)
        assert [pod.name for pod in job.pods] == place.worker_names()


async def test_workers_that_keep_failing_are_a_crash_loop(place, stored, following):
    async with following(stored(job={"backoffLimit": 6})) as follower:
        name = (await started(follower, place)).name
        for failed in (1, 2):
            await aeventually(place.running, [name])
            assert follower.job(name).stuck is None
            place.finish(name, 3)
            await aeventually(lambda: follower.job(name).failed, failed)
        stuck = await aeventually(lambda: follower.job(name).stuck)
        message = "container worker keeps ending with exit code 3"
        assert (stuck.reason, stuck.message) == ("CrashLoop", message)
        await aeventually(lambda: any(pod.live and pod.started for pod in follower.job(name).pods))
        assert follower.job(name).stuck == stuck
