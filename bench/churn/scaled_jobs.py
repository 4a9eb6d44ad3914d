"""ScaledJobs, their rollouts and their pools."""

import itertools
import random
from typing import Literal, NamedTuple

from bench.churn.tenants import GROUPS, Kind, Queue, Tenant, Tenants
from jobtide.api.groups import RECORD_LABEL
from tests.support.applied import Applied
from tests.support.kubelet import Pod
from tests.support.manifests import scaled_job
from tests.support.pools import job_pool, joining_by_annotation

_POOLS = 2
_BROKEN = "broken"


class _Sort(NamedTuple):
    group: str
    rollout: Literal["gradual", "immediate", "canary"]
    pool: int | None


_SORTS = [
    _Sort(group, rollout, pool)
    for group, rollout in itertools.product(GROUPS, ("gradual", "immediate", "canary"))
    for pool in (None, None, *range(_POOLS))
]


class ScaledJobs(Kind[_Sort]):
    def __init__(self, tenants: Tenants) -> None:
        self._pools = [_new_pool(tenants) for _ in range(_POOLS)]
        super().__init__(tenants, _SORTS)
        self.weights = {
            self._push: 40,
            self._replace_scaled_job: 15,
            self._edit_maximum: 10,
            self._edit_template: 10,
            self._change_secret: 10,
            self._pause_and_resume: 5,
            self._drop_redis_connections: 4,
            self._deploy_broken_canary: 3,
            self._replace_pool: 2,
            self._resize_pool: 2,
        }

    def work(self, pod: Pod) -> int:
        """A worker takes one message. One in twenty fails, and so does any of a broken image."""
        took = self._take(pod)
        if pod.image.startswith(_BROKEN):
            return 1
        if took:
            pod.sleep(random.uniform(0.2, 2))
        return int(random.random() < 0.05)

    def _create(self, sort: _Sort) -> Tenant[_Sort]:
        queue = Queue(self._tenants, sort.group)
        manifest = scaled_job(
            queue.trigger,
            name=queue.name,
            group=sort.group,
            metadata=None if sort.pool is None else joining_by_annotation(self._pools[sort.pool]),
            rollout={"strategy": sort.rollout},
            pollingInterval=2,
            maxReplicaCount=4,
            successfulJobsHistoryLimit=2,
            failedJobsHistoryLimit=1,
            jobTargetRef={"backoffLimit": 0, "template": queue.pod_template},
        )
        tenant = Tenant(sort, queue, Applied(queue.kube, manifest))
        if sort.rollout == "canary":
            # There is no canary until a first template is proven.
            self._redis.rpush(queue.name, "first")
        return tenant

    def _replace_scaled_job(self) -> None:
        self._replace(self._any())

    def _edit_template(self) -> None:
        tenant = self._any()
        self._deploy(tenant, "worker")
        if tenant.sort.rollout == "canary":
            self._push_to(tenant)

    def _deploy_broken_canary(self) -> None:
        tenant = self._chance.choice([each for each in self._all if each.sort.rollout == "canary"])
        selector = f"{RECORD_LABEL}={tenant.work.uid}"
        records = tenant.queue.kube.list("ControllerRevision", labelSelector=selector)
        # With no proven template to go back to, its messages would wait for the next deploy.
        if any(record["data"].get("proven") for record in records):
            self._deploy(tenant, _BROKEN)
            # Enough for three canaries, one after another, beside the proven Jobs.
            self._redis.rpush(tenant.queue.name, *range(1, 13))

    def _deploy(self, tenant: Tenant[_Sort], image: str) -> None:
        tenant.work.edit_container(image=f"{image}:{self._tenants.name('build')}")

    def _replace_pool(self) -> None:
        """For a moment, its members name a pool that does not exist."""
        pool = self._chance.randrange(_POOLS)
        self._tenants.admin.delete("JobPool", self._pools[pool])
        self._pools[pool] = _new_pool(self._tenants)
        for tenant in self._all:
            if tenant.sort.pool == pool:
                tenant.work.edit(metadata=joining_by_annotation(self._pools[pool]))

    def _resize_pool(self) -> None:
        name = self._chance.choice(self._pools)
        self._tenants.admin.apply(job_pool(self._chance.randint(3, 8), name=name))


def _new_pool(tenants: Tenants) -> str:
    return tenants.admin.apply(job_pool(6, name=tenants.name("pool")))["metadata"]["name"]
