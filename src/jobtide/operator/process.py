"""The operator's life: fill the caches, win the Lease, run the controller, and hand over."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import Iterable
from contextlib import aclosing
from typing import Any

import msgspec
import structlog

from jobtide.api.cloudevents import DEFAULT_CLUSTER_NAME
from jobtide.api.groups import GROUPS, KEDA, RolloutStrategy
from jobtide.api.policy import Policy
from jobtide.api.ref import Ref
from jobtide.auth.resolver import Resolver
from jobtide.controller.context import ControllerContext
from jobtide.eventing.destination import EventingContext
from jobtide.eventing.sender import SourceReport
from jobtide.kube.client import ApiClient
from jobtide.kube.cluster import KubeCluster
from jobtide.kube.informer import Informer
from jobtide.kube.writer import KubeWriter
from jobtide.operator.dispatcher import Dispatcher
from jobtide.operator.garbage import put_off_collection
from jobtide.operator.lease import Lease
from jobtide.operator.terms import run_terms
from jobtide.operator.write_queue import WriteQueue
from jobtide.runtime.tasks import run_all
from jobtide.scaledjob.controller import ScaledJobController
from jobtide.scaledjob.kube.backend import KubeBackend
from jobtide.scaledjob.kube.census import Census
from jobtide.scaledjob.pools.registry import Pools
from jobtide.scaledjob.pools.report import PoolReport
from jobtide.scaledjob.report import Report
from jobtide.scaledobject.controller import ScaledObjectController
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.metrics import NoMetric, value_beside
from jobtide.scaledobject.on_demand import OnDemand
from jobtide.scaledobject.report import Report as ScaledObjectReport
from jobtide.triggers.trigger_set import opening

log = structlog.get_logger()


class Options(msgspec.Struct, frozen=True, kw_only=True):
    policy: Policy
    namespaces: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    default_rollout: RolloutStrategy | None = None
    lease: tuple[str, str] | None = None
    """Namespace and name."""
    dry_run: bool = False
    cluster_name: str = DEFAULT_CLUSTER_NAME


class Operator:
    def __init__(self, api: ApiClient, options: Options) -> None:
        self._api, self._options = api, options
        self._backend, self._caches, self.dispatcher = self._empty_caches()
        self._controller: ScaledJobController | None = None
        self._scaled_objects: ScaledObjectController | None = None
        self._on_demand: OnDemand | None = None
        self._lease = None
        if options.dry_run:
            api.may_write = lambda: False
        elif options.lease:
            self._lease = Lease(api, *options.lease)
            api.may_write = self._lease.may_write

    @property
    def leading(self) -> bool:
        return self._controller is not None

    @property
    def ready(self) -> bool:
        return not self.waiting_for()

    def waiting_for(self) -> list[str]:
        """What keeps it from being ready. A standby is ready, or an upgrade could never finish."""
        parts: list[Informer[Any] | Lease] = [*self._backend.informers, *self.dispatcher.informers]
        parts += self._caches.awaited
        parts += [self._lease] if self._lease else []
        return sorted({part.error or "the first list" for part in parts if not part.settled})

    def reports(self) -> Iterable[Report]:
        return self._controller.each_report() if self._controller else []

    def pool_reports(self) -> list[PoolReport]:
        return self._controller.pools.reports(members=False) if self._controller else []

    def scaled_object_reports(self) -> Iterable[ScaledObjectReport]:
        return self._scaled_objects.each_report() if self._scaled_objects else []

    def event_source_reports(self) -> list[SourceReport]:
        return self.dispatcher.event_sources.reports()

    async def external_metric(self, namespace: str, name: str, metric: str) -> float:
        """What the HPA of a `keda.sh` ScaledObject is told, by any replica. Raises NoMetric."""
        ref, feed = Ref(KEDA.name, "ScaledObject", namespace, name), self.dispatcher.scaled_objects
        reconciler = self._scaled_objects.reconciler(ref) if self._scaled_objects else None
        if reconciler and reconciler.observer.readings.scaled_object:
            return await value_beside(reconciler, metric, time.time)
        if not (self._on_demand and all(informer.settled for informer in feed.informers)):
            raise NoMetric("the operator has yet to list the ScaledObjects")
        if not (resource := feed.find(ref)):
            raise NoMetric(f"this operator serves no keda.sh ScaledObject {ref}", missing=True)
        return await self._on_demand.value(feed.resources[KEDA.name].manifest(resource), metric)

    def authentications(self) -> list[tuple[str, str]]:
        return self.dispatcher.authentications() if self._controller else []

    async def run(self) -> None:
        """Runs until cancelled. A standby keeps its caches full, to take over at once."""
        try:
            while True:
                await self._run_until_rewind()
                # Otherwise a loop could judge the restored Jobs by an edit that is gone.
                log.warning("starting over, since the cluster was restored to an older state")
                self._backend, self._caches, self.dispatcher = self._empty_caches()
        finally:
            if self._lease:
                await self._lease.release()

    def _empty_caches(self) -> tuple[KubeBackend, Caches, Dispatcher]:
        api, namespaces = self._api, self._options.namespaces
        groups = self._options.groups or (tuple(GROUPS) if self._options.dry_run else ())
        caches = Caches(api, namespaces)
        return KubeBackend(api, namespaces), caches, Dispatcher(caches, namespaces, groups)

    async def _run_until_rewind(self) -> None:
        rewound, options = asyncio.Event(), self._options
        informers = self.dispatcher.informers
        for informer in (*self._backend.informers, *self._caches.informers, *informers):
            informer.on_rewind = rewound.set
        if self._lease:
            self._lease.on_rewind = rewound.set
        cluster = KubeCluster(
            self._api, options.policy, options.namespaces, dry_run=options.dry_run
        )
        emit = self.dispatcher.event_sources.emit
        async with (
            aclosing(cluster),
            opening(cluster, options.policy) as open_trigger,
            aclosing(Resolver(cluster, options.policy)) as resolver,
        ):
            context = ControllerContext(
                open_trigger=open_trigger,
                writer=None if options.dry_run else KubeWriter(self._api),
                tell=emit,
                dry_run=options.dry_run,
            )
            eventing = EventingContext(
                policy=options.policy, resolver=resolver, cluster_name=options.cluster_name
            )
            term = functools.partial(self._term, context, eventing)
            self._on_demand = OnDemand(self._caches, context)
            parts = [self._backend.run(), self._caches.run(), self._on_demand.run()]
            parts += [informer.run() for informer in informers]
            lease, changed = self._lease, asyncio.Event()
            parts.append(run_terms(lambda: not lease or lease.held, changed, term))
            try:
                async with asyncio.TaskGroup() as tasks:
                    running = [tasks.create_task(run_all(*parts))]
                    running += [tasks.create_task(lease.run(changed.set))] if lease else []
                    try:
                        await rewound.wait()
                    except asyncio.CancelledError:
                        await self._hand_over(running[1:])
                        raise
                    for task in running:
                        task.cancel()
            finally:
                self._on_demand = None

    async def _hand_over(self, campaign: list[asyncio.Task[None]]) -> None:
        """A standby need not wait for the triggers to close, which takes seconds in a fleet."""
        if self._controller and self._scaled_objects:
            self._controller.stand_by()
            self._scaled_objects.stand_by()
        if self._lease:
            campaign[0].cancel()
            await asyncio.wait(campaign)
            await self._lease.release()

    async def _term(
        self, context: ControllerContext, eventing: EventingContext, elected: asyncio.Event
    ) -> None:
        """A standby has every reconciler made, and opens no trigger for them until it leads."""
        dispatcher, feed, pools = (
            self.dispatcher,
            self.dispatcher.scaled_objects,
            Pools(ready=False),
        )
        rollout = self._options.default_rollout
        scaled_jobs = ScaledJobController(self._backend, context, rollout, pools)
        scaled_objects = ScaledObjectController(self._caches, context, feed.release)

        async def start(writes: WriteQueue | None) -> None:
            dispatcher.scaled_jobs.lead(writes)
            feed.lead(writes)

        async def lead() -> None:
            await elected.wait()
            emit, census = dispatcher.event_sources.emit, Census(self._api, self._backend.caches)
            writes = None if context.dry_run else WriteQueue(self._api, emit)
            fed = dispatcher.scaled_jobs.fed
            parts = [start(writes), dispatcher.job_pools.serve(pools, census, fed, writes)]
            parts.append(put_off_collection())
            if writes:
                parts += [dispatcher.write(writes), feed.sweep(scaled_objects.sweeper)]
                # First, so that no event comes before it.
                parts.insert(0, dispatcher.event_sources.send(eventing, writes))
            self._controller, self._scaled_objects = scaled_jobs, scaled_objects
            await run_all(*parts)

        try:
            await run_all(
                dispatcher.scaled_jobs.serve(scaled_jobs), feed.serve(scaled_objects), lead()
            )
        finally:
            self._controller = self._scaled_objects = None
            await run_all(scaled_jobs.aclose(), scaled_objects.aclose())
