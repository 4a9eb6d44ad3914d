"""The Jobs that carry a pool's label, whatever has become of their ScaledJobs."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator, Sequence

from jobtide.api.groups import POOL_LABEL
from jobtide.api.ref import Ref
from jobtide.kube.client import ApiClient, path_of
from jobtide.kube.reading import list_all
from jobtide.runtime.clock import monotonic
from jobtide.scaledjob.kube.cache import JobCache
from jobtide.scaledjob.kube.job_group import JobGroup
from jobtide.scaledjob.kube.objects import JobObject
from jobtide.scaledjob.pools.registry import Pools


class Census:
    def __init__(self, api: ApiClient, caches: Sequence[JobCache]) -> None:
        self._api, self._caches = api, caches

    @contextlib.contextmanager
    def reporting_to(self, pools: Pools) -> Iterator[None]:
        def report(cache: JobCache, job_group: JobGroup) -> None:
            owner = Ref(cache.api_group.name, "ScaledJob", job_group.namespace, job_group.name)
            pools.labelled_jobs_changed(owner, lambda: [c.job for c in job_group.jobs.values()])

        for cache in self._caches:
            cache.follow_pooled(report)
        try:
            yield
        finally:
            for cache in self._caches:
                cache.follow_pooled(None)

    async def listed(self) -> None:
        """Wait for every cache's first list."""
        news = asyncio.Event()
        for cache in self._caches:
            cache.on_listed.add(news.set)
            try:
                while not cache.settled:
                    await news.wait()
                    news.clear()
            finally:
                cache.on_listed.discard(news.set)

    async def catch_up(self) -> None:
        """Add the Jobs that a watch has yet to show. Raises ApiError.

        A standby's watch may be behind the last leader's creates. Job names guard one ScaledJob
        against that, but the slot could go to another member.
        """
        for cache in self._caches:
            path = path_of("batch/v1", "jobs", cache.namespace)
            for found in await list_all(self._api, path, JobObject, {"labelSelector": POOL_LABEL}):
                belongs = found.metadata.labels.scaled_job(cache.api_group)
                if belongs and found.job().unfinished and not cache.jobs.has(found.metadata.uid):
                    cache.jobs.put(found, stored_at=monotonic())
