"""Watch every kind that this operator serves, and see to its authentication objects."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from typing import Any

from jobtide.api.groups import GROUPS
from jobtide.api.status import Event
from jobtide.kube.informer import Informer
from jobtide.kube.resources import Resource, Resources
from jobtide.operator import authentications
from jobtide.operator.event_sources import EventSources
from jobtide.operator.job_pools import JobPoolFeed
from jobtide.operator.scaled_jobs import ScaledJobFeed
from jobtide.operator.scaled_objects import ScaledObjectFeed
from jobtide.operator.write_queue import WriteQueue
from jobtide.runtime.tasks import run_all
from jobtide.scaledobject.kube.caches import Caches


class Dispatcher:
    def __init__(self, caches: Caches, namespaces: Sequence[str], groups: Collection[str]) -> None:
        api = caches.api
        self._writes: WriteQueue | None = None
        self._users_changed = asyncio.Event()
        self.scaled_jobs = ScaledJobFeed(api, namespaces, groups, self._users_changed.set)
        self.scaled_objects = ScaledObjectFeed(caches, namespaces, groups, self._users_changed.set)
        self.event_sources = EventSources(api, namespaces, groups)
        self.job_pools = JobPoolFeed(api, namespaces, groups)
        self._feeds = self.scaled_jobs, self.scaled_objects
        self._authentications = [
            Resources(api, GROUPS[name], kind, scopes, self._on_authentication, optional=True)
            for name in groups or GROUPS
            for kind, scopes in zip(authentications.KINDS, (namespaces, ()), strict=True)
        ]
        self._user_lists = {
            name: authentications.UserLists(
                [part for part in self._authentications if part.group.name == name],
                partial=bool(namespaces),
            )
            for name in GROUPS
        }
        self.informers: list[Informer[Any]] = [
            *(each for feed in self._feeds for each in feed.informers),
            *(each for part in self._authentications for each in part.informers),
            *self.event_sources.informers,
            *self.job_pools.informers,
        ]

    @property
    def served(self) -> set[str]:
        """The groups in which either kind is."""
        return self.scaled_jobs.served | self.scaled_objects.served

    def authentications(self) -> list[tuple[str, str]]:
        """The kind and namespace of each authentication object that is served."""
        served = (part for part in self._authentications if part.group.name in self.served)
        return [(part.kind, namespace) for part in served for namespace, _ in part.objects]

    async def write(self, writes: WriteQueue) -> None:
        """Runs until cancelled."""
        self._writes = writes
        self._users_changed.set()
        try:
            await run_all(writes.run(), self._keep_authentications(writes))
        finally:
            self._writes = None

    async def _keep_authentications(self, writes: WriteQueue) -> None:
        while await self._users_changed.wait():
            await asyncio.sleep(authentications.GATHER_S)
            self._users_changed.clear()
            for group in sorted(self.served):
                users = [feed.resources[group] for feed in self._feeds if group in feed.served]
                await self._user_lists[group].update(users, writes)

    def _on_authentication(
        self, resources: Resources, old: Resource | None, new: Resource | None, listed: bool
    ) -> None:
        resource = new or old
        if not resource or not self._writes or resources.group.name not in self.served:
            return
        self._users_changed.set()
        # A list shows what was there before, which a restart must not announce again.
        if not listed and not (old and new and old.spec == new.spec):
            kind, what = resources.kind, "Deleted" if not new else "Updated" if old else "Added"
            event = Event("Normal", kind + what, f"the {kind} was {what.lower()}")
            self._writes.record(resources, resource, event)
