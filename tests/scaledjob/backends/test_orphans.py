"""On Kubernetes, a Job that names an owner that is gone is collected, and its work killed."""

import pytest

from jobtide.api.groups import ADOPTED_ANNOTATION
from tests.scaledjob.backends.places import Kubernetes
from tests.support.waiting import aeventually


@pytest.fixture
def place(control_plane, kube, kubelet):
    return Kubernetes(control_plane, kube, kubelet)


@pytest.mark.parametrize("fate", ["gone", "being deleted", "made again"])
async def test_an_orphan_is_not_given_an_owner_that_is(kube, stored, following, fate):
    scaled_job = stored(metadata={"finalizers": ["example.com/hold"] * (fate == "being deleted")})
    async with following(scaled_job) as follower:
        await follower.set.create(manifest := follower.next_job())
        name = manifest["metadata"]["name"]
        kube.delete(scaled_job, propagationPolicy="Orphan")
        await aeventually(lambda: follower.job(name).revision, "")
        await aeventually(lambda: kube.get(scaled_job) is None, fate != "being deleted")
        if fate == "made again":
            stored()

        await follower.set.annotate(follower.job(name), {ADOPTED_ANNOTATION: "anyone"})

        assert "ownerReferences" not in kube.get("Job", name)["metadata"]
