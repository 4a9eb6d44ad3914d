"""Keep a sender for each CloudEventSource that is served, and hand each the events it may see."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from jobtide.api.cloudevents import EVENTING_GROUPS, SOURCE_KINDS, main_group
from jobtide.api.groups import KEDA
from jobtide.api.ref import Ref
from jobtide.api.status import Condition, Event, listed, stated
from jobtide.eventing.destination import EventingContext
from jobtide.eventing.events import CloudEvent, cloud_event
from jobtide.eventing.sender import MOST_WAITING, Sender, SourceReport
from jobtide.kube.client import ApiClient
from jobtide.kube.informer import Informer
from jobtide.kube.resources import Name, Resource, Resources
from jobtide.operator.served import Served
from jobtide.operator.write_queue import WriteQueue
from jobtide.runtime.tasks import Closing

_KEDAS = EVENTING_GROUPS[KEDA.name].name


class _Source:
    def __init__(self, sender: Sender, uid: str) -> None:
        self.sender, self.uid, self.generation = sender, uid, 0
        self.stored: Condition | None = None
        """What its status is known to have said of this generation."""
        self.patched_version = ""
        """While the object has this version, a patch of its status may still be on its way."""


class EventSources:
    def __init__(self, api: ApiClient, namespaces: Sequence[str], groups: Collection[str]) -> None:
        self._served = {
            kind: Served(api, f"{kind.lower()}s.{_KEDAS}", groups, self._sync_all, self._flush)
            for kind in SOURCE_KINDS
        }
        self._kinds = [
            Resources(
                api, group, kind, scopes, self._changed, optional=True, on_settled=self._flush
            )
            for name, group in EVENTING_GROUPS.items()
            if name in (groups or EVENTING_GROUPS)
            for kind, scopes in zip(SOURCE_KINDS, (namespaces, ()), strict=True)
        ]
        parts: list[Served | Resources] = [*self._served.values(), *self._kinds]
        self.informers: list[Informer[Any]] = [each for part in parts for each in part.informers]
        self._term: tuple[EventingContext, WriteQueue] | None = None
        self._by_namespace: dict[str, dict[Ref, _Source]] = {}
        self._unlisted: deque[CloudEvent] = deque(maxlen=MOST_WAITING)
        """Events from before the sources were first listed."""
        self._closing = Closing()

    async def send(self, context: EventingContext, writes: WriteQueue) -> None:
        """Nothing is sent or written unless this runs. When it is cancelled, what waits is lost."""
        self._term = context, writes
        try:
            self._sync_all()
            await asyncio.Event().wait()
        finally:
            self._term = None
            self._unlisted.clear()
            for ref in [ref for sources in self._by_namespace.values() for ref in sources]:
                self._remove(ref)
            await self._closing.wait()

    def reports(self) -> list[SourceReport]:
        return [s.sender.report() for some in self._by_namespace.values() for s in some.values()]

    def emit(self, about: Ref, event: Event) -> None:
        """Never waits."""
        if self._term and (made := cloud_event(about, event)):
            self._unlisted.append(made)
            self._flush()

    def _sync_all(self) -> None:
        for resources in self._kinds:
            for name in resources.objects:
                self._sync(resources, name)

    def _flush(self) -> None:
        while self._unlisted and all(informer.settled for informer in self.informers):
            event = self._unlisted.popleft()
            for namespace in {"", event.about.namespace}:
                for source in self._by_namespace.get(namespace, {}).values():
                    source.sender.offer(event)

    def _changed(
        self, resources: Resources, old: Resource | None, new: Resource | None, listed: bool
    ) -> None:
        if resource := new or old:
            self._sync(resources, resource.name)

    def _sync(self, resources: Resources, name: Name) -> None:
        if self._term is None:
            return
        (context, writes), ref = self._term, resources.ref(name)
        served = main_group(ref.group) in self._served[ref.kind].groups
        if resource := resources.objects.get(name) if served else None:
            writes.remove_finalizer(resources, resource)
        if resource is None or resource.metadata.deletion_timestamp:
            self._remove(ref)
            return
        source = self._by_namespace.get(ref.namespace, {}).get(ref)
        if source is None or source.uid != resource.metadata.uid:
            self._remove(ref)
            sender = Sender(ref, context, partial(self._sync, resources, name))
            source = _Source(sender, resource.metadata.uid)
            self._by_namespace.setdefault(ref.namespace, {})[ref] = source
        if source.generation != resource.metadata.generation:
            source.generation, source.stored = resource.metadata.generation, None
            source.sender.apply(resources.manifest(resource))
        _write_status(source, resources, resource, writes)

    def _remove(self, ref: Ref) -> None:
        if source := self._by_namespace.get(ref.namespace, {}).pop(ref, None):
            if not self._by_namespace[ref.namespace]:
                del self._by_namespace[ref.namespace]
            self._closing.add(source.sender.aclose())


def _write_status(
    source: _Source, resources: Resources, resource: Resource, writes: WriteQueue
) -> None:
    """Each verdict once: operators that share a cluster-scoped source would take turns for ever."""
    if (active := source.sender.active) is None:
        return
    before = resources.manifest(resource)["status"] or {}
    generation = before.get("observedGeneration", source.generation)
    version = resource.metadata.resource_version
    if stated(before).get("Active") == active and generation == source.generation:
        if version != source.patched_version:
            source.stored = active
    elif source.stored != active:
        source.stored, source.patched_version = None, version
        conditions = listed({"Active": active}, before, source.generation, time.time())
        status = {"observedGeneration": source.generation, "conditions": conditions}
        writes.patch(f"{resources.path(resource.name)}/status", resource, {"status": status})
