"""The referee excuses a deploy that no operator saw only as far as the documented limit goes."""

from asyncio import sleep

import pytest

from jobtide.api.groups import OPTIONS_ANNOTATION
from jobtide.scaledjob.planner import rollout
from tests.fault_simulation.referee import UNDONE, Referee
from tests.fault_simulation.virtual_time import virtual
from tests.fault_simulation.world import World
from tests.support.manifests import GRADUAL, IMMEDIATE, scaled_job


@pytest.mark.parametrize(
    ("before", "excused"),
    [
        pytest.param(None, True, id="the annotation came and went unseen"),
        pytest.param(f"rollout: {GRADUAL}", False, id="the annotation had been seen"),
    ],
)
@virtual
async def test_a_job_that_a_hidden_gradual_deploy_ends(before, excused, monkeypatch):
    if not excused:
        monkeypatch.setattr(rollout, "deployed_since", lambda note, after: True)
    world = World()
    referee = Referee(world)
    metadata = {"annotations": {OPTIONS_ANNOTATION: before} if before else {}}
    work = world.create(scaled_job(rollout=IMMEDIATE, maxReplicaCount=1, metadata=metadata))
    world.queues["work"].push(1)

    async def operate():
        referee.watch(operator := world.start_operator())
        await sleep(10)
        await world.kill(operator)

    await operate()
    world.deploy(work, "v2", annotations={OPTIONS_ANNOTATION: f"rollout: {GRADUAL}"})
    world.edit(work, annotations={OPTIONS_ANNOTATION: None})
    await operate()

    assert (referee.limits[UNDONE], len(referee.breaches)) == (excused, not excused)
