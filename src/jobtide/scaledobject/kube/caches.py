"""The watches that all ScaledObjects share. None runs until one of them needs it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jobtide.api.scaledobject.model import Target
from jobtide.kube.client import ApiClient
from jobtide.kube.informer import Informer
from jobtide.runtime.tasks import run_all
from jobtide.scaledobject.kube.cache import Cache
from jobtide.scaledobject.kube.objects import (
    REPLICA_SET_LABEL,
    STATEFUL_SET_LABEL,
    HpaObject,
    Key,
    PodObject,
    WorkloadObject,
)

# By these labels, the pods of Jobs stay out of the caches.
_POD_LABELS = {"Deployment": REPLICA_SET_LABEL, "StatefulSet": STATEFUL_SET_LABEL}


class Caches:
    def __init__(self, api: ApiClient, namespaces: Sequence[str]) -> None:
        self.api, self.namespaces = api, namespaces
        self._listeners: dict[Key, tuple[Callable[[], None], ...]] = {}
        hpas = "autoscaling/v2", "horizontalpodautoscalers"
        self.hpas = Cache(api, hpas, namespaces, HpaObject, HpaObject.cached, self.changed)
        self.workloads = {
            kind: Cache(
                api,
                ("apps/v1", f"{kind.lower()}s"),
                namespaces,
                WorkloadObject,
                functools.partial(WorkloadObject.cached, kind=kind),
                self.changed,
            )
            for kind in _POD_LABELS
        }
        self.pods = {
            kind: Cache(
                api, ("v1", "pods"), namespaces, PodObject, PodObject.cached, self.changed, label
            )
            for kind, label in _POD_LABELS.items()
        }

    @property
    def informers(self) -> list[Informer[Any]]:
        return [informer for cache in self._all() for informer in cache.informers]

    @property
    def awaited(self) -> list[Informer[Any]]:
        """Those that readiness waits for. A refusal is for the ScaledObjects' status to report."""
        wanted = (cache for cache in self._all() if cache.wanted)
        return [each for cache in wanted for each in cache.informers if not each.refusal]

    async def run(self) -> None:
        await run_all(*(cache.run() for cache in self._all()))

    def has(self, target: Target) -> bool:
        """Whether this is a kind that is watched."""
        return target.api_version == "apps/v1" and target.kind in self.workloads

    def want(self, target: Target) -> None:
        self.hpas.want()
        if self.has(target):
            self.workloads[target.kind].want()
            self.pods[target.kind].want()

    def listen(self, key: Key, changed: Callable[[], None]) -> None:
        self._listeners[key] = (*self._listeners.get(key, ()), changed)

    def stop_listening(self, key: Key, changed: Callable[[], None]) -> None:
        if others := tuple(each for each in self._listeners.pop(key, ()) if each != changed):
            self._listeners[key] = others

    def changed(self, key: Key | None) -> None:
        for listeners in [self._listeners.get(key, ())] if key else list(self._listeners.values()):
            for listener in listeners:
                listener()

    def _all(self) -> Iterator[Cache[Any]]:
        yield self.hpas
        yield from self.workloads.values()
        yield from self.pods.values()
