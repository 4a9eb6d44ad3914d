"""Find the leading operators, and ask them: through a port-forward, or at a URL."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import aiohttp
import msgspec
from yarl import URL

from jobtide.api.ref import Ref
from jobtide.controller.explanation import Listing, S
from jobtide.kube import port_forward
from jobtide.kube.client import ApiClient, ApiError, path_of
from jobtide.kube.reading import list_all
from jobtide.kube.resources import Metadata
from jobtide.net.errors import cause_of
from jobtide.scaledjob.kube.objects import Slim

HOME = "jobtide"
"""Where to look for the operator, for someone who may not list every namespace's pods."""

_SELECTOR = "app.kubernetes.io/name=jobtide"
_PORT = "metrics"
_LEASE = "operator.jobtide.sh"
_TIMEOUT_S = 5


class NoAnswer(Exception):
    """The message says why, and what would help."""


class _Port(Slim):
    container_port: int
    name: str = ""


class _Container(Slim):
    ports: tuple[_Port, ...] = ()


class _Spec(Slim):
    containers: tuple[_Container, ...] = ()


class _Pod(Slim):
    metadata: Metadata
    spec: _Spec


class OperatorPod(NamedTuple):
    namespace: str
    name: str
    port: int

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Operators:
    """Every installation's leader. `namespace` is where to look, or empty for everywhere."""

    def __init__(self, api: ApiClient, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._found: list[list[OperatorPod]] = []

    @property
    def are_known(self) -> bool:
        return bool(self._found)

    async def ask(self, path: str, namespace: str, shape: type[S]) -> tuple[Listing[S], str]:
        """What they tell, and why any did not."""
        try:
            operators = self._found or await _find_operators(self._api, self._namespace)
        except NoAnswer as error:
            return Listing([]), str(error)
        items: dict[Ref, S] = {}
        notes, silences = [], []
        for replicas in operators:
            try:
                told = await self._ask_any(replicas, path, {"namespace": namespace}, shape)
            except NoAnswer as error:
                silences.append(str(error))
                continue
            items = {item.ref: item for item in told.items} | items
            notes += told.notes
        # After a silence the leader may be another pod.
        self._found = [] if silences else operators
        return Listing(list(items.values()), notes), "; ".join(silences)

    async def _ask_any(
        self, replicas: list[OperatorPod], path: str, query: Mapping[str, str], shape: type[S]
    ) -> Listing[S]:
        for pod in replicas[:-1]:
            with contextlib.suppress(NoAnswer):
                return await _ask_pod(self._api, pod, path, query, shape)
        return await _ask_pod(self._api, replicas[-1], path, query, shape)


async def _find_operators(api: ApiClient, namespace: str) -> list[list[OperatorPod]]:
    """For each installation, the holder of its Lease, or all its pods if that is not known."""
    pods, searched = await _labelled(api, namespace)
    installations = defaultdict(list)
    for pod in pods:
        ports = (port for container in pod.spec.containers for port in container.ports)
        if number := next((port.container_port for port in ports if port.name == _PORT), 0):
            home = pod.metadata.namespace
            installations[home].append(OperatorPod(home, pod.metadata.name, number))
    if not installations:
        where = f"namespace {searched}; see --operator-namespace" if searched else "the cluster"
        raise NoAnswer(f"no operator pod is running in {where}")
    found = []
    for home in sorted(installations, key=lambda home: (home != HOME, home)):
        holder, replicas = await _holder(api, home), installations[home]
        found.append([pod for pod in replicas if pod.name == holder] or replicas)
    return found


async def _ask_pod(
    api: ApiClient, pod: OperatorPod, path: str, query: Mapping[str, str], shape: type[S]
) -> Listing[S]:
    target, who = str(URL.build(path=path, query=query)), f"operator {pod}"
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            status, body = await port_forward.get(api, pod.namespace, pod.name, pod.port, target)
    except TimeoutError:
        raise NoAnswer(f"{who} does not answer in time") from None
    except ApiError as error:
        if error.status == 403:
            right = "get and create pods/portforward"
            raise NoAnswer(f"you may not {right} in namespace {pod.namespace}") from None
        raise NoAnswer(f"{who} does not answer: {error}") from None
    if status != 200:
        cause = "is not the leader" if status == 503 else f"answered HTTP {status}"
        raise NoAnswer(f"{who} {cause}")
    return _decoded(body, shape, who)


async def ask_url(url: str, path: str, query: Mapping[str, str], shape: type[S]) -> Listing[S]:
    try:
        base = URL(url if "://" in url else f"http://{url}")
        who = f"the operator at {base.origin()}"
    except ValueError:
        raise NoAnswer("--operator-url is not a URL; write it as http://localhost:8080") from None
    timeout = aiohttp.ClientTimeout(total=_TIMEOUT_S)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout) as session,
            session.get(base / path.lstrip("/"), params=query, allow_redirects=False) as response,
        ):
            body = await response.read()
    except (aiohttp.ClientError, OSError) as error:
        raise NoAnswer(f"{who} does not answer: {cause_of(error)}") from None
    if response.status != 200:
        fix = "name the metrics port of the pod that holds the Lease"
        if response.status == 401:
            fix = "reach it by kubectl port-forward, or leave out --operator-url"
        raise NoAnswer(f"{who} answered HTTP {response.status}; {fix}")
    return _decoded(body, shape, who)


def _decoded(body: bytes, shape: type[S], who: str) -> Listing[S]:
    try:
        return msgspec.json.decode(body, type=Listing[shape])  # type: ignore[valid-type]
    except msgspec.DecodeError:
        raise NoAnswer(f"the reply of {who} is not jobtide's") from None


async def _labelled(api: ApiClient, namespace: str) -> tuple[list[_Pod], str]:
    """The running pods with the operator's label, and the namespace that was searched."""
    query = {"labelSelector": _SELECTOR, "fieldSelector": "status.phase=Running"}
    try:
        return await list_all(api, path_of("v1", "pods", namespace), _Pod, query), namespace
    except ApiError as error:
        if error.status != 403:
            raise NoAnswer(f"the operator's pods cannot be listed: {error}") from None
        if not namespace:
            return await _labelled(api, HOME)
        raise NoAnswer(
            f"you may not list pods in namespace {namespace}; see --operator-namespace"
        ) from None


async def _holder(api: ApiClient, namespace: str) -> str:
    with contextlib.suppress(ApiError):
        path = path_of("coordination.k8s.io/v1", "leases", namespace, _LEASE)
        spec = msgspec.json.decode((await api.request("GET", path)).body).get("spec", {})
        return str(spec.get("holderIdentity", "")).partition("_")[0]
    return ""
