"""A world in which a test makes each thing happen itself."""

import contextlib
from asyncio import sleep

from tests.fault_simulation.scaledobjects.pods import DRAINING, Pace
from tests.fault_simulation.scaledobjects.referee import Referee
from tests.fault_simulation.scaledobjects.world import World
from tests.fault_simulation.store import name_of, uid_of
from tests.support import manifests, workloads


class Case:
    """Workers hold what they take until `finish` is called."""

    def __init__(self, seed, group, habit):
        self.world = World(seed, Pace(), group=group, kind="Deployment", habit=habit, tells="total")
        self.referee = Referee(self.world)

    @property
    def replicas(self):
        return self.world.workload["spec"]["replicas"]

    @property
    def holders(self):
        return sorted(self.world.queue.holders)

    def draining(self):
        return [name_of(p) for p in self.world.pods.live() if DRAINING in p["metadata"]["labels"]]

    def start(self, *, elects=False):
        self.operator = self.world.start_operator(elects=elects)
        self.referee.watch(self.operator)

    def break_writes(self, kind, fault, *, late_s=30):
        """With no `fault`, they work again."""
        self.operator.link.lateness = late_s, late_s
        self.operator.link.fault = lambda request: (
            fault if request.kind == kind and request.method != "GET" else None
        )

    async def give_work(self, count):
        pods = self.world.pods
        pods.hung |= set(map(uid_of, pods.live()))
        self.world.queue.push(count)
        await sleep(0.5)

    def finish(self, *names):
        self.world.pods.hung -= {uid_of(self.world.store.objects["pods"][name]) for name in names}


@contextlib.asynccontextmanager
async def case(replicas, *, seed=0, group="jobtide.sh", habit="protocol", advanced=None, **spec):
    """Its minimum is `replicas`, all of which are Ready, and it has no scale-in window."""
    found = Case(seed, group, habit)
    async with found.world.running():
        found.world.create_workload(
            workloads.workload(replicas=replicas, container={"image": "v1"})
        )
        spec = {"minReplicaCount": replicas, "maxReplicaCount": 8, "pollingInterval": 5} | spec
        spec |= {"cooldownPeriod": 0, "advanced": workloads.NO_WINDOW | (advanced or {})}
        found.world.create(workloads.scaled_object(manifests.redis_trigger(), group=group, **spec))
        found.start()
        await sleep(60)
        yield found
