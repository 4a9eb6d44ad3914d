"""GitHub Actions: the workflow jobs that a kind of self-hosted runner can take."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterator, Sequence, Set
from typing import Annotated, Literal

from jobtide.scalers.common.sharing import Quota, shared_state
from jobtide.scalers.github.app import Installation
from jobtide.scalers.github.client import Api, Pages, RateLimit
from jobtide.scalers.github.jobs import JobFinder
from jobtide.triggers import A, E, HttpUrl, Key, M, Problem, Reading, Settings, Target, Trigger
from jobtide.triggers.holders import named
from jobtide.triggers.settings import Thresholds

_DEFAULT_LABELS = ("self-hosted", "linux", "x64")
_STALE_S = 5.0
_UNSEARCHED = (
    "To stay within GitHub's rate limit, this read saw only the newest runs of {} quiet"
    " repositories, so a re-run of an older one may be counted late. Set repos."
)


class RunnerSettings(Settings, frozen=True, kw_only=True):
    held_until_done = True
    held_in_count = True
    evidence = "split"

    owner: Annotated[str, Key("The organization or user that owns the repositories.", M, E)]
    runner_scope: Annotated[
        Literal["org", "ent", "repo"], Key("With repo, the owner is a user.", M, E)
    ]
    url: Annotated[
        HttpUrl, Key("The REST API.", M, E, name="githubApiURL", aliases=("githubAPIURL",))
    ] = "https://api.github.com"
    repos: Annotated[
        tuple[str, ...], Key("The repositories. By default all, at one request each or more.", M, E)
    ] = ()
    labels: Annotated[tuple[str, ...], Key("The runner's labels.", M, E)] = ()
    no_default_labels: Annotated[bool, Key("Do not add self-hosted, linux and x64.", M, E)] = False
    match_unlabeled_jobs_with_unlabeled_runners: Annotated[
        bool, Key("Count jobs with no labels only if the runner has none.", M, E)
    ] = False
    target_workflow_queue_length: Annotated[
        Target, Key("How many workflow jobs one Job takes. With fewer, none starts.", M, E)
    ] = 1
    enable_etags: Annotated[bool, Key("Has no effect: ETags are always used.", M, E)] = False
    personal_access_token: Annotated[str, Key("A token that may read Actions.", A, secret=True)] = (
        ""
    )
    app: Annotated[str, Key("Instead of a token: an App.", M, E, name="applicationID")] = ""
    installation: Annotated[int, Key("Its installation.", M, E, name="installationID")] = 0
    app_key: Annotated[str, Key("Its private key, as PEM.", A, secret=True)] = ""

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(r"\w[\w.-]*", self.owner):
            yield Problem("owner", "use the name of an organization or a user")
        if any("/" in name or not name.strip(".") for name in self.repos):
            yield Problem("repos", "use the repositories' names alone, without the owner")
        app = {"applicationID": self.app, "installationID": self.installation}
        if any(app.values()) or self.app_key:
            for key, value in (app | {"appKey": self.app_key}).items():
                if not value:
                    yield Problem(key, "is required to sign in as a GitHub App")
        elif not self.personal_access_token:
            fix = "give it, or an App's appKey, in a TriggerAuthentication"
            yield Problem("personalAccessToken", f"is required; {fix}")

    def unused(self, given: Set[str]) -> Iterator[str]:
        yield "enableEtags"
        if "appKey" in given:
            yield "personalAccessToken"
        if self.repos and "runnerScope" in given:
            yield "runnerScope"

    def thresholds(self) -> Thresholds:
        """As under KEDA, no Job starts until there is a whole target's worth of work."""
        target = self.target_workflow_queue_length
        return Thresholds(target, activation=math.ceil(target) - 1)

    def takes(self, labels: Sequence[str]) -> bool:
        if self.match_unlabeled_jobs_with_unlabeled_runners and not labels:
            return not self.labels
        own = self.labels + (() if self.no_default_labels else _DEFAULT_LABELS)
        return set(map(str.casefold, labels)) <= set(map(str.casefold, own))


class GithubRunner(Trigger[RunnerSettings]):
    """Counts queued and running workflow jobs whose labels the runner has."""

    settings_type = RunnerSettings
    scaler_name = "githubRunnerScaler"
    metric_format = "github-runner-{owner}"
    min_interval_s = 10.0
    # GitHub wants requests one at a time, and a large organization takes thousands.
    deadline_s = 1800.0

    async def start(self) -> None:
        settings, context = self.settings, self.context
        url, owner, repos = settings.url.rstrip("/"), settings.owner, frozenset(settings.repos)
        await context.allow(url)
        login: Installation | str = settings.personal_access_token
        account: Hashable = (url, login)
        if settings.app_key:
            account = app = (url, settings.app, settings.installation, settings.app_key)
            login = await shared_state(
                context,
                (Installation, app),
                lambda: Installation(context.policy, *app),
                Installation.aclose,
            )
        of_user = settings.runner_scope == "repo" and not repos
        question = (owner, of_user, repos)
        self._quota = await Quota.join(context, account, question)
        rate_limit = await shared_state(context, (RateLimit, account), RateLimit)
        pages = await shared_state(context, (Pages, account, question), Pages)
        self._api = Api(context, url, login, self._quota, rate_limit, pages)
        self._finder = await shared_state(
            context,
            (JobFinder, account, question),
            lambda: JobFinder(owner, repos, owner_is_user=of_user),
        )

    async def read(self) -> Reading:
        settings = self.settings
        (jobs, unsearched), age_s = await self._quota.ask(
            lambda: self._finder.run(self._api), every_s=self.min_interval_s, repeat_s=120
        )
        own = [job for job in jobs if settings.takes(job.labels)]
        runners = [job.runner_name for job in own if job.status == "in_progress"]
        return settings.reading(
            len(own),
            waiting=len(own) - len(runners),
            held=len(runners),
            holders=named(runners),
            held_until_done=not unsearched,
            stale_s=_STALE_S + age_s,
            blind_spot=_UNSEARCHED.format(unsearched) if unsearched else "",
        )
