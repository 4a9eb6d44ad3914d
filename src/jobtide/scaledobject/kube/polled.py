"""A target of any other kind. Its `/scale` cannot be watched, so it is read at each poll."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from jobtide.api.scaledobject.model import Target
from jobtide.api.scaledobject.names import CHECK_FAILED
from jobtide.api.status import NotReady
from jobtide.kube.client import ApiError
from jobtide.kube.reading import get, is_older
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import monotonic
from jobtide.runtime.tasks import Background
from jobtide.scaledobject.kube.cache import Cache
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.kube.discovery import scalable_resource
from jobtide.scaledobject.kube.objects import (
    Cached,
    PodObject,
    WorkloadObject,
    WorkloadState,
    template_of,
)
from jobtide.scaledobject.kube.target import Followed, Watched

# An edit of the template is read this soon, if the count has not changed with it.
_TEMPLATE_S = 60


def follow(caches: Caches, namespace: str, target: Target, changed: Callable[[], None]) -> Followed:
    return (Watched if caches.has(target) else Polled)(caches, namespace, target, changed)


class Polled(Followed):
    def __init__(
        self, caches: Caches, namespace: str, target: Target, changed: Callable[[], None]
    ) -> None:
        super().__init__(caches, namespace, target, changed)
        self._found: Cached | NotReady | None = None
        self._template, self._template_at = b"{}", -math.inf
        self._selector = ""
        self._pods: Cache[PodObject] | None = None
        self._watch = Background()

    async def refresh(self, *, in_doubt: bool = False) -> None:
        try:
            found = await self._read()
        except ApiError as error:
            found = self._unreadable(error)
            # A blip must not close the triggers. A write names the version that it goes by.
            if error.status != 403 and isinstance(self._found, Cached):
                return
        if isinstance(found, Cached):
            self._store(found)
        elif found != self._found:
            self._found = found
            self._on_change()

    async def aclose(self) -> None:
        await super().aclose()
        await self._watch.aclose()

    async def _read(self) -> Cached | NotReady:
        api = self.caches.api
        if not self.resource and (problem := await self._discover()):
            return problem
        if not (scale := await get(api, self._path("/scale"), WorkloadObject)):
            self.resource = ""
            return self._missing()
        if monotonic() >= self._template_at + _TEMPLATE_S:
            try:
                self._template = template_of(await get(api, self._path(), Manifest) or {})
            except ApiError as error:
                # The right is optional, since only some triggers need the template.
                if error.status != 403:
                    raise
            self._template_at = monotonic()
        self._watch_pods(scale.status.selector)
        metadata = scale.metadata
        writer = metadata.replicas_manager
        state = WorkloadState(metadata.uid, scale.spec.replicas, writer, self._template)
        return Cached(self.key, metadata.name, metadata.resource_version, state)

    async def _discover(self) -> NotReady | None:
        found = await scalable_resource(self.caches.api, self.target)
        if not isinstance(found, str):
            return NotReady(CHECK_FAILED, str(found))
        self.resource = found
        return None

    def _watch_pods(self, selector: str) -> None:
        if selector == self._selector:
            return
        self._selector, self._pods = selector, None
        self._watch.cancel()
        if selector:
            self._pods = Cache(
                self.caches.api,
                ("v1", "pods"),
                self.key[:1],
                PodObject,
                lambda pod: replace(pod.cached(), key=self.key),
                lambda _: self._on_change(),
                selector,
            )
            self._pods.want()
            self._watch.restart(self._pods.run)
        self._on_change()

    def _find(self) -> tuple[Cached, Mapping[str, Cached]] | NotReady | None:
        if not isinstance(found := self._found, Cached):
            return found
        if (pods := self._pods) is None:
            return found, {}
        if (watch := pods.watch(self.key[0])).refusal:
            return self._unreadable(watch.refusal)
        return (found, pods.under(self.key)) if watch.settled else None

    def _is_own(self, pod: Cached) -> bool:
        return True

    def _store(self, workload: Cached) -> None:
        old = self._found if isinstance(self._found, Cached) else None
        if not (old and is_older(workload.version, old.version)):
            self._found = workload
            if not old or old.value != workload.value:
                self._on_change()

    def _pod_cache(self) -> Cache[PodObject] | None:
        return self._pods
