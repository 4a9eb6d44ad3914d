"""A cluster in memory, with the real controller and Kubernetes backend running against it."""

import asyncio
import collections
import random

from jobtide.api.groups import GROUPS
from jobtide.api.ref import ref_of
from jobtide.controller.context import ControllerContext
from jobtide.kube.client import path_of
from jobtide.kube.informer import Informer
from jobtide.kube.writer import KubeWriter
from jobtide.operator.job_pools import JobPoolFeed
from jobtide.scaledjob.controller import ScaledJobController
from jobtide.scaledjob.kube.backend import KubeBackend
from jobtide.scaledjob.kube.census import Census
from jobtide.scaledjob.pools.registry import Pools
from tests.fault_simulation.controllers import Controllers, Pace
from tests.fault_simulation.link import Link
from tests.fault_simulation.queues import OpenTrigger, Queue
from tests.fault_simulation.server import Server
from tests.fault_simulation.store import Store, is_deleting, is_finished, uid_of
from tests.fault_simulation.virtual_time import clock, elapsed
from tests.support.manifests import merged


class World:
    """A trigger reads the queue that its `listName` names."""

    def __init__(self, seed=0, pace=None, group="jobtide.sh", controllers=Controllers):
        self.rng, self.group = random.Random(seed), group
        self.store = Store()
        self.queues = collections.defaultdict(Queue)
        self.controllers = controllers(self.store, self.queues, self.rng, pace or Pace())
        self.server = Server(self.store, self.controllers)
        self.operators = []

    def start_operator(self, **options):
        self.operators.append(Operator(self, **options))
        return self.operators[-1]

    async def kill(self, operator, *, drop_writes=True):
        """Without `drop_writes`, what it has sent still reaches the server."""
        self.operators.remove(operator)
        operator.link.close(drop_writes=drop_writes)
        await operator.aclose()

    def create(self, manifest):
        return self.store.add("scaledjobs", merged(manifest, {"metadata": {"generation": 1}}))

    def edit(self, scaled_job, *, annotations=None, **spec):
        metadata, changed = scaled_job["metadata"], merged(scaled_job["spec"], spec)
        metadata["generation"] += changed != scaled_job["spec"]
        metadata["annotations"] = merged(metadata.get("annotations", {}), annotations or {})
        scaled_job["spec"] = changed
        self.store.save("scaledjobs", scaled_job)

    def deploy(self, scaled_job, image, **edit):
        pod = {"spec": {"containers": [{"name": "worker", "image": image}]}}
        self.edit(scaled_job, jobTargetRef={"template": pod}, **edit)

    def unfinished(self):
        return [j for j in self.store.all("jobs") if not is_finished(j) and not is_deleting(j)]


class Operator:
    def __init__(self, world, *, dry_run=False, default_rollout=None):
        self._world, self.default_rollout = world, default_rollout
        self.link = Link(world.store, world.server, world.rng)
        self.started_at = elapsed()
        backend = KubeBackend(self.link, clock=clock)
        writer = None if dry_run else KubeWriter(self.link)
        context = ControllerContext(
            open_trigger=self._open, writer=writer, clock=clock, dry_run=dry_run
        )
        pools, self._fed = Pools(ready=False), asyncio.Event()
        self.controller = ScaledJobController(backend, context, default_rollout, pools)
        self._uids = {}
        path = path_of(GROUPS[world.group].api_version, "scaledjobs")
        scaled_jobs = Informer(self.link, path, dict, self)
        job_pools = JobPoolFeed(self.link, (), ())
        work = [part.run() for part in (backend, scaled_jobs, *job_pools.informers)]
        work.append(job_pools.serve(pools, Census(self.link, backend.caches), self._fed, None))
        self._tasks = list(map(asyncio.create_task, work))

    def listed(self, items, asked_at):
        for ref in sorted(self._uids.keys() - set(map(ref_of, items))):
            self._remove(ref)
        for item in items:
            self._apply(item, watched=False)
        self._fed.set()

    def changed(self, item, *, deleted):
        if deleted:
            self._remove(ref_of(item))
        else:
            self._apply(item, watched=True)

    async def aclose(self):
        for task in self._tasks:
            if task.done():
                task.result()
            task.cancel()
        await self.controller.aclose()

    def _apply(self, item, *, watched):
        ref = ref_of(item)
        if self._uids.get(ref) != uid_of(item):
            self._uids[ref] = uid_of(item)
            self.link.listed_at.append(elapsed())
        self.controller.apply(item, watched=watched)

    def _remove(self, ref):
        del self._uids[ref]
        self.controller.remove(ref)

    def _open(self, owner, spec, usage, signal, changed):
        return OpenTrigger(
            self._world.queues[spec.metadata["listName"]], spec.label, signal, changed
        )
