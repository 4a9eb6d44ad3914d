import functools

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.api.triggers import AuthRef, TriggerSpec, owner_of
from jobtide.auth.resolver import Resolver
from jobtide.triggers.opener import Opener
from jobtide.triggers.usage import Usage
from tests.support.memory_cluster import MemoryCluster


class World:
    """A cluster and a resolver. Set `policy` before asking for the first credentials."""

    def __init__(self):
        self.cluster = MemoryCluster()
        self.policy = {"timeoutSeconds": 20}
        self.changes = 0
        self.resolver = self.runtime = None

    def grant(self, **grant):
        who = {} if "clusterAuthentications" in grant else {"namespaces": ["default"]}
        self.policy.setdefault("grants", []).append(who | {"hosts": ["*"]} | grant)

    def credentials(self, spec=None, **options):
        owner, trigger = self._trigger(spec, **options)
        return self.resolver.credentials(owner, trigger, self._changed)

    def source(self, type, metadata, spec=None, **options):
        """A real trigger, opened as the engine opens it."""
        text = {key: str(value) for key, value in metadata.items()}
        owner, trigger = self._trigger(spec, type=type, metadata=text, **options)
        self.runtime = self.runtime or Opener(self.cluster, msgspec.convert(self.policy, Policy))
        credentials = functools.partial(self.resolver.credentials, owner, trigger)
        return self.runtime.open(
            owner, trigger, Usage(), credentials, signal=None, changed=self._changed
        )

    def _trigger(
        self,
        spec=None,
        *,
        type="any",
        auth="",
        shared=False,
        containers=({"name": "worker"},),
        env_container="",
        namespace="default",
        group="jobtide.sh",
        account=None,
        metadata=None,
    ):
        """Given a `spec`, also makes the authentication object; `shared` picks the cluster kind."""
        if spec is not None:
            auth = auth or "auth"
            self.cluster.put_authentication(auth, spec, "" if shared else namespace, group)
        pod = {"containers": containers, "serviceAccountName": account}
        owner = owner_of(Ref(group, "ScaledJob", namespace, "resize"), {"spec": pod}, env_container)
        kind = "ClusterTriggerAuthentication" if shared else "TriggerAuthentication"
        ref = AuthRef(auth, kind) if auth else None
        trigger = TriggerSpec(index=0, type=type, auth=ref, metadata=metadata or {})
        if self.resolver is None:
            self.resolver = Resolver(self.cluster, msgspec.convert(self.policy, Policy))
        return owner, trigger

    def worker(self, **container):
        return self.credentials(containers=[{"name": "worker", **container}])

    def secret_value(self, name, value):
        """Stores the value, and returns a reference to it."""
        self.cluster.put_secret(name, {"value": value})
        return {"valueFrom": {"secretKeyRef": {"name": name, "key": "value"}}}

    def with_parameters(self, parameters, **options):
        self.cluster.put_secret("parameters", parameters)
        refs = [{"parameter": key, "name": "parameters", "key": key} for key in parameters]
        return self.credentials({"secretTargetRef": refs}, **options)

    def _changed(self):
        self.changes += 1


@pytest.fixture
async def world():
    world = World()
    yield world
    if world.runtime:
        await world.runtime.aclose()
    if world.resolver:
        await world.resolver.aclose()
    assert not world.cluster.subscribers


@pytest.fixture(scope="session")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)
