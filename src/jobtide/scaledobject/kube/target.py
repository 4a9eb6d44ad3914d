"""The workload that one ScaledObject scales, with its pods."""

from __future__ import annotations

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence

import msgspec
from msgspec.structs import replace

from jobtide.api.scaledobject.model import Target
from jobtide.api.scaledobject.names import CHECK_FAILED
from jobtide.api.status import NotReady
from jobtide.kube.client import MERGE, ApiError, path_of
from jobtide.kube.reading import decoded, get, list_all
from jobtide.runtime.clock import monotonic
from jobtide.scaledobject.kube.cache import Cache
from jobtide.scaledobject.kube.caches import Caches
from jobtide.scaledobject.kube.marks import write_marks
from jobtide.scaledobject.kube.objects import (
    Cached,
    PodObject,
    PodState,
    WorkloadObject,
    WorkloadState,
    following,
)
from jobtide.scaledobject.planner.snapshot import Marks, Pod, Workload

_MARKS_AT_ONCE = 8
# After this long, the next pass decides whether the other pods are still to be drained.
_DRAINING_S = 2


class Seen(msgspec.Struct, frozen=True, gc=False):
    """A target at one moment. A write that goes by it fails if its object has changed since."""

    workload: Workload
    version: str
    template: bytes
    pods: Mapping[str, Cached]


class Followed(ABC):
    """`changed` is called when the target, a pod of it or an HPA on it has changed."""

    def __init__(
        self, caches: Caches, namespace: str, target: Target, changed: Callable[[], None]
    ) -> None:
        self.caches, self.target, self.key = caches, target, (namespace, *target.key)
        self.resource = ""
        self._changed = changed
        self._workload: Workload | None = None
        caches.want(target)
        caches.listen(self.key, self._on_change)

    @abstractmethod
    def _find(self) -> tuple[Cached, Mapping[str, Cached]] | NotReady | None: ...

    @abstractmethod
    def _is_own(self, pod: Cached) -> bool: ...

    @abstractmethod
    def _store(self, workload: Cached) -> None: ...

    @abstractmethod
    def _pod_cache(self) -> Cache[PodObject] | None: ...

    @abstractmethod
    async def refresh(self, *, in_doubt: bool = False) -> None:
        """Read what no watch brings, or, `in_doubt`, may not have brought. Never raises."""

    async def aclose(self) -> None:
        self.caches.stop_listening(self.key, self._on_change)

    def look(self) -> Seen | NotReady | None:
        """None while the watches have yet to fill."""
        if not isinstance(found := self._find(), tuple):
            return found
        cached, pods = found
        self._workload = self._workload or _workload(cached.value, pods.values())
        return Seen(self._workload, cached.version, cached.value.template, dict(pods))

    async def confirm(self, seen: Seen) -> Seen | None:
        """`seen` with its pods as they are this moment. None if its count has changed."""
        api = self.caches.api
        scale = await get(api, self._path("/scale"), WorkloadObject)
        if not scale or scale.spec.replicas != seen.workload.replicas:
            await self.refresh(in_doubt=True)
            return None
        if not (selector := scale.status.selector):
            return seen
        path, query = path_of("v1", "pods", self.key[0]), {"labelSelector": selector}
        listed = map(PodObject.cached, await list_all(api, path, PodObject, query))
        pods = {
            pod.name: following(seen.pods.get(pod.name), replace(pod, key=self.key))
            for pod in filter(self._is_own, listed)
        }
        if (cache := self._pod_cache()) is not None:
            for pod in pods.values():
                cache.update(pod)
        live = _live(pods.values())
        workload = replace(
            seen.workload,
            pods=tuple([state.pod for state in live]),
            rolling_out=seen.workload.rolling_out or _have_several_owners(live),
        )
        return replace(seen, workload=workload, pods=pods)

    async def scale(self, seen: Seen, replicas: int) -> bool:
        """False if the target has changed since it was seen. Raises ApiError."""
        patch = {"metadata": {"resourceVersion": seen.version}, "spec": {"replicas": replicas}}
        try:
            reply = await self.caches.api.request(
                "PATCH",
                self._path("/scale"),
                patch,
                query={"fieldManager": "jobtide"},
                content_type=MERGE,
                once=True,
            )
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            await self.refresh(in_doubt=True)
            return False
        version = decoded(reply.body, WorkloadObject).metadata.resource_version
        if isinstance(found := self._find(), tuple):
            state = replace(found[0].value, replicas=replicas, last_writer="jobtide")
            self._store(replace(found[0], version=version, value=state))
        return True

    async def mark(self, seen: Seen, marks: Sequence[tuple[Pod, Marks]], by: str) -> bool:
        """False if a pod has changed since it was seen. Raises ApiError, after trying the rest."""
        errors: dict[str, ApiError] = {}
        until = monotonic() + _DRAINING_S
        waiting = ((pod, new) for pod, new in marks if not new.draining or monotonic() < until)

        async def work() -> None:
            for pod, new in waiting:
                try:
                    written = await write_marks(self.caches.api, seen.pods[pod.name], new, by)
                except ApiError as error:
                    errors[pod.name] = error
                else:
                    if (cache := self._pod_cache()) is not None:
                        cache.update(replace(written, key=self.key))

        await asyncio.gather(*(work() for _ in marks[:_MARKS_AT_ONCE]))
        # Always the same pod's, since a message that changes is told again.
        for error in [errors[pod.name] for pod, _ in marks if pod.name in errors]:
            if error.status not in (404, 409):
                raise error
        return not errors

    def _path(self, part: str = "") -> str:
        return path_of(self.target.api_version, self.resource, self.key[0], self.target.name) + part

    def _missing(self) -> NotReady:
        fix = "create it, or correct spec.scaleTargetRef"
        return NotReady(CHECK_FAILED, f"there is no {self.target}; {fix}")

    def _unreadable(self, why: object) -> NotReady:
        return NotReady("ErrorGettingCurrentReplicas", f"cannot read {self.target}: {why}")

    def _on_change(self) -> None:
        self._workload = None
        self._changed()


