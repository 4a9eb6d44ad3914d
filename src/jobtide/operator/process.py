"""The operator's life: fill the caches, win the Lease, run the controller, and hand over."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from typing import Any

import msgspec
import structlog

from jobtide.api.groups import GROUPS, RolloutStrategy
from jobtide.api.policy import Policy
from jobtide.controller.context import ControllerContext
from jobtide.kube.client import ApiClient
from jobtide.kube.cluster import KubeCluster
from jobtide.kube.informer import Informer
from jobtide.kube.writer import KubeWriter
from jobtide.operator.dispatcher import Dispatcher
from jobtide.operator.lease import Lease
from jobtide.operator.write_queue import WriteQueue
from jobtide.runtime.tasks import run_all
from jobtide.scaledjob.controller import ScaledJobController
from jobtide.scaledjob.kube.backend import KubeBackend
from jobtide.scaledjob.report import Report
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


class Operator:
    def __init__(self, api: ApiClient, options: Options) -> None:
        self._api, self._options = api, options
        self._backend, self.dispatcher = self._empty_caches()
        self._controller: ScaledJobController | None = None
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
        parts += [self._lease] if self._lease else []
        return sorted({part.error or "the first list" for part in parts if not part.settled})

    def reports(self) -> list[Report]:
        return self._controller.reports() if self._controller else []

    def scaled_object_reports(self) -> list[ScaledObjectReport]:
        return []

    def authentications(self) -> list[tuple[str, str]]:
        return self.dispatcher.authentications() if self._controller else []

    async def run(self) -> None:
        """Runs until cancelled. A standby keeps its caches full, to take over at once."""
        try:
            while True:
                await self._run_until_rewind()
                # Otherwise a loop could judge the restored Jobs by an edit that is gone.
                log.warning("starting over, since the cluster was restored to an older state")
                self._backend, self.dispatcher = self._empty_caches()
        finally:
            if self._lease:
                await self._lease.release()

    def _empty_caches(self) -> tuple[KubeBackend, Dispatcher]:
        api, options = self._api, self._options
        groups = options.groups or (tuple(GROUPS) if options.dry_run else ())
        backend = KubeBackend(api, options.namespaces)
        return backend, Dispatcher(api, options.namespaces, groups)

    async def _run_until_rewind(self) -> None:
        rewound = asyncio.Event()
        for informer in (*self._backend.informers, *self.dispatcher.informers):
            informer.on_rewind = rewound.set
        if self._lease:
            self._lease.on_rewind = rewound.set
        lead = _while_held(self._lease, self._lead) if self._lease else self._lead()
        watches = [informer.run() for informer in self.dispatcher.informers]
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(run_all(self._backend.run(), *watches, lead))
            await rewound.wait()
            running.cancel()

    async def _lead(self) -> None:
        options = self._options
        writes = None if options.dry_run else WriteQueue(self._api)
        cluster = KubeCluster(
            self._api, options.policy, options.namespaces, dry_run=options.dry_run
        )
        async with aclosing(cluster), opening(cluster, options.policy) as open_trigger:
            context = ControllerContext(
                open_trigger=open_trigger,
                writer=None if options.dry_run else KubeWriter(self._api),
                dry_run=options.dry_run,
            )
            controller = ScaledJobController(self._backend, context, options.default_rollout)
            self._controller = controller
            try:
                await self.dispatcher.serve(controller, writes)
            finally:
                self._controller = None
                await controller.aclose()


async def _while_held(lease: Lease, work: Callable[[], Coroutine[None, None, None]]) -> None:
    changed = asyncio.Event()
    # It may be held already.
    changed.set()
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(lease.run(changed.set))
        term: asyncio.Task[None] | None = None
        while await changed.wait():
            changed.clear()
            if term:
                term.cancel()
                await asyncio.wait([term])
            term = tasks.create_task(work()) if lease.held else None
