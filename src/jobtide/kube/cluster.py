"""The `Cluster` over the API server. It keeps no object: values are fetched when asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from jobtide.api.cluster import ClusterError, Endpoint, ObjectKey, PodPlace
from jobtide.api.groups import VERSION
from jobtide.api.policy import Policy
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.endpoints import EndpointSlice, ready_pods
from jobtide.kube.informer import Informer
from jobtide.kube.reading import decoded, get, list_all
from jobtide.manifests.values import Manifest
from jobtide.runtime.tasks import Background

_SHORTEST_TOKEN_S = 600


class _Name(msgspec.Struct):
    name: str
    namespace: str = ""


class _Named(msgspec.Struct):
    metadata: _Name


class _PodSpec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _PodStatus(msgspec.Struct):
    phase: str = ""


class _Pod(msgspec.Struct):
    status: _PodStatus
    spec: _PodSpec


class _TokenSpec(msgspec.Struct):
    audiences: tuple[str, ...]


class _TokenStatus(msgspec.Struct):
    token: str


class _TokenRequest(msgspec.Struct):
    spec: _TokenSpec
    status: _TokenStatus


class KubeCluster:
    """With no `namespaces`, one watch covers each kind across the cluster."""

    def __init__(
        self,
        api: ApiClient,
        policy: Policy,
        namespaces: Sequence[str] = (),
        *,
        dry_run: bool = False,
    ) -> None:
        self._api, self._policy, self._everywhere = api, policy, not namespaces
        self._dry_run = dry_run
        self._audiences: Sequence[str] = ()
        self._watches: dict[str, _Watch] = {}

    async def get(self, key: ObjectKey) -> Manifest | None:
        with _failing_to(f"read {key}"):
            return await get(self._api, _path(key, key.namespace, key.name), dict[str, Any])

    def on_change(self, key: ObjectKey, changed: Callable[[], None]) -> Callable[[], None]:
        restricted = key.kind == "Secret" and self._policy.restrict_secret_access
        path = _path(key, "" if self._everywhere and not restricted else key.namespace)
        if path not in self._watches:
            self._watches[path] = _Watch(self._api, path, custom=bool(key.group))
        return self._watches[path].subscribe((key.namespace, key.name), changed)

    async def request_token(
        self, namespace: str, account: str, lifetime_s: int, audiences: Sequence[str]
    ) -> str:
        return (await self._token(namespace, account, lifetime_s, audiences)).status.token

    async def api_audiences(self, namespace: str, account: str) -> Sequence[str]:
        if not self._audiences:
            # They are filled in when none is asked for. The token itself is dropped.
            issued = await self._token(namespace, account, _SHORTEST_TOKEN_S, ())
            self._audiences = issued.spec.audiences
        return self._audiences

    async def pods(self, namespace: str, selector: str) -> list[PodPlace]:
        # Version 0 is served from the API server's cache, which spares etcd a scan at each poll.
        query = {"labelSelector": selector, "resourceVersion": "0"}
        with _failing_to("list pods"):
            pods = await list_all(self._api, path_of("v1", "pods", namespace), _Pod, query)
        return [PodPlace(pod.status.phase, pod.spec.node_name) for pod in pods]

    async def endpoints(self, namespace: str, service: str) -> list[Endpoint]:
        query = {"labelSelector": f"kubernetes.io/service-name={service}"}
        path = path_of("discovery.k8s.io/v1", "endpointslices", namespace)
        with _failing_to(f"list the endpoints of Service {namespace}/{service}"):
            return ready_pods(await list_all(self._api, path, EndpointSlice, query))

    async def aclose(self) -> None:
        for watch in self._watches.values():
            await watch.task.aclose()

    async def _token(
        self, namespace: str, account: str, lifetime_s: int, audiences: Sequence[str]
    ) -> _TokenRequest:
        spec = {"expirationSeconds": lifetime_s, "audiences": audiences}
        path = f"{path_of('v1', 'serviceaccounts', namespace, account)}/token"
        what = f"get a token for ServiceAccount {namespace}/{account}"
        if self._dry_run:
            raise ClusterError(f"cannot {what}: under --dry-run no token is requested")
        with _failing_to(what):
            reply = await self._api.request("POST", path, {"spec": spec}, lane="token")
            return decoded(reply.body, _TokenRequest)


class _Watch:
    """Tells subscribers that an object changed. It sees only names, and never a Secret's data."""

    def __init__(self, api: ApiClient, path: str, *, custom: bool) -> None:
        self._listeners: dict[tuple[str, str], list[Callable[[], None]]] = {}
        informer = Informer(
            api,
            path,
            _Named,
            self,
            metadata_only=True,
            changes_only=True,
            optional=custom,
            custom=custom,
        )
        self.task = Background()
        self.task.start(informer.run)

    def subscribe(self, name: tuple[str, str], changed: Callable[[], None]) -> Callable[[], None]:
        self._listeners.setdefault(name, []).append(changed)

        def unsubscribe() -> None:
            self._listeners[name].remove(changed)
            if not self._listeners[name]:
                del self._listeners[name]

        return unsubscribe

    def listed(self, items: list[_Named], asked_at: float) -> None:
        for changed in [one for listeners in self._listeners.values() for one in listeners]:
            changed()

    def changed(self, item: _Named, *, deleted: bool) -> None:
        for changed in list(self._listeners.get((item.metadata.namespace, item.metadata.name), ())):
            changed()


def _path(key: ObjectKey, namespace: str, name: str = "") -> str:
    api_version = f"{key.group}/{VERSION}" if key.group else "v1"
    return path_of(api_version, f"{key.kind.lower()}s", namespace, name)


@contextlib.contextmanager
def _failing_to(what: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        raise ClusterError(f"cannot {what}: {error}") from None
