"""Keep exactly one loop for each ScaledJob."""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec

from jobtide.api.cluster import Cluster
from jobtide.api.groups import Rollout
from jobtide.api.policy import Policy
from jobtide.api.ref import Ref, ref_of
from jobtide.api.scaledjob.model import ScaledJob
from jobtide.api.scaledjob.parse import is_paused, parse_scaled_job, version_of
from jobtide.api.triggers import TriggerSpec
from jobtide.auth.resolver import Resolver
from jobtide.manifests.problems import SpecError
from jobtide.manifests.values import Manifest
from jobtide.runtime.clock import Clock
from jobtide.scaledjob.backend import Backend
from jobtide.scaledjob.desired import Orders, Setting
from jobtide.scaledjob.planner.edits import after_edit, first_seen
from jobtide.scaledjob.reconciler import Loop
from jobtide.scaledjob.report import Obstacle, Report
from jobtide.scaledjob.usage import usage_of
from jobtide.triggers.opener import Opener
from jobtide.triggers.reader import OpenSource, Source


class ScaledJobController:
    def __init__(
        self,
        backend: Backend,
        open_source: OpenSource,
        *,
        clock: Clock = time.time,
        default_rollout: Rollout | None = None,
        shadow: bool = False,
    ) -> None:
        self._setting = Setting(
            backend=backend, open_source=open_source, clock=clock, shadow=shadow
        )
        self._default_rollout = default_rollout
        self._loops: dict[Ref, Loop] = {}
        self._digests: dict[Ref, int] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def apply(
        self, manifest: Manifest, *, hold: Obstacle | None = None, watched: bool = False
    ) -> None:
        """Start or update a ScaledJob's loop. While it is on `hold`, no Job is made or deleted.

        `watched` says that no edit was missed since the manifest that was applied before.
        """
        ref, metadata = ref_of(manifest), manifest["metadata"]
        loop = self._loops.get(ref)
        # Most updates only echo our own status, and parsing costs as much as several passes.
        inputs = [metadata.get(key) for key in ("uid", "generation", "labels", "annotations")]
        digest = hash(msgspec.json.encode([inputs, manifest.get("spec"), hold]))
        if loop and loop.uid == metadata.get("uid", ""):
            if digest != self._digests[ref]:
                loop.order(self._orders(manifest, hold, loop.orders, watched=watched))
            loop.publisher.stored(manifest.get("status") or {})
        else:
            self.remove(ref)
            self._loops[ref] = Loop(ref, manifest, self._orders(manifest, hold), self._setting)
        self._digests[ref] = digest

    def remove(self, ref: Ref) -> None:
        """Stop a ScaledJob's loop, if it has one. Its Jobs are left alone."""
        if loop := self._loops.pop(ref, None):
            del self._digests[ref]
            loop.stop()
            task = asyncio.create_task(loop.aclose())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    def report(self, ref: Ref) -> Report | None:
        loop = self._loops.get(ref)
        return loop.journal.report() if loop else None

    def reports(self) -> list[Report]:
        return [report for loop in self._loops.values() if (report := loop.journal.report())]

    async def aclose(self) -> None:
        for ref in list(self._loops):
            self.remove(ref)
        await asyncio.gather(*self._closing)

    def _orders(
        self,
        manifest: Manifest,
        hold: Obstacle | None,
        last: Orders | None = None,
        *,
        watched: bool = False,
    ) -> Orders:
        try:
            scaled_job = parse_scaled_job(manifest, default_rollout=self._default_rollout)
            version = scaled_job.version
        except SpecError as error:
            scaled_job, hold = None, Obstacle("ScaledJobCheckFailed", str(error))
            version = version_of(manifest, default_rollout=self._default_rollout)
        # A generation falls when etcd is restored, which undoes the edits that are known of.
        if last and version.generation >= last.version.generation:
            edits = after_edit(last.edits, last.version, version, watched=watched)
        else:
            edits = first_seen(version)
        return Orders(
            version=version,
            edits=edits,
            paused=is_paused(manifest["metadata"].get("annotations")),
            scaled_job=scaled_job,
            obstacle=hold,
        )


@asynccontextmanager
async def real_sources(
    cluster: Cluster, policy: Policy, *, local: bool = False
) -> AsyncIterator[OpenSource]:
    """Opens triggers with the credentials that their ScaledJobs name."""
    runtime, resolver = Opener(cluster, policy, local=local), Resolver(cluster, policy)

    def open_source(
        owner: ScaledJob,
        spec: TriggerSpec,
        *,
        signal: Callable[[], None] | None,
        changed: Callable[[], None],
    ) -> Source:
        credentials = functools.partial(resolver.credentials, owner.as_owner(), spec)
        return runtime.open(
            owner.as_owner(), spec, usage_of(owner), credentials, signal=signal, changed=changed
        )

    try:
        yield open_source
    finally:
        await runtime.aclose()
        await resolver.aclose()
