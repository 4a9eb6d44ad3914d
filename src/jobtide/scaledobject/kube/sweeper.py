"""Take jobtide's marks off the pods that no ScaledObject looks after any more.

A pod that stayed labelled as draining would never take work again.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable, Collection

from jobtide.api.scaledobject.names import MARKED_BY_LABEL
from jobtide.kube.client import LATEST_WRITE_S, ApiClient, ApiError, path_of
from jobtide.kube.reading import list_all
from jobtide.runtime.clock import monotonic
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.retry import Retry
from jobtide.scaledobject.kube.marks import write_marks
from jobtide.scaledobject.kube.objects import PodObject
from jobtide.scaledobject.planner.snapshot import UNMARKED

# Long enough for one sweep to cover a whole `kubectl delete`, and for a last write to land.
_GATHER_S = 1


class Sweeper:
    def __init__(self, api: ApiClient, kept: Callable[[str], Collection[str] | None]) -> None:
        """`kept` gives the pods of a namespace that are looked after, or None if it cannot tell."""
        self._api, self._kept = api, kept
        self._scopes: set[str] = set()
        self._again_at: dict[str, float] = {}
        """A mark that was on its way may be stored after the first sweep, so there is a second."""
        self._wanted = asyncio.Event()
        self._failures = FailureLog("cannot take the marks off pods", "namespace")

    def sweep(self, namespace: str) -> None:
        """An empty one stands for all."""
        self._scopes.add(namespace)
        self._again_at[namespace] = monotonic() + LATEST_WRITE_S
        self._wanted.set()

    async def run(self, groups: Collection[str]) -> None:
        """Marks made for other `groups` are another operator's."""
        retry = Retry(_GATHER_S)
        while True:
            if not self._scopes:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(min(self._again_at.values(), default=None)):
                        await self._wanted.wait()
            await retry.sleep(60)
            self._wanted.clear()
            due = {scope for scope, at in self._again_at.items() if at <= monotonic()}
            self._again_at = {scope: at for scope, at in self._again_at.items() if scope not in due}
            scopes, self._scopes = self._scopes | due, set()
            failed = [scope for scope in sorted(scopes) if not await self._sweep(scope, groups)]
            self._scopes.update(failed)
            if not failed:
                retry.reset()

    async def _sweep(self, scope: str, groups: Collection[str]) -> bool:
        query = {"labelSelector": f"{MARKED_BY_LABEL} in ({','.join(sorted(groups))})"}
        try:
            pods = await list_all(self._api, path_of("v1", "pods", scope), PodObject, query)
        except ApiError as error:
            self._failures.failed(scope, error)
            return False
        kept = {name: self._kept(name) for name in {pod.metadata.namespace for pod in pods}}
        done = None not in kept.values()
        for pod in map(PodObject.cached, pods):
            if pod.value and (names := kept[pod.key[0]]) is not None and pod.name not in names:
                try:
                    await write_marks(self._api, pod, UNMARKED, "")
                except ApiError as error:
                    done = done and error.status == 404
                    if error.status not in (404, 409):
                        self._failures.failed(scope, error)
        if done:
            self._failures.worked(scope)
        return done
