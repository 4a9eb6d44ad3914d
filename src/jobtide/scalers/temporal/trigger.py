"""Counts the tasks that wait in a Temporal task queue."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from typing import Annotated, Any, Literal

import msgspec

from jobtide.manifests.problems import Problem
from jobtide.net import Address
from jobtide.scalers.common.dsn import parse_grpc_target, problems_in
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.triggers import A, Activation, E, Key, M, Reading, Settings, Target, Trigger
from jobtide.triggers.errors import TriggerError

_STATISTICS_LAG_S = 5
"""For how long the server repeats its statistics, by default."""
_NOT_FOUND = "has no such namespace or Worker Deployment version"


class TemporalSettings(Settings, frozen=True, kw_only=True):
    held_in_count = False

    endpoint: Annotated[str, Key("The frontend, as host:port.", M, E)]
    task_queue: Annotated[str, Key("The task queue.", M, E)]
    namespace: Annotated[str, Key("Temporal's namespace.", M, E)] = "default"
    target_queue_size: Annotated[Target, Key("Tasks for one Job.")] = 5
    activation_target_queue_size: Activation = 0
    queue_types: Annotated[
        tuple[Literal["workflow", "activity", "nexus"], ...], Key("The kinds of task to count.")
    ] = ("workflow", "activity", "nexus")
    worker_deployment_name: Annotated[str, Key("Count for this Worker Deployment.", M, E)] = ""
    worker_deployment_build_id: Annotated[str, Key("And for this version of it.", M, E)] = ""
    build_id: Annotated[str, Key("Older versioning: count for this build.", M, E)] = ""
    select_all_active: Annotated[bool, Key("Older versioning: for every active build.")] = False
    select_unversioned: Annotated[bool, Key("Older versioning: for no build.")] = False
    min_connect_timeout: Annotated[
        int, msgspec.Meta(ge=0, le=300), Key("Seconds added to the usual time limit.")
    ] = 0
    api_key: Annotated[str, Key("An API key. Implies TLS, as cert does.", A, E, secret=True)] = ""
    tls_server_name: Annotated[str, Key("The name in the server's certificate.")] = ""
    tls: Tls

    @property
    def by_build(self) -> bool:
        return bool(self.build_id or self.select_all_active or self.select_unversioned)

    def host_and_port(self) -> Address:
        return parse_grpc_target(self.endpoint)

    def problems(self) -> Iterator[Problem]:
        yield from problems_in("endpoint", self.host_and_port)
        if self.worker_deployment_name and not self.worker_deployment_build_id:
            yield Problem("workerDeploymentBuildId", "is required with workerDeploymentName")
        if self.worker_deployment_build_id and not self.worker_deployment_name:
            yield Problem("workerDeploymentName", "is required with workerDeploymentBuildId")
        if self.worker_deployment_name and self.by_build:
            fix = "remove buildId, selectAllActive and selectUnversioned"
            yield Problem("workerDeploymentName", f"excludes the older versioning; {fix}")
        if not self.queue_types:
            yield Problem("queueTypes", "name one of workflow, activity and nexus")

    def warnings(self) -> Iterator[Problem]:
        if self.tls.ca and not (self.api_key or self.tls.cert):
            yield Problem("ca", "is not used, since TLS is off without apiKey or cert")

    def unused(self, given: Set[str]) -> Iterable[str]:
        return (*TLS_KEYS, "tlsServerName") if given.isdisjoint(("apiKey", "cert")) else ()

    def hosts(self) -> list[str]:
        return [self.host_and_port().host, self.tls_server_name]


class Temporal(Trigger[TemporalSettings]):
    settings_type = TemporalSettings
    libraries = ("grpclib", "google.protobuf")
    extra = "temporal"
    scaler_name = "temporalScaler"
    min_interval_s = 1.0

    async def start(self) -> None:
        from jobtide.scalers.common import grpc
        from jobtide.scalers.temporal import messages as temporal

        settings = self.settings
        self._api = temporal
        self._types = sorted({temporal.QUEUE_TYPES[name] for name in settings.queue_types})
        tls = settings.tls if settings.api_key or settings.tls.cert else None
        self._channel = await grpc.shared_channel(
            self.context, settings.host_and_port(), tls, server_name=settings.tls_server_name
        )

    async def read(self) -> Reading:
        settings = self.settings
        if settings.worker_deployment_name:
            parts = await self._of_deployment()
        else:
            parts = await (self._of_builds() if settings.by_build else self._of_queue())
        count = sum(part.stats.backlog for part in parts)
        return settings.reading(count, waiting=count, stale_s=_STATISTICS_LAG_S)

    @property
    def metric(self) -> str:
        settings = self.settings
        version = (settings.worker_deployment_name, settings.worker_deployment_build_id)
        return "-".join(
            filter(None, ("temporal", settings.namespace, settings.task_queue, *version))
        )

    @property
    def deadline_s(self) -> float:
        return super().deadline_s + self.settings.min_connect_timeout

    async def _of_queue(self) -> list[Any]:
        replies = [await self._describe(type=kind) for kind in self._types]
        if not any(reply.HasField("stats") for reply in replies):
            raise TriggerError("reports no backlog; upgrade it, or set selectUnversioned to true")
        return replies

    async def _of_builds(self) -> list[Any]:
        settings = self.settings
        versions = {
            "build_ids": [settings.build_id],
            "unversioned": settings.select_unversioned,
            "all_active": settings.select_all_active,
        }
        mode = self._api.ENHANCED_MODE
        reply = await self._describe(mode=mode, versions=versions, types=self._types)
        return [kind.info for version in reply.versions for kind in version.info.types]

    async def _of_deployment(self) -> list[Any]:
        settings, messages = self.settings, self._api.messages
        version = messages.Version(
            deployment=settings.worker_deployment_name, build_id=settings.worker_deployment_build_id
        )
        request = messages.DescribeVersion(version=version)
        reply = await self._call("DescribeWorkerDeploymentVersion", request, messages.VersionQueues)
        return [q for q in reply.queues if q.name == settings.task_queue and q.type in self._types]

    async def _describe(self, **fields: object) -> Any:
        queue = {"name": self.settings.task_queue, "kind": self._api.NORMAL_QUEUE}
        request = self._api.messages.DescribeQueue(queue=queue, **fields)
        return await self._call("DescribeTaskQueue", request, self._api.messages.Queue)

    async def _call(self, method: str, request: Any, reply_type: Any) -> Any:
        request.namespace, request.report_stats = self.settings.namespace, True
        metadata = {"temporal-namespace": self.settings.namespace}
        if self.settings.api_key:
            metadata["authorization"] = f"Bearer {self.settings.api_key}"
        path = f"{self._api.SERVICE}/{method}"
        return await self._channel.call(path, request, reply_type, _NOT_FOUND, **metadata)
