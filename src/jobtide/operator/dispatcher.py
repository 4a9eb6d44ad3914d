"""Which ScaledJobs this operator serves, and handing them to the controller as they change."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from typing import Any

import structlog

from jobtide.api.crds import OWN_CRD_LABEL
from jobtide.api.groups import GROUPS, JOBTIDE, KEDA
from jobtide.api.status import Event
from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.informer import Informer
from jobtide.kube.resources import Name, Resource, Resources
from jobtide.operator import authentications
from jobtide.operator.write_queue import WriteQueue
from jobtide.runtime.tasks import run_all
from jobtide.scaledjob.controller import ScaledJobController
from jobtide.scaledjob.kube.namesakes import Namesakes

log = structlog.get_logger()

# Starting thousands of loops in one turn of the event loop would outlast the Lease.
_STARTS_PER_TURN = 50


class Dispatcher:
    """With no `groups` it serves `jobtide.sh`, and `keda.sh` while that CRD is jobtide's own."""

    def __init__(self, api: ApiClient, namespaces: Sequence[str], groups: Collection[str]) -> None:
        self.served = set(groups or [JOBTIDE.name])
        self._controller: ScaledJobController | None = None
        self._writes: WriteQueue | None = None
        self._namesakes = Namesakes(lambda name: self._dispatch(JOBTIDE.name, name))
        self._users_changed = asyncio.Event()
        self._queued: asyncio.Queue[tuple[str, Name]] = asyncio.Queue()
        self._scaled_jobs = {
            name: Resources(
                api,
                group,
                "ScaledJob",
                namespaces,
                self._on_scaled_job,
                optional=name not in self.served,
                on_settled=self._dispatch_all,
            )
            for name, group in GROUPS.items()
        }
        self._authentications = [
            Resources(api, GROUPS[name], kind, scopes, self._on_authentication, optional=True)
            for name in groups or GROUPS
            for kind, scopes in zip(authentications.KINDS, (namespaces, ()), strict=True)
        ]
        self._user_lists = {
            name: authentications.UserLists(
                scaled_jobs,
                [part for part in self._authentications if part.group.name == name],
                partial=bool(namespaces),
            )
            for name, scaled_jobs in self._scaled_jobs.items()
        }
        everything = (*self._scaled_jobs.values(), *self._authentications)
        self.informers: list[Informer[Any]] = [i for part in everything for i in part.informers]
        if not groups:
            path = path_of("apiextensions.k8s.io/v1", "customresourcedefinitions")
            query = {
                "fieldSelector": f"metadata.name=scaledjobs.{KEDA.name}",
                "labelSelector": "=".join(OWN_CRD_LABEL),
            }
            self.informers.append(
                Informer(api, path, Resource, self, query=query, metadata_only=True, optional=True)
            )

    def authentications(self) -> list[tuple[str, str]]:
        """The kind and namespace of each authentication object that is served."""
        served = (part for part in self._authentications if part.group.name in self.served)
        return [(part.kind, namespace) for part in served for namespace, _ in part.objects]

    async def serve(self, controller: ScaledJobController, writes: WriteQueue | None) -> None:
        """Feed the controller until cancelled. With no `writes`, nothing is written."""
        self._controller, self._writes = controller, writes
        try:
            self._dispatch_all()
            writing = (writes.run(), self._list_users(writes)) if writes else ()
            await run_all(self._dispatch_queued(), *writing)
        finally:
            self._controller = self._writes = None

    def listed(self, items: list[Resource], asked_at: float) -> None:
        self._own_keda_crd(bool(items))

    def changed(self, item: Resource, *, deleted: bool) -> None:
        self._own_keda_crd(not deleted)

    async def _list_users(self, writes: WriteQueue) -> None:
        while await self._users_changed.wait():
            await asyncio.sleep(authentications.GATHER_S)
            self._users_changed.clear()
            for group in sorted(self.served):
                await self._user_lists[group].update(writes)

    def _own_keda_crd(self, own: bool) -> None:
        if own != (KEDA.name in self.served):
            self.served ^= {KEDA.name}
            log.info("serving", groups=",".join(sorted(self.served)))
            self._dispatch_all()

    def _on_scaled_job(
        self, resources: Resources, old: Resource | None, new: Resource | None, listed: bool
    ) -> None:
        if not (resource := new or old):
            return
        if listed and not old:
            self._dispatch_soon(resources.group.name, resource.name)
        else:
            self._dispatch(resources.group.name, resource.name, watched=not listed)
        if resources.group is KEDA and resource.name in self._scaled_jobs[JOBTIDE.name].objects:
            self._dispatch(JOBTIDE.name, resource.name)
        if not old or not new or old.spec != new.spec:
            self._users_changed.set()
        if not new and not listed and self._writes and resources.group.name in self.served:
            event = Event("Warning", "ScaledJobDeleted", "the ScaledJob was deleted")
            self._writes.record(resources, resource, event)

    def _on_authentication(
        self, resources: Resources, old: Resource | None, new: Resource | None, listed: bool
    ) -> None:
        resource = new or old
        if not resource or not self._writes or resources.group.name not in self.served:
            return
        self._users_changed.set()
        if new:
            self._writes.remove_finalizer(resources, new)
        # A list shows what was there before, which a restart must not announce again.
        if not listed and not (old and new):
            kind, what = resources.kind, "Added" if new else "Deleted"
            event = Event("Normal", kind + what, f"the {kind} was {what.lower()}")
            self._writes.record(resources, resource, event)

    def _dispatch_all(self) -> None:
        for group, resources in self._scaled_jobs.items():
            for name in resources.objects:
                self._dispatch_soon(group, name)
        for resources in self._authentications:
            for resource in resources.objects.values():
                self._on_authentication(resources, resource, resource, True)
        self._users_changed.set()

    def _dispatch_soon(self, group: str, name: Name) -> None:
        if self._controller:
            self._queued.put_nowait((group, name))

    async def _dispatch_queued(self) -> None:
        while True:
            for _ in range(_STARTS_PER_TURN):
                self._dispatch(*await self._queued.get())
            await asyncio.sleep(0)

    def _dispatch(self, group: str, name: Name, *, watched: bool = False) -> None:
        if (controller := self._controller) is None:
            return
        resources, keda = self._scaled_jobs[group], self._scaled_jobs[KEDA.name]
        resource = resources.objects.get(name) if group in self.served else None
        if resource and self._writes:
            self._writes.remove_finalizer(resources, resource)
        if resource is None or resource.metadata.deletion_timestamp:
            controller.remove(resources.ref(name))
            if group == JOBTIDE.name:
                self._namesakes.forget(name)
        elif keda.settled:
            try:
                ours = group == JOBTIDE.name
                hold = self._namesakes.hold(name, keda.objects.get(name)) if ours else None
                controller.apply(resources.manifest(resource), hold=hold, watched=watched)
            except Exception:  # One object must not end the watch that all of them share.
                log.exception("cannot take in the ScaledJob", scaledjob="/".join(name))
                controller.remove(resources.ref(name))
