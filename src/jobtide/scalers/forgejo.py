"""Forgejo Actions: the jobs that a kind of runner can take."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import Annotated

import msgspec

from jobtide.scalers.common.http import HttpSettings
from jobtide.scalers.common.http_query import HttpQuery
from jobtide.scalers.common.paths import url_below
from jobtide.triggers import A, E, HttpUrl, Key, Problem, Reading, TriggerError


class ForgejoSettings(HttpSettings, frozen=True, kw_only=True):
    held_until_done = True
    held_in_count = True
    evidence = "split"

    address: Annotated[HttpUrl, Key("The Forgejo instance.")]
    labels: Annotated[tuple[str, ...], Key("The runner's labels. A job may need only these.")]
    token: Annotated[str, Key("An access token that may list the scope's jobs.", A, E, secret=True)]
    owner: Annotated[str, Key("With repo: count the jobs of this owner's repository.")] = ""
    repo: Annotated[str, Key("That repository's name.")] = ""
    org: Annotated[str, Key("Otherwise: count the jobs of this organization.")] = ""
    all_jobs: Annotated[
        bool, Key("Otherwise: count all jobs, and not those of the token's user.", name="global")
    ] = False
    name: Annotated[str, Key("The runner's name. It has no effect.")] = ""

    @property
    def scope(self) -> str:
        if self.owner and self.repo:
            return f"repos/{self.owner}/{self.repo}/actions"
        if self.org:
            return f"orgs/{self.org}/actions"
        return "admin" if self.all_jobs else "user/actions"

    def problems(self) -> Iterator[Problem]:
        if not self.labels:
            yield Problem("labels", "name at least one label")
        # Each becomes a part of the path.
        for key, name in {"owner": self.owner, "repo": self.repo, "org": self.org}.items():
            if not re.fullmatch(r"(?!\.\.?$)[\w.-]*", name):
                yield Problem(key, "use the name alone, of letters, digits and -_.")

    def warnings(self) -> Iterator[Problem]:
        if self.repo and not self.owner:
            yield Problem("repo", "has no effect without owner, so more jobs are counted; set it")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if self.owner and self.repo:
            yield from ("org", "global")
        else:
            yield from ("owner", "repo", *["global"] * bool(self.org))

    def headers(self) -> dict[str, str]:
        return {"Authorization": f"token {self.token}"}


class _Job(msgspec.Struct):
    status: str


class ForgejoRunner(HttpQuery[ForgejoSettings]):
    """Forgejo lists the jobs that wait or run all at once, and does not name their runners."""

    settings_type = ForgejoSettings
    scaler_name = "forgejoRunnerScaler"
    metric_format = "forgejo"

    async def query(self) -> Reading:
        settings = self.settings
        url = url_below(settings.address, *f"api/v1/{settings.scope}/runners/jobs".split("/"))
        reply = await self.request(url, params={"labels": ",".join(settings.labels)}, check=False)
        if reply.status == 404:
            fix = "check the scope, the token's rights and that Actions are enabled"
            raise TriggerError(f"has no list of jobs at {settings.scope}; {fix}")
        jobs: list[_Job] = []
        # An empty list comes as null.
        if reply.check().body.strip() != b"null":
            jobs = await self.context.parse(reply.json, list[_Job])
        held = sum(job.status == "running" for job in jobs)
        return settings.reading(len(jobs), waiting=len(jobs) - held, held=held)
