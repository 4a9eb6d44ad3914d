"""Watch the JobPools, tell the ScaledJobs' controller of them, and keep their status."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Collection, Sequence
from typing import Any

import msgspec

from jobtide.api.groups import JOBTIDE
from jobtide.api.jobpool import POOL_KIND, JobPool, JobPoolStatus, parse_job_pool
from jobtide.api.status import Condition, listed
from jobtide.kube.client import ApiClient, ApiError
from jobtide.kube.informer import Informer
from jobtide.kube.resources import Resource, Resources
from jobtide.manifests.problems import SpecError
from jobtide.operator.write_queue import WriteQueue
from jobtide.runtime.retry import Retry
from jobtide.scaledjob.kube.census import Census
from jobtide.scaledjob.pools.registry import Pools
from jobtide.scaledjob.pools.report import PoolReport

# The least time between two writes of one pool's status, which changes with every Job.
_STATUS_S = 2
# For creates that the last leader sent as it handed over. Every member waits this long at a start.
_LANDING_S = 1
_MOST_LISTED, _MOST_IN_COLUMN = 100, 5

# Two operators that each counted only their own Jobs would together pass the maximum.
_OTHER_GROUP = f"the operator does not serve {JOBTIDE.name}; add that to its --groups"
_OTHER_NAMESPACES = (
    "the operator serves only some namespaces, and cannot count the Jobs of others;"
    " in the pool's spec.allowedNamespaces, name only namespaces that it serves, with no pattern"
)


class JobPoolFeed:
    def __init__(self, api: ApiClient, namespaces: Sequence[str], groups: Collection[str]) -> None:
        self._namespaces = set(namespaces)
        self._edited = asyncio.Event()
        self._resources = Resources(
            api, JOBTIDE, POOL_KIND, (), self._on_change, optional=True, on_settled=self._edited.set
        )
        self._parsed: dict[str, JobPool | str] = {}
        """By name, the pool or what is wrong with it."""
        served = not groups or JOBTIDE.name in groups
        self.informers: list[Informer[Any]] = self._resources.informers if served else []
        for informer in self.informers:
            informer.on_refusal = self._edited.set

    async def serve(
        self, pools: Pools, census: Census, members_joined: asyncio.Event, writes: WriteQueue | None
    ) -> None:
        """Runs until cancelled. With no `writes`, nothing is written."""
        with census.reporting_to(pools):
            await members_joined.wait()
            await census.listed()
            while not all(informer.settled for informer in self.informers):
                self._edited.clear()
                await self._edited.wait()
            if self._parsed:
                await _catch_up(census, pools)
            async with asyncio.TaskGroup() as tasks:
                if writes:
                    tasks.create_task(self._keep_status(pools, writes))
                while True:
                    self._edited.clear()
                    self._define(pools)
                    await self._edited.wait()

    def _on_change(
        self, resources: Resources, old: Resource | None, new: Resource | None, listed: bool
    ) -> None:
        if new and not (old and old.spec == new.spec):
            try:
                self._parsed[new.metadata.name] = parse_job_pool(resources.manifest(new))
            except SpecError as error:
                self._parsed[new.metadata.name] = str(error)
        elif old and not new:
            del self._parsed[old.metadata.name]
        else:
            return
        self._edited.set()

    def _define(self, pools: Pools) -> None:
        if not self.informers:
            pools.define({}, _OTHER_GROUP)
        elif refusal := self.informers[0].refusal:
            # What was last seen may since have been lowered.
            pools.define({}, f"the operator cannot watch JobPools: {refusal}")
        else:
            pools.define({name: self._for_members(pool) for name, pool in self._parsed.items()})

    def _for_members(self, pool: JobPool | str) -> JobPool | str:
        if isinstance(pool, str):
            # The fault may quote the names of other tenants' namespaces.
            return "its spec is not valid; its condition Ready says why"
        sees_all = not self._namespaces or self._namespaces.issuperset(pool.allowed_namespaces)
        return pool if sees_all else _OTHER_NAMESPACES

    async def _keep_status(self, pools: Pools, writes: WriteQueue) -> None:
        """Operators that refuse a pool all say the same of it, and so do not take turns."""
        while True:
            await asyncio.sleep(_STATUS_S)
            reports = {report.name: report for report in pools.reports()}
            for name, pool in self._parsed.items():
                if name in reports:
                    ready = "True", "JobPoolReady", "its members may create Jobs"
                    self._write(name, _status_of(reports[name]), ready, writes)
                elif isinstance(pool, str):
                    self._write(name, None, ("False", "JobPoolCheckFailed", pool), writes)
                elif self._for_members(pool) != pool and any(map(pool.allows, self._namespaces)):
                    self._write(name, None, ("False", "OtherNamespaces", _OTHER_NAMESPACES), writes)

    def _write(
        self, name: str, counts: JobPoolStatus | None, ready: Condition, writes: WriteQueue
    ) -> None:
        resource = self._resources.objects["", name]
        before, generation = (
            resource.packed_status.decoded() or {},
            resource.metadata.generation,
        )
        status = {
            **(msgspec.json.decode(msgspec.json.encode(counts)) or {}),
            "observedGeneration": generation,
            "conditions": listed({"Ready": ready}, before, generation, time.time()),
        }
        if status != before:
            path = f"{self._resources.path(resource.name)}/status"
            writes.patch(path, resource, {"status": dict.fromkeys(before) | status})


async def _catch_up(census: Census, pools: Pools) -> None:
    await asyncio.sleep(_LANDING_S)
    retry = Retry()
    while True:
        try:
            return await census.catch_up()
        except ApiError as error:
            pools.define({}, f"the operator cannot count the pools' Jobs: {error}")
            await retry.sleep()


def _status_of(report: PoolReport) -> JobPoolStatus:
    at_work = [member for member in report.members if member.used or member.waiting]
    named = [f"{m.namespace}/{m.name} {m.used}/{m.share:g}" for m in at_work[:_MOST_IN_COLUMN]]
    more = [f"and {len(at_work) - len(named)} more"] if len(at_work) > len(named) else []
    return JobPoolStatus(
        used=report.used,
        waiting=sum(member.waiting for member in at_work),
        shares=", ".join(named + more),
        members=report.members[:_MOST_LISTED],
    )
