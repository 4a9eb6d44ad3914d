"""Random changes to everything that an operator holds on to.

Names are never used twice, so whatever is kept by name piles up. Each object is replaced by one
of its own sort, so an operator that leaks nothing needs as much at the end as at the start.
"""

from collections import Counter

from bench.churn.event_sources import EventSources
from bench.churn.scaled_jobs import ScaledJobs
from bench.churn.scaled_objects import ScaledObjects
from bench.churn.tenants import Tenants
from bench.stage import Stage
from tests.support.kubelet import Pod
from tests.support.proxy import FaultProxy
from tests.support.receiver import Receiver


class Churn:
    def __init__(self, stage: Stage, proxy: FaultProxy, sink: Receiver) -> None:
        self._tenants = tenants = Tenants(stage)
        self.jobs, self.objects = ScaledJobs(tenants), ScaledObjects(tenants)
        self._parts = self.jobs, self.objects, EventSources(tenants, sink)
        self._weights = {
            **{action: weight for part in self._parts for action, weight in part.weights.items()},
            proxy.break_connections: 1,
            proxy.expire_watches: 1,
            self._replace_namespace: 1,
        }
        self.steps: Counter[str] = Counter()

    def step(self) -> None:
        (action,) = self._tenants.chance.choices(list(self._weights), list(self._weights.values()))
        action()
        self.steps[action.__name__.strip("_").replace("_", " ")] += 1

    def work(self, pod: Pod) -> int:
        return (self.jobs if pod.job else self.objects).work(pod)

    def waiting(self) -> int:
        return self.jobs.waiting() + self.objects.waiting()

    def _replace_namespace(self) -> None:
        """It is deleted with all that is in it, which then goes in no particular order."""
        namespace = self._tenants.replace_namespace()
        for part in self._parts:
            part.move_out_of(namespace)
