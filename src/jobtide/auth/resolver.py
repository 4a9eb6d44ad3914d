"""Gives each trigger its `Credentials`."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass, field

from jobtide.api.authentication import PodIdentity
from jobtide.api.cluster import Cluster, ObjectKey
from jobtide.api.policy import Policy
from jobtide.api.triggers import Owner, TriggerSpec
from jobtide.auth.cache import CacheHandle, CredentialCache
from jobtide.auth.credentials import AuthError, AwsKeys, Cloud, Credentials, trimmed
from jobtide.auth.definition import Definition, find_definition
from jobtide.auth.environment import container_of, one_variable
from jobtide.auth.objects import find_key
from jobtide.auth.parameters import find_source, import_provider
from jobtide.auth.tenant import Tenant
from jobtide.auth.tokens import audience_advice, how_to_grant_api_token, issue_token

_CLOUDS: dict[str, Cloud] = {
    "aws": "aws",
    "aws-eks": "aws",
    "azure-workload": "azure",
    "gcp": "gcp",
}
_NO_IDENTITY = PodIdentity(provider="none")
# Values from a ConfigMap or a literal are mostly hosts and names, which errors should show.
_SOUNDS_SECRET = re.compile(r"pass|secret|token|key$|credential|connection", re.IGNORECASE)


class Resolver:
    """One for the process. Triggers that ask for the same value share one read of it."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cache = CredentialCache(cluster, policy)

    def credentials(
        self, owner: Owner, trigger: TriggerSpec, changed: Callable[[], None]
    ) -> Credentials:
        """`changed` is called when an answer or a refusal that was given no longer holds."""
        return _Credentials(CacheHandle(self._cache, changed), owner, trigger)

    async def aclose(self) -> None:
        """Close all credentials that are still open."""
        await self._cache.aclose()


@dataclass(slots=True, eq=False, repr=False)
class _Credentials:
    _handle: CacheHandle
    _owner: Owner
    _trigger: TriggerSpec
    _gcp_project: str = ""
    _hosts: Set[str] = frozenset()
    _shared_hosts: Set[str] = frozenset()
    _pinned: bool = False
    _for_api_server: bool | None = None
    """Of the bound tokens that were handed out last; None if there were none."""
    # By origin, so that a renewed token takes the place of the old one.
    _secrets: dict[object, str] = field(default_factory=dict)

    async def parameter(self, name: str) -> str:
        if (definition := await self._definition()) is None:
            return ""
        source = find_source(
            name, definition.spec, self._handle, self._tenant, self._variable, self._bound_token
        )
        if source is None:
            return ""
        origin, read, secret = source
        try:
            value = trimmed(await read())
        except AuthError as error:
            raise AuthError(f"{definition.key}: {origin} for {name}: {error}") from None
        if secret or _SOUNDS_SECRET.search(name):
            self._secrets["parameter", name] = value
        return value

    async def env(self, name: str) -> str:
        return await self._variable(name, "")

    async def pod_identity(self) -> Cloud | None:
        return _CLOUDS.get((await self._identity()).provider)

    async def is_shared(self, name: str) -> bool:
        definition = await self._definition()
        return bool(
            definition and (definition.spec.file_path or name in definition.spec.parameters())
        )

    def expect_hosts(self, hosts: Set[str], shared: Set[str], *, pinned: bool) -> bool:
        self._hosts, self._shared_hosts, self._pinned = hosts, shared, pinned
        return self._for_api_server not in (None, self._may_send_api_token())

    async def allow_host(self, host: str) -> None:
        tenant = self._tenant
        if definition := await self._definition():
            own = self._pinned or host.lower() in self._shared_hosts
            definition.allow_host(host, tenant, own=own)
        if self._for_api_server and not tenant.may_send_api_token(host):
            raise AuthError(
                f"a token that the API server accepts may not be sent to {host!r};"
                f" {how_to_grant_api_token(tenant, host)}"
            )

    def advice(self) -> str:
        if self._for_api_server is not False:
            return ""
        return audience_advice(self._tenant, min(self._hosts, default="HOST"))

    async def refresh(self) -> None:
        await self._handle.refresh()

    async def azure_token(self, scope: str, *, host: str) -> str:
        await self.allow_host(host)
        token: str = await import_provider("azure").trigger_token(
            self._handle, self._tenant, await self._identity(), scope, host
        )
        self._secrets["azure", scope] = token
        return token

    async def gcp_token(self, scope: str, *, host: str) -> str:
        await self.allow_host(host)
        granted: tuple[str, str] = await import_provider("gcp").trigger_token(
            self._handle, self._tenant, self, self._trigger.metadata, scope, host
        )
        token, self._gcp_project = granted
        self._secrets["gcp", scope] = token
        return token

    async def gcp_project(self) -> str:
        return self._gcp_project

    async def aws_keys(self, region: str, *, host: str) -> AwsKeys:
        await self.allow_host(host)
        identity, metadata = await self._identity(), self._trigger.metadata
        keys: AwsKeys = await import_provider("aws").trigger_keys(
            self._handle, self._tenant, self, identity, metadata, region, host
        )
        self._secrets["aws key", region] = keys.secret_access_key
        self._secrets["aws token", region] = keys.session_token
        return keys

    def secrets(self) -> Collection[str]:
        return set(filter(None, self._secrets.values()))

    async def aclose(self) -> None:
        self._secrets.clear()
        await self._handle.aclose()

    @property
    def _tenant(self) -> Tenant:
        ref = self._trigger.auth
        shared = ref.name if ref and ref.kind == "ClusterTriggerAuthentication" else ""
        return Tenant(self._handle.cache.policy, self._owner, shared)

    async def _definition(self) -> Definition | None:
        ref = self._trigger.auth
        if ref is None or not ref.name:
            return None
        return await find_definition(self._handle, self._owner.ref, ref)

    async def _identity(self) -> PodIdentity:
        definition = await self._definition()
        return (definition.spec.pod_identity if definition else None) or _NO_IDENTITY

    def _may_send_api_token(self) -> bool:
        """While no host is known, a grant for any will do: `allow_host` has the last word."""
        return all(map(self._tenant.may_send_api_token, self._hosts or [None]))

    async def _bound_token(self, account: str) -> str:
        self._for_api_server = granted = self._may_send_api_token()
        return await self._handle.get(issue_token, self._tenant.object_namespace, account, granted)

    async def _variable(self, name: str, container_name: str) -> str:
        # A trigger may ask for hundreds, and a literal value makes no other pause.
        await asyncio.sleep(0)
        wanted = container_name or self._owner.worker
        try:
            container = container_of(self._owner.containers_json, wanted)
            value = await one_variable(name, self._owner.ref.namespace, container, self._find)
        except AuthError as error:
            raise AuthError(f"variable {name}: {error}") from None
        if _SOUNDS_SECRET.search(name):
            self._secrets[container_name, name] = value.strip()
        return trimmed(value)

    async def _find(self, source: ObjectKey, key: str) -> str | None:
        value = await find_key(self._handle, source, key)
        if value and source.kind == "Secret":
            self._secrets[source, key] = value.strip()
        return value
