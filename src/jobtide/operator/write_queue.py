"""Small writes to our own kinds that no reconciler makes, retried until they are done."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from jobtide.api.groups import KEDA_FINALIZER
from jobtide.api.ref import Ref
from jobtide.api.status import Event
from jobtide.kube.client import MERGE, ApiClient, ApiError
from jobtide.kube.resources import Resource, Resources
from jobtide.kube.writer import KubeWriter
from jobtide.manifests.values import Manifest
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.retry import Retry

_MOST_EVENTS = 1000


class WriteQueue:
    """`tell` is given each event at once, even one for which the queue has no room."""

    def __init__(self, api: ApiClient, tell: Callable[[Ref, Event], None]) -> None:
        self._api, self._tell = api, tell
        self._patches: dict[str, Manifest] = {}
        self._events: list[tuple[Ref, str, Event]] = []
        self._waiting = asyncio.Event()
        self._patch_failures = FailureLog("cannot patch", "path")
        self._event_failures = FailureLog("cannot record events", "namespace")

    def patch(self, path: str, resource: Resource, changes: Manifest) -> None:
        """Applies only to the object as seen. If that has changed, its watch will ask again."""
        seen = {"resourceVersion": resource.metadata.resource_version}
        self._patches[path] = changes | {"metadata": changes.get("metadata", {}) | seen}
        self._waiting.set()

    def remove_finalizer(self, resources: Resources, resource: Resource) -> None:
        """With KEDA gone, nothing else would let an object with its finalizer be deleted."""
        metadata = resource.metadata
        if metadata.deletion_timestamp and KEDA_FINALIZER in metadata.finalizers:
            others = [name for name in metadata.finalizers if name != KEDA_FINALIZER]
            changes = {"metadata": {"finalizers": others}}
            self.patch(resources.path(resource.name), resource, changes)

    def record(self, resources: Resources, resource: Resource, event: Event) -> None:
        self._tell(ref := resources.ref(resource.name), event)
        if len(self._events) < _MOST_EVENTS:
            self._events.append((ref, resource.metadata.uid, event))
            self._waiting.set()

    async def run(self) -> None:
        retry = Retry()
        while await self._waiting.wait():
            self._waiting.clear()
            for path in list(self._patches):
                # As it is by its turn: in a long queue, most objects have had a new status since.
                changes = self._patches[path]
                if await self._send(path, changes) and self._patches[path] is changes:
                    del self._patches[path]
            while self._events:
                ref, uid, event = self._events.pop(0)
                with self._event_failures.catching(ref.namespace):
                    await KubeWriter(self._api).record_event(ref, uid, event)
            if self._patches:
                await retry.sleep()
                self._waiting.set()
            else:
                retry.reset()

    async def _send(self, path: str, changes: Manifest) -> bool:
        try:
            await self._api.request("PATCH", path, changes, content_type=MERGE, lane="background")
        except ApiError as error:
            if error.status not in (404, 409):
                self._patch_failures.failed(path, error)
                return error.status in (400, 422)
        self._patch_failures.worked(path)
        return True
