"""Become a second owner of a `keda.sh` namesake's Jobs, so that pruning it spares them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from jobtide.api.ref import Ref
from jobtide.kube.client import STRATEGIC, ApiClient, ApiError, path_of
from jobtide.kube.owners import exists, reference_to
from jobtide.runtime.failures import FailureLog
from jobtide.runtime.retry import Retry
from jobtide.scaledjob.planner.snapshot import Job

_LONGEST_RETRY_S = 5


class Heir:
    __slots__ = ("_api", "_claimed", "_ref", "_turn", "_uid", "_unclaimed")

    def __init__(
        self, api: ApiClient, ref: Ref, uid: str, unclaimed: Callable[[], list[Job]]
    ) -> None:
        self._api, self._ref, self._uid, self._unclaimed = api, ref, uid, unclaimed
        self._claimed: frozenset[str] = frozenset()
        """The uids of the Jobs whose new owner the watch has yet to show."""
        self._turn = asyncio.Lock()

    async def keep_claiming(self) -> None:
        retry = Retry()
        failures = FailureLog("cannot claim Jobs", "scaledjob")
        while self._unclaimed():
            try:
                await self.claim()
                retry.reset()
                failures.worked(str(self._ref))
            except ApiError as error:
                failures.failed(str(self._ref), error)
            await retry.sleep(_LONGEST_RETRY_S)

    async def claim(self) -> None:
        """Raises ApiError unless every Job that is known of has been claimed."""
        async with self._turn:
            jobs = self._unclaimed()
            self._claimed &= {job.uid for job in jobs}
            jobs = [job for job in jobs if job.uid not in self._claimed]
            if jobs and await exists(self._api, self._ref, self._uid):
                for error in await asyncio.gather(*map(self._add_owner, jobs)):
                    if error:
                        raise error

    async def _add_owner(self, job: Job) -> ApiError | None:
        owner = reference_to(self._ref, self._uid)
        try:
            await self._api.request(
                "PATCH",
                path_of("batch/v1", "jobs", self._ref.namespace, job.name),
                {"metadata": {"uid": job.uid, "ownerReferences": [owner]}},
                content_type=STRATEGIC,
            )
        except ApiError as error:
            if error.status != 404:
                return ApiError(error.status, f"cannot become an owner of Job {job.name}: {error}")
        self._claimed |= {job.uid}
        return None