class Watched(Followed):
    """A Deployment or a StatefulSet."""

    def __init__(
        self, caches: Caches, namespace: str, target: Target, changed: Callable[[], None]
    ) -> None:
        super().__init__(caches, namespace, target, changed)
        self.resource = f"{target.kind.lower()}s"
        self._workloads, self._pods = caches.workloads[target.kind], caches.pods[target.kind]

    async def refresh(self, *, in_doubt: bool = False) -> None:
        if in_doubt:
            with contextlib.suppress(ApiError):
                if found := await get(self.caches.api, self._path(), WorkloadObject):
                    self._store(found.cached(self.target.kind))

    def _find(self) -> tuple[Cached, Mapping[str, Cached]] | NotReady | None:
        workloads, pods = self._workloads.watch(self.key[0]), self._pods.watch(self.key[0])
        if refusal := workloads.refusal or pods.refusal:
            return self._unreadable(refusal)
        if not (workloads.settled and pods.settled):
            return None
        cached = self._workloads.named(self.key[0], self.target.name)
        return (cached, self._pods.under(self.key)) if cached and cached.value else self._missing()

    def _is_own(self, pod: Cached) -> bool:
        return pod.key == self.key

    def _store(self, workload: Cached) -> None:
        self._workloads.update(workload)

    def _pod_cache(self) -> Cache[PodObject] | None:
        return self._pods


def _workload(state: WorkloadState, pods: Iterable[Cached]) -> Workload:
    live = _live(pods)
    return Workload(
        uid=state.uid,
        replicas=state.replicas,
        pods=tuple([each.pod for each in live]),
        first_ordinal=state.first_ordinal,
        rolling_out=state.has_old_pods or _have_several_owners(live),
        last_writer=state.last_writer,
    )


def _live(pods: Iterable[Cached]) -> list[PodState]:
    return [pod.value for pod in pods if pod.value]


def _have_several_owners(pods: Sequence[PodState]) -> bool:
    return len({pod.owner_uid for pod in pods}) > 1
