"""Opens triggers as the engine does, with credentials from plain dicts."""

from jobtide.api.groups import GROUPS
from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.api.scaledjob.model import ScaledJob, Scaling
from jobtide.api.triggers import AuthRef, Owner, TriggerSpec
from jobtide.auth.credentials import AuthError, AwsKeys, trimmed
from jobtide.scaledjob.usage import usage_of
from jobtide.triggers.errors import TriggerError
from jobtide.triggers.opener import Opener
from tests.support.memory_cluster import MemoryCluster


class FakeCredentials:
    """A value that is an exception is raised. `hosts` limits where credentials may go."""

    def __init__(self, parameters=None, env=None, *, identity=None, token="a-token", hosts=None):
        self.parameters, self.variables = dict(parameters or {}), dict(env or {})
        self.identity, self.token, self.hosts = identity, token, hosts
        self.tokens_asked = []
        """(cloud, scope or region, host) of each."""
        self.opened = self.closed = 0

    def __call__(self, on_change):
        self.on_change = on_change
        self.opened += 1
        return self

    async def parameter(self, name):
        return _value(self.parameters, name)

    async def env(self, name):
        return _value(self.variables, name)

    async def pod_identity(self):
        return self.identity

    async def is_shared(self, name):
        return name in self.parameters

    def expect_hosts(self, hosts, shared, *, pinned):
        self.named_hosts = hosts
        return False

    def advice(self):
        return ""

    async def refresh(self):
        pass

    async def allow_host(self, host):
        if self.hosts is not None and host not in self.hosts:
            raise AuthError(f"these credentials may not be sent to {host}")

    async def azure_token(self, scope, *, host):
        return await self._token("azure", scope, host)

    async def gcp_token(self, scope, *, host):
        return await self._token("gcp", scope, host)

    async def gcp_project(self):
        return "a-project"

    async def aws_keys(self, region, *, host):
        return AwsKeys("AKIDEXAMPLE", await self._token("aws", region, host))

    def secrets(self):
        return [self.token]

    async def aclose(self):
        self.closed += 1

    async def _token(self, cloud, scope, host):
        await self.allow_host(host)
        self.tokens_asked.append((cloud, scope, host))
        return self.token


def _value(values, name):
    if isinstance(value := values.get(name, ""), Exception):
        raise value
    return trimmed(value)


def trigger_spec(type, metadata, *, auth=False):
    text = {key: str(value) for key, value in metadata.items()}
    return TriggerSpec(index=0, type=type, metadata=text, auth=AuthRef("auth") if auth else None)


class Triggers:
    """The `triggers` fixture. Change `policy` or `local` before the first `open`."""

    def __init__(self):
        self.cluster = MemoryCluster()
        self.policy = Policy(timeout_s=20)
        self.local = True
        self.runtime = None

    def open(
        self,
        type,
        metadata,
        parameters=None,
        *,
        credentials=None,
        signal=None,
        changed=None,
        scaling=None,
        namespace="default",
        siblings=(),
    ):
        self.runtime = self.runtime or Opener(self.cluster, self.policy, local=self.local)
        group = GROUPS["jobtide.sh"]
        ref = Ref(group.name, "ScaledJob", namespace, "work")
        user = ScaledJob(ref=ref, group=group, scaling=scaling or Scaling(), triggers=siblings)
        return self.runtime.open(
            Owner(ref=ref),
            trigger_spec(type, metadata, auth=bool(parameters or credentials)),
            usage_of(user),
            credentials or FakeCredentials(parameters),
            signal=signal,
            changed=changed or (lambda: None),
        )

    async def read(self, *args, **options):
        """The Reading of a trigger opened for the purpose."""
        return await self.open(*args, **options).read()

    async def error(self, *args, **options):
        """The TriggerError of a trigger opened for the purpose."""
        return await failure(self.open(*args, **options))

    async def aclose(self):
        if self.runtime:
            await self.runtime.aclose()


async def failure(source):
    try:
        reading = await source.read()
    except TriggerError as error:
        return error
    raise AssertionError(f"the read did not fail: {reading}")


async def count(source):
    """The count, or the error's message, for use with `aeventually`."""
    try:
        return (await source.read()).count
    except TriggerError as error:
        return str(error)
