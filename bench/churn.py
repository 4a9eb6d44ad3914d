"""Random changes to everything that an operator holds on to."""

import itertools
import random
import secrets
from collections import Counter
from dataclasses import dataclass

from bench.stage import Manifest, Stage
from tests.support.applied import Applied
from tests.support.kubelet import Pod
from tests.support.manifests import authentication, redis_trigger, secret, signed_in
from tests.support.proxy import FaultProxy

_TENANTS = 20


@dataclass
class _Tenant:
    """A ScaledJob with a list, a Redis user, a Secret and a login, all of its own name."""

    work: Applied
    login: Manifest
    password: str


class Churn:
    """Names are never used twice, so whatever is kept by name piles up."""

    def __init__(self, stage: Stage, proxy: FaultProxy) -> None:
        self._stage, self._kube, self._proxy = stage, stage.kube, proxy
        self._redis = stage.redis.client()
        self._chance = random.Random(1)
        self._numbers = itertools.count()
        self._tenants = [self._new_tenant() for _ in range(_TENANTS)]
        self._weights = {
            self._push: 40,
            self._replace_scaled_job: 15,
            self._edit_maximum: 10,
            self._edit_template: 10,
            self._change_secret: 10,
            self._pause_and_resume: 5,
            self._drop_redis_connections: 4,
            self._drop_api_connections: 1,
            self._expire_watches: 1,
        }
        self.steps: Counter[str] = Counter()
        self.taken: list[str] = []

    def step(self) -> None:
        (action,) = self._chance.choices(list(self._weights), list(self._weights.values()))
        action(self._chance.choice(self._tenants))
        self.steps[action.__name__.strip("_").replace("_", " ")] += 1

    def work(self, pod: Pod) -> int:
        """A worker takes one message, and one in twenty fails."""
        labels = pod.manifest["metadata"]["labels"]
        if message := self._redis.lpop(labels["queue"]):
            self.taken.append(message)
            pod.sleep(random.uniform(0.2, 2))
        return int(random.random() < 0.05)

    def waiting(self) -> int:
        return sum(self._redis.llen(tenant.work.name) for tenant in self._tenants)

    def _new_tenant(self) -> _Tenant:
        name = f"tenant-{next(self._numbers)}"
        group = self._chance.choice(["jobtide.sh", "keda.sh"])
        password = self._add_password(name)
        reference = {"parameter": "password", "name": name, "key": "password"}
        login = self._kube.create(authentication(name, group=group, secretTargetRef=[reference]))
        manifest = self._stage.manifest(
            signed_in(redis_trigger(self._stage.redis.address, name, username=name), login),
            name=name,
            group=group,
            rollout={"strategy": "immediate" if group == "keda.sh" else "gradual"},
            pollingInterval=2,
            maxReplicaCount=4,
            successfulJobsHistoryLimit=2,
            failedJobsHistoryLimit=1,
            jobTargetRef={"backoffLimit": 0, "template": {"metadata": {"labels": {"queue": name}}}},
        )
        return _Tenant(Applied(self._kube, manifest), login, password)

    def _add_password(self, name: str) -> str:
        password = secrets.token_hex()
        self._redis.execute_command("ACL", "SETUSER", name, "on", f">{password}", "~*", "+@all")
        self._kube.apply(secret(name, password=password))
        return password

    def _push(self, tenant: _Tenant) -> None:
        self._redis.rpush(tenant.work.name, *range(1, self._chance.randint(2, 6)))

    def _replace_scaled_job(self, tenant: _Tenant) -> None:
        name = tenant.work.name
        for manifest in (tenant.work.manifest, tenant.login, secret(name)):
            self._kube.delete(manifest)
        # The Redis user stays: deleting it would close a connection that the operator leaks.
        self._redis.delete(name)
        self._tenants[self._tenants.index(tenant)] = self._new_tenant()

    def _edit_maximum(self, tenant: _Tenant) -> None:
        tenant.work.edit(maxReplicaCount=self._chance.randint(1, 6))

    def _edit_template(self, tenant: _Tenant) -> None:
        tenant.work.edit_container(image=f"worker:{next(self._numbers)}")

    def _change_secret(self, tenant: _Tenant) -> None:
        old, tenant.password = tenant.password, self._add_password(tenant.work.name)
        self._redis.execute_command("ACL", "SETUSER", tenant.work.name, f"<{old}")

    def _pause_and_resume(self, tenant: _Tenant) -> None:
        tenant.work.pause()
        tenant.work.pause("false")

    def _drop_redis_connections(self, tenant: _Tenant) -> None:
        self._redis.client_kill_filter(user=tenant.work.name)

    def _drop_api_connections(self, _: _Tenant) -> None:
        self._proxy.break_connections()

    def _expire_watches(self, _: _Tenant) -> None:
        self._proxy.expire_watches()
