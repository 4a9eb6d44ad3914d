"""Azure Pipelines: the job requests of an agent pool."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Set
from typing import Annotated, Generic, TypeVar

import msgspec

from jobtide.manifests.problems import Problem
from jobtide.scalers.common.http_auth import basic
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import A, E, HttpUrl, Key, M, Reading, Settings, Target, Trigger, TriggerError
from jobtide.triggers.holders import named
from jobtide.triggers.settings import CloudLogin, WholeActivation
from jobtide.triggers.urls import host_of

T = TypeVar("T")

# The application ID of Azure DevOps, which is the same in every tenant.
_SCOPE = "499b84ac-1321-427f-aa17-267ca6975798/.default"
_STALE_S = 5.0
# The service lists no more, whatever $top says.
_LONGEST_TOP = 200


class _Agent(msgspec.Struct):
    name: str | None = None


class _Request(msgspec.Struct, rename="camel"):
    request_id: int
    result: str | None = None
    receive_time: str | None = None
    demands: tuple[str, ...] | None = None
    matched_agents: tuple[_Agent, ...] | None = None
    reserved_agent: _Agent | None = None


class _List(msgspec.Struct, Generic[T]):
    value: tuple[T, ...]


class _Pool(msgspec.Struct):
    id: int


class PipelinesSettings(Settings, frozen=True, kw_only=True):
    held_key = "scaleOnInFlight"
    held_until_done = True
    evidence = "split"

    url: Annotated[
        HttpUrl, Key("Such as https://dev.azure.com/org.", E, A, M, name="organizationURL")
    ]
    personal_access_token: Annotated[
        str, Key("A token that may read agent pools, or use pod identity.", A, E, secret=True)
    ] = ""
    pool_name: Annotated[str, Key("The agent pool.")] = ""
    pool_id: Annotated[int, Key("Its ID, if the name is not given.", name="poolID")] = 0
    target_pipelines_queue_length: Annotated[Target, Key("How many requests one Job takes.")] = 1
    activation_target_pipelines_queue_length: WholeActivation = 0
    scale_on_in_flight: Annotated[
        bool,
        Key("Count requests that an agent has taken. The default follows the strategy."),
    ] = True
    parent: Annotated[str, Key("Count requests that the agent of this name could take.")] = ""
    demands: Annotated[tuple[str, ...], Key("Count requests that demand only these.")] = ()
    require_all_demands: Annotated[bool, Key("A request must demand exactly these.")] = False
    require_all_demands_and_ignore_others: Annotated[
        bool, Key("A request must demand at least these.")
    ] = False
    case_insensitive_demands_processing: Annotated[bool, Key("Ignore case in demands.")] = False
    jobs_to_fetch: Annotated[
        int | None,
        msgspec.Meta(gt=0),
        Key("List so many requests of any kind, instead of all unfinished ones. Not with parent."),
    ] = None
    fetch_unfinished_jobs_only: Annotated[bool, Key("Ignore jobsToFetch.")] = False

    def problems(self) -> Iterator[Problem]:
        if not (self.pool_name or self.pool_id):
            yield Problem("poolName|poolID", "is required, unless poolID is given")

    def warnings(self) -> Iterator[Problem]:
        if self.parent and self.demands:
            yield Problem("demands", "has no effect beside parent; remove one")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if self.pool_name:
            yield "poolID"
        if self.parent or self.fetch_unfinished_jobs_only:
            yield "jobsToFetch"
        if self.parent or "jobsToFetch" not in given:
            yield "fetchUnfinishedJobsOnly"
        if self.parent or not self.demands:
            yield from ("requireAllDemands", "caseInsensitiveDemandsProcessing")
        if self.parent or not self.demands or self.require_all_demands:
            yield "requireAllDemandsAndIgnoreOthers"

    def cloud_login(self, given: Set[str]) -> CloudLogin | None:
        return CloudLogin("azure", "personalAccessToken")

    def includes_held(self) -> bool:
        return self.scale_on_in_flight

    @property
    def top(self) -> int | None:
        """How many requests to list. Never with parent: such a list has no matchedAgents."""
        return None if self.parent or self.fetch_unfinished_jobs_only else self.jobs_to_fetch

    def takes(self, request: _Request) -> bool:
        if self.parent:
            return any(agent.name == self.parent for agent in request.matched_agents or ())
        if not self.demands:
            return True
        asked, offered = self._compared(request.demands or ()), self._compared(self.demands)
        if self.require_all_demands:
            return asked == offered
        return asked >= offered if self.require_all_demands_and_ignore_others else asked <= offered

    def _compared(self, demands: Iterable[str]) -> set[str]:
        fold = str.casefold if self.case_insensitive_demands_processing else str
        return {fold(demand) for demand in demands if not demand.startswith("Agent.Version")}


class AzurePipelines(Trigger[PipelinesSettings]):
    """Counts a pool's unfinished job requests that this kind of agent can take."""

    settings_type = PipelinesSettings
    scaler_name = "azurePipelinesScaler"
    min_interval_s = 5.0

    @property
    def metric(self) -> str:
        return f"azure-pipelines-{self.settings.pool_name or self.settings.pool_id}"

    async def start(self) -> None:
        settings = self.settings
        top = settings.top
        self._params = {"$top": str(top)} if top else {"completedRequestCount": "0"}
        await self.context.allow(settings.url)
        account = (settings.url, await self._authorization())
        question = (settings.pool_name, settings.pool_id, *self._params.items())
        self._quota = await Quota.join(self.context, account, question)
        self._pool = self._taken = self._hints = 0
        self._last: tuple[set[int], set[int]] | None = None

    async def read(self) -> Reading:
        settings = self.settings
        found, age_s = await self._quota.ask(self._fetch, every_s=self.min_interval_s, repeat_s=60)
        unfinished = [request for request in found if request.result is None]
        own = [request for request in unfinished if settings.takes(request)]
        agents = [request.reserved_agent for request in own if request.receive_time]
        held = len(agents)
        self._count_takes(own, found)
        return settings.reading(
            len(own) if settings.scale_on_in_flight else len(own) - held,
            waiting=len(own) - held,
            held=held,
            taken=self._taken,
            hints=self._hints,
            holders=named(agent.name if agent else None for agent in agents),
            # A list that is full may leave out requests that agents are working on.
            held_until_done=not settings.top or len(unfinished) < min(settings.top, _LONGEST_TOP),
            stale_s=_STALE_S + age_s,
        )

    def _count_takes(self, own: list[_Request], listed: tuple[_Request, ...]) -> None:
        """By ID, since at jobsToFetch the counts stand still under real work."""
        held = {request.request_id for request in own if request.receive_time}
        waiting = {request.request_id for request in own} - held
        waited, was_held = self._last or (waiting, held)
        received = {request.request_id for request in listed if request.receive_time}
        self._taken += len((waited & received) | (held - was_held))
        # A request that is no longer listed may have been run, or cancelled.
        self._hints += len(waited - {request.request_id for request in listed})
        self._last = waiting, held

    async def _fetch(self) -> tuple[_Request, ...]:
        self._pool = self._pool or await self._find_pool()
        return (await self._get(f"/{self._pool}/jobrequests", self._params, _List[_Request])).value

    async def _find_pool(self) -> int:
        if not self.settings.pool_name:
            return (await self._get(f"/{self.settings.pool_id}", {}, _Pool)).id
        pools = (await self._get("", {"poolName": self.settings.pool_name}, _List[_Pool])).value
        if len(pools) != 1:
            fix = "check the name and the token's rights, or use poolID"
            raise TriggerError(f"poolName matches {len(pools)} agent pools; {fix}", setup=True)
        return pools[0].id

    async def _get(self, path: str, params: dict[str, str], shape: type[T]) -> T:
        url = f"{self.settings.url.rstrip('/')}/_apis/distributedtask/pools{path}"
        # Without the second, a bad token is sent on to a sign-in page.
        headers = {
            "Authorization": await self._authorization(),
            "X-TFS-FedAuthRedirect": "Suppress",
        }
        reply = await self._quota.request("GET", url, params=params, headers=headers)
        if reply.status in (203, 401, 403):
            fix = "check that it has not expired and may read agent pools"
            raise TriggerError(f"the token is refused; {fix}", setup=True)
        if reply.status == 404:
            raise TriggerError("the organization or the agent pool does not exist", setup=True)
        return reply.check().json(shape)

    async def _authorization(self) -> str:
        credentials = self.context.credentials
        if self.settings.personal_access_token:
            return basic("", self.settings.personal_access_token)
        if await credentials.pod_identity() != "azure":
            raise TriggerError(
                "is required, unless pod identity is used", key="personalAccessToken"
            )
        return f"Bearer {await credentials.azure_token(_SCOPE, host=host_of(self.settings.url))}"
