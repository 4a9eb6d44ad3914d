"""A `keda.sh` namesake's Jobs get their second owner before the ScaledJob looks healthy."""

from asyncio import sleep

import pytest

from jobtide.kube.client import ApiError
from tests.fault_simulation.virtual_time import virtual
from tests.scaledjob.reconciler.kit import running, state

LABELS = {"scaledjob.keda.sh/name": "work"}


def namesakes_job(bench, name="keda-1"):
    owner = {"kind": "ScaledJob", "name": "work", "uid": "keda", "controller": True}
    metadata = {"name": name, "labels": LABELS, "annotations": {}, "ownerReferences": [owner]}
    pod = {"metadata": {"labels": LABELS}, "spec": {"containers": [{"name": "w", "image": "w"}]}}
    # The simulated Job controller knows only the Jobs of one group.
    others = [each for each in bench.store.listeners if each.__self__ is not bench.controllers]
    bench.store.listeners[:] = others
    return bench.store.add(
        "jobs", {"metadata": metadata, "spec": {"suspend": True, "template": pod}}
    )


def owners(job):
    return len(job["metadata"]["ownerReferences"])


@virtual
async def test_a_job_that_appears_during_a_pass_is_owned_before_status_is_ready():
    async with running() as bench:
        bench.queue.latency_s = 2
        work = bench.add()
        await sleep(1)
        job = namesakes_job(bench)
        while not work["status"]:
            await sleep(0.005)
        assert (state(work, "Ready")[0], owners(job)) == ("True", 2)


@pytest.mark.parametrize("status", [403, 409, 500])
@virtual
async def test_status_waits_for_a_patch_that_is_refused_at_first(status, monkeypatch):
    def refuse(job, patch):
        raise ApiError(status, "not now")

    async with running() as bench:
        job = namesakes_job(bench)
        with monkeypatch.context() as patch:
            patch.setattr(bench.server, "_annotate", refuse)
            work = bench.add()
            await sleep(60)
            assert not work["status"]
        await sleep(6)
        assert (state(work, "Ready")[0], owners(job)) == ("True", 2)


@virtual
async def test_many_jobs_cost_one_look_at_the_owner_and_wait_for_no_trigger():
    async with running() as bench:
        jobs = [namesakes_job(bench, f"keda-{number}") for number in range(100)]
        bench.queue.state = "hung"
        await sleep(1)
        bench.add()
        await sleep(1)
        assert set(map(owners, jobs)) == {2}
        assert len([sent for sent in bench.sent("GET scaledjobs") if sent.name]) == 1


@virtual
async def test_a_dry_run_takes_no_ownership():
    async with running(dry_run=True) as bench:
        namesakes_job(bench)
        bench.add()
        await sleep(60)
        assert bench.writes() == []
