import contextlib

import pytest

from jobtide.api.scaledjob.parse import parse_scaled_job
from jobtide.scaledjob.template import render
from tests.scaledjob.backends.places import Kubernetes, Machine
from tests.support.manifests import IMAGE
from tests.support.waiting import aeventually
from tests.support.workshop import Workshop


class Follower:
    """A `JobSet`, and what an controller that looks only when told of a change knows of it."""

    def __init__(self, backend, manifest):
        self.manifest = manifest
        self._seen, self._stale = None, True
        self.set = backend.follow(manifest, lambda: setattr(self, "_stale", True))

    def jobs(self):
        if self._stale:
            self._seen, self._stale = self.set.jobs(), False
        return self._seen

    def job(self, name):
        return next((job for job in self.jobs() if job.name == name), None)

    def slots(self):
        return sorted(job.name for job in self.jobs() if job.holds_slot)

    def next_job(self):
        return render(parse_scaled_job(self.manifest), next(self.set.unused_names()), "inbox")


@pytest.fixture
def shop(tmp_path):
    with Workshop(tmp_path) as shop:
        yield shop


@pytest.fixture(params=["local", "kubernetes"])
def place(request, shop):
    if request.param == "local":
        return Machine(shop)
    return Kubernetes(*map(request.getfixturevalue, ("control_plane", "kube", "kubelet")))


@pytest.fixture
def stored(place, shop):
    """Stores a ScaledJob. Every place is given the same manifest."""

    def store(*, job=None, pod=None, **changes):
        job, pod = {"backoffLimit": 0} | (job or {}), {"restartPolicy": "Never"} | (pod or {})
        return place.store(shop.scaled_job(container={"image": IMAGE}, job=job, pod=pod, **changes))

    return store


@pytest.fixture
def following(place):
    """`async with following(manifest) as follower` uses a new backend, as a restart does."""

    @contextlib.asynccontextmanager
    async def follow(manifest):
        async with place.backend() as backend:
            follower = Follower(backend, manifest)
            async with contextlib.aclosing(follower.set):
                await aeventually(lambda: follower.jobs() is not None)
                yield follower

    return follow
