"""The parts that must take thousands of objects in steps, on the real control plane."""

import asyncio
import types

import pytest

from jobtide.kube.connect import connect
from jobtide.operator.scaled_jobs import ScaledJobFeed
from jobtide.scaledjob.kube.events import POD_REFUSALS, Events
from tests.support.manifests import redis_trigger, scaled_job
from tests.support.waiting import aeventually


@pytest.fixture
async def api(operator_kubeconfig, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(operator_kubeconfig))
    async with connect() as api:
        yield api


async def test_listed_scaled_jobs_start_over_several_turns_of_the_event_loop(api, kube, namespace):
    names = {f"work-{number}" for number in range(120)}
    for name in names:
        kube.create(scaled_job(redis_trigger(), name=name))
    feed, turns = ScaledJobFeed(api, [namespace], ["jobtide.sh"], lambda: None), [[]]

    def apply(manifest, **_):
        if not turns[-1]:
            asyncio.get_running_loop().call_soon(turns.append, [])
        turns[-1].append(manifest["metadata"]["name"])

    async def started():
        return {name for turn in turns for name in turn}

    async with asyncio.TaskGroup() as group:
        serving = feed.serve(types.SimpleNamespace(apply=apply, stand_by=lambda: None))
        tasks = list(map(group.create_task, [serving, *(i.run() for i in feed.informers)]))
        await aeventually(started, names)
        for task in tasks:
            task.cancel()
    assert max(map(len, turns)) == 50


async def test_each_job_gets_its_own_refusal_from_every_page_of_events(
    api, kube, namespace, monkeypatch
):
    monkeypatch.setattr("jobtide.kube.reading._PAGE", 2)
    told = [(f"job-{number}", "Job", "FailedCreate") for number in range(5)]
    told += [("made", "Job", "SuccessfulCreate"), ("replicas", "ReplicaSet", "FailedCreate")]
    for uid, kind, reason in told:
        subject = {"kind": kind, "namespace": namespace, "name": uid, "uid": uid}
        event = {"involvedObject": subject, "reason": reason, "message": f"Error creating: {uid}"}
        kube.create({"apiVersion": "v1", "kind": "Event", "metadata": {"name": uid}} | event)
    events = Events(api)
    task = asyncio.create_task(events.run())

    answers = await asyncio.gather(
        *(events.find(namespace, POD_REFUSALS, [uid]) for uid, _, _ in told),
        events.find("forbidden", POD_REFUSALS, ["job-0"]),
    )

    task.cancel()
    assert answers == [*({uid: uid} for uid, _, _ in told[:5]), {}, {}, {}]
