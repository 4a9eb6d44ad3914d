"""Finds an owner's unfinished workflow jobs, at about one request for each quiet repository.

GitHub lists runs by repository and by one status at a time. To search a repository takes a request
for each status, which for a thousand repositories is a whole hour's quota. So each is asked for its
newest runs, and is searched only if those are not all the runs that could be unfinished.
"""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple
from urllib.parse import quote

import msgspec

from jobtide.scalers.github.client import Api, Listing
from jobtide.triggers import TriggerError

# One job that awaits an approval or a concurrency group gives its status to the whole run. These
# are in the usual order, so that a run that moves on between two requests is in the later list.
_RUN_STATUSES = ("requested", "pending", "waiting", "queued", "in_progress")
_JOB_STATUSES = ("queued", "in_progress")
# Each run takes about 15 kB of a reply.
_NEWEST = 30
# A run can be started again for 30 days, and then lasts 35 at most.
_LONGEST_LIFE = timedelta(days=70)
# How many quiet repositories one read searches. Beyond that they take turns.
_MOST_QUIET_SEARCHES = 100
# They leave this much quota for each repository: an App's next token makes every ETag void.
_RESERVE = 1.5


class Job(msgspec.Struct):
    status: str
    labels: tuple[str, ...] = ()
    runner_name: str | None = None


class Found(NamedTuple):
    jobs: list[Job]
    unsearched: int
    """How many repositories showed only finished runs, and may have an older one that is not."""


class _Owner(msgspec.Struct):
    login: str = ""


class _Repository(msgspec.Struct):
    name: str
    owner: _Owner = msgspec.field(default_factory=_Owner)
    archived: bool = False
    disabled: bool = False


class _Installed(Listing[_Repository]):
    items: list[_Repository] = msgspec.field(name="repositories")


class _Run(msgspec.Struct):
    id: int
    status: str | None = None
    created_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Runs(Listing[_Run]):
    items: list[_Run] = msgspec.field(name="workflow_runs")


class _Jobs(Listing[Job]):
    items: list[Job] = msgspec.field(name="jobs")


class JobFinder:
    """Remembers which repositories are busy, and whose turn it is to be searched."""

    def __init__(self, owner: str, named: frozenset[str], *, owner_is_user: bool) -> None:
        self._owner, self._named, self._owner_is_user = owner, named, owner_is_user
        self._busy: set[str] = set()
        """Those in which the last search found an unfinished run."""
        self._last_searched = ""

    async def run(self, api: Api) -> Found:
        """Jobs of every label, so that all kinds of runner can share it."""
        names = sorted(self._named or await self._repositories(api))
        self._busy.intersection_update(names)
        jobs: list[Job] = []
        quiet, missing = [], 0
        for name in names:
            if name in self._busy:
                jobs += await self._search(api, name)
                continue
            newest = await api.page(
                self._path(name), _Runs, per_page=str(_NEWEST), exclude_pull_requests="true"
            )
            unfinished = {run.id for run in newest or () if run.status in _RUN_STATUSES}
            if newest is None:
                missing += 1
            elif _is_all_that_may_be_unfinished(newest):
                jobs += await self._jobs(api, name, unfinished)
            elif unfinished:
                jobs += await self._search(api, name)
            else:
                quiet.append(name)
        if names and missing == len(names):
            fix = "check owner, repos and the token's access"
            raise TriggerError(f"none of the repositories was found; {fix}", setup=True)

        unsearched = len(quiet)
        quiet.sort(key=lambda name: name <= self._last_searched)
        for name in quiet[:_MOST_QUIET_SEARCHES]:
            if api.rate_limit.remaining < _RESERVE * len(names):
                break
            jobs += await self._search(api, name)
            self._last_searched, unsearched = name, unsearched - 1
        return Found(jobs, unsearched)

    async def _repositories(self, api: Api) -> set[str]:
        kind = "users" if self._owner_is_user else "orgs"
        found = await api.every(f"/{kind}/{self._owner}/repos", list[_Repository])
        if found is None:
            raise TriggerError("the owner was not found; check owner and runnerScope", setup=True)
        if self._owner_is_user:
            # A user's list has only the public ones, whoever asks.
            if api.is_installation:
                granted = await api.every("/installation/repositories", _Installed)
            else:
                granted = await api.every("/user/repos", list[_Repository])
            found += (r for r in granted or () if r.owner.login.lower() == self._owner.lower())
        return {each.name for each in found if not (each.archived or each.disabled)}

    async def _search(self, api: Api, name: str) -> list[Job]:
        # A set, since a run that moves on between two requests can be in both lists.
        runs: set[int] = set()
        for status in _RUN_STATUSES:
            runs.update(r.id for r in await api.every(self._path(name), _Runs, status=status) or ())
        (self._busy.add if runs else self._busy.discard)(name)
        return await self._jobs(api, name, runs)

    async def _jobs(self, api: Api, name: str, runs: set[int]) -> list[Job]:
        jobs: list[Job] = []
        for run in sorted(runs):
            jobs += await api.every(f"{self._path(name)}/{run}/jobs", _Jobs) or ()
        return [job for job in jobs if job.status in _JOB_STATUSES]

    def _path(self, name: str) -> str:
        return f"/repos/{self._owner}/{quote(name, safe='')}/actions/runs"


def _is_all_that_may_be_unfinished(newest: Sequence[_Run]) -> bool:
    if len(newest) < _NEWEST:
        return True
    oldest = newest[-1].created_at
    return oldest is not None and oldest < datetime.now(UTC) - _LONGEST_LIFE
