"""What ScaledJobs and ScaledObjects have in common: a namespace, a queue and a login."""

import itertools
import random
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from bench.stage import Manifest, Stage
from tests.support.applied import Applied
from tests.support.kube_client import KubeClient
from tests.support.kubelet import Pod
from tests.support.manifests import authentication, redis_trigger, secret, signed_in

GROUPS = "jobtide.sh", "keda.sh"
_NAMESPACES = 6

Sort = TypeVar("Sort")


class Tenants:
    """Hands out names and namespaces."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.admin, self.redis = stage, stage.control_plane.admin, stage.redis.client()
        self.chance = random.Random(1)
        self._numbers = itertools.count()
        self._namespaces = [self._new_namespace() for _ in range(_NAMESPACES)]

    def name(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def namespace(self) -> KubeClient:
        return self.chance.choice(self._namespaces)

    def replace_namespace(self) -> str:
        """Deletes the oldest, and returns its name."""
        oldest, *others = self._namespaces
        self._namespaces = [*others, self._new_namespace()]
        self.admin.delete("Namespace", oldest.namespace)
        return oldest.namespace

    def _new_namespace(self) -> KubeClient:
        return self.admin.create_namespace(self.name("team"))


class Queue:
    """A list, a Redis user, a Secret and a login, all of one name."""

    def __init__(self, tenants: Tenants, group: str) -> None:
        self.name, self.kube = tenants.name("tenant"), tenants.namespace()
        self._redis = tenants.redis
        self._password = self._add_password()
        reference = {"parameter": "password", "name": self.name, "key": "password"}
        login = authentication(self.name, group=group, secretTargetRef=[reference])
        self.manifests = self.kube.create(login), secret(self.name)
        trigger = redis_trigger(tenants.stage.redis.address, self.name, username=self.name)
        self.trigger = signed_in(trigger, login)
        self.pod_template = {"metadata": {"labels": {"queue": self.name}}}

    def change_password(self) -> None:
        old, self._password = self._password, self._add_password()
        self._redis.execute_command("ACL", "SETUSER", self.name, f"<{old}")

    def _add_password(self) -> str:
        password = secrets.token_hex()
        rights = "on", f">{password}", "~*", "+@all"
        self._redis.execute_command("ACL", "SETUSER", self.name, *rights)
        self.kube.apply(secret(self.name, password=password))
        return password


@dataclass(eq=False)
class Tenant(Generic[Sort]):
    sort: Sort
    queue: Queue
    work: Applied
    others: Sequence[Manifest] = ()
    """What is deleted with it."""


class Kind(ABC, Generic[Sort]):
    """One tenant of each of the `sorts`, and the changes that either kind can undergo."""

    def __init__(self, tenants: Tenants, sorts: Sequence[Sort]) -> None:
        self._tenants, self._redis, self._chance = tenants, tenants.redis, tenants.chance
        self._all = [self._create(sort) for sort in sorts]
        self.taken: list[str] = []

    @abstractmethod
    def _create(self, sort: Sort) -> Tenant[Sort]: ...

    def waiting(self) -> int:
        return sum(self._redis.llen(tenant.queue.name) for tenant in self._all)

    def move_out_of(self, namespace: str) -> None:
        for tenant in self._all:
            if tenant.queue.kube.namespace == namespace:
                self._succeed(tenant)

    def _any(self) -> Tenant[Sort]:
        return self._chance.choice(self._all)

    def _take(self, pod: Pod) -> bool:
        if message := self._redis.lpop(pod.manifest["metadata"]["labels"]["queue"]):
            self.taken.append(message)
        return bool(message)

    def _replace(self, tenant: Tenant[Sort]) -> None:
        for manifest in (tenant.work.manifest, *tenant.queue.manifests, *tenant.others):
            tenant.queue.kube.delete(manifest)
        self._succeed(tenant)

    def _succeed(self, tenant: Tenant[Sort]) -> None:
        # The Redis user stays: deleting it would close a connection that the operator leaks.
        self._redis.delete(tenant.queue.name)
        self._all[self._all.index(tenant)] = self._create(tenant.sort)

    def _push_to(self, tenant: Tenant[Sort]) -> None:
        self._redis.rpush(tenant.queue.name, *range(1, self._chance.randint(2, 6)))

    def _push(self) -> None:
        self._push_to(self._any())

    def _edit_maximum(self) -> None:
        self._any().work.edit(maxReplicaCount=self._chance.randint(1, 6))

    def _change_secret(self) -> None:
        self._any().queue.change_password()

    def _pause_and_resume(self) -> None:
        work = self._any().work
        work.pause()
        work.pause("false")

    def _drop_redis_connections(self) -> None:
        self._redis.client_kill_filter(user=self._any().queue.name)
