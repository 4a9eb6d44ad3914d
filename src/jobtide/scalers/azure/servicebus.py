"""Azure Service Bus: the active messages of queues or subscriptions, from the management API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import Annotated, Literal
from urllib.parse import quote

import msgspec

from jobtide.net import Reply
from jobtide.scalers.azure.account import AccountSettings
from jobtide.scalers.azure.connection import namespace_url, shared_access_signature
from jobtide.scalers.common.azure import compile_re2, xml_of
from jobtide.scalers.common.sharing import Quota
from jobtide.triggers import A, E, Key, Problem, Reading, Target, Trigger, TriggerError
from jobtide.triggers.settings import WholeActivation
from jobtide.triggers.urls import address_of, host_of

_SCOPE = "https://servicebus.azure.net//.default"
_ATOM = "{http://www.w3.org/2005/Atom}"
_PAGE_SIZE = 100
# The service's own limits.
_MOST_ENTITIES = 10_000
_LONGEST_NAME = 260
_STALE_S = 5.0
# What Microsoft asks of a throttled client.
_THROTTLE_S = 2.0


class ServiceBusSettings(AccountSettings, frozen=True, kw_only=True):
    service = "servicebus"
    account_key = "namespace"
    held_in_count = True

    queue_name: Annotated[str, Key("The queue.")] = ""
    topic_name: Annotated[str, Key("Instead of a queue: a topic.")] = ""
    subscription_name: Annotated[str, Key("The topic's subscription.")] = ""
    message_count: Annotated[Target, Key("How many messages one Job takes.")] = 5
    activation_message_count: WholeActivation = 0
    use_regex: Annotated[
        bool, Key("The queue's or subscription's name is an RE2 pattern for whole names.")
    ] = False
    operation: Annotated[Literal["sum", "max", "avg"], Key("How to combine the matches.")] = "sum"
    connection: Annotated[
        str, Key("A connection string with the right Manage.", A, E, secret=True)
    ] = ""
    account: Annotated[
        str, Key("The Service Bus namespace, with pod identity.", name="namespace")
    ] = ""

    def problems(self) -> Iterator[Problem]:
        if bool(self.queue_name) == bool(self.topic_name):
            yield Problem("queueName", "give either this, or topicName with subscriptionName")
        elif bool(self.topic_name) != bool(self.subscription_name):
            yield Problem("subscriptionName", "give it with topicName, and only then")
        if not re.fullmatch(r"[A-Za-z0-9.-]*", self.account):
            yield Problem("namespace", "use the namespace's name alone")
        if not (self.connection or self.account):
            fix = "give it in a TriggerAuthentication or through connectionFromEnv"
            yield Problem("connection", f"is required; {fix}, or use pod identity with namespace")

    def unused(self, given: Set[str]) -> Iterator[str]:
        yield from super().unused(given)
        if not self.use_regex:
            yield "operation"

    def connection_url(self) -> str:
        return namespace_url(self.fields)


class _Page(msgspec.Struct):
    is_feed: bool
    entities: list[tuple[str, int | None]]
    """Each name, with its active messages."""


def _page(reply: Reply) -> _Page:
    root = xml_of(reply, f"{_ATOM}entry", f"{_ATOM}feed")
    page = _Page(root.tag == f"{_ATOM}feed", [])
    for entry in root.findall(f"{_ATOM}entry")[:_PAGE_SIZE] if page.is_feed else [root]:
        if entry.find(".//{*}TopicDescription") is not None:
            raise TriggerError("is a topic; use topicName and subscriptionName", key="queueName")
        name = entry.findtext(f"{_ATOM}title", "")[:_LONGEST_NAME]
        active = entry.findtext(".//{*}CountDetails/{*}ActiveMessageCount")
        page.entities.append((name, None if active is None else int(active)))
    return page


class AzureServiceBus(Trigger[ServiceBusSettings]):
    """Counts active messages, locked ones included."""

    settings_type = ServiceBusSettings
    libraries = ("re2",)
    extra = "azure"
    scaler_name = "azureServiceBusScaler"
    # Management calls draw on the same credits as the workers' messages.
    min_interval_s = 2.0
    _url = ""

    @property
    def endpoint(self) -> str:
        return str(address_of(self._url) or "")

    @property
    def metric(self) -> str:
        settings = self.settings
        pattern = "queue-regex" if settings.queue_name else "topic-regex"
        name = pattern if settings.use_regex else settings.queue_name or settings.topic_name
        return f"azure-servicebus-{name}"

    @property
    def deadline_s(self) -> float:
        return super().deadline_s * (10 if self.settings.use_regex else 1)

    async def start(self) -> None:
        settings = self.settings
        name = settings.queue_name or settings.subscription_name
        parent = f"{quote(settings.topic_name)}/subscriptions" if settings.topic_name else ""
        if settings.use_regex:
            key = "subscriptionName" if parent else "queueName"
            self._pattern = await self.context.parse(compile_re2, name, key)
            self._path = parent or "$Resources/queues"
        else:
            self._path = f"{parent}/{quote(name, safe='')}" if parent else quote(name)
        self._fields: dict[str, str] = {}
        if await self.context.credentials.pod_identity() == "azure":
            self._url = settings.identity_url()
        else:
            self._fields, self._url = settings.fields, settings.connection_url()
        await self.context.allow(self._url)
        account = (self._url, settings.connection if self._fields else await self._authorization())
        self._quota = await Quota.join(self.context, account, (self._path, settings.use_regex))

    async def read(self) -> Reading:
        settings = self.settings
        found, age_s = await self._quota.ask(self._fetch, every_s=self.min_interval_s)
        if settings.use_regex:
            found = await self.context.parse(self._matches, found)
        counts = [active for _, active in found]
        count = {
            "sum": sum(counts),
            "max": max(counts, default=0),
            "avg": sum(counts) // max(len(counts), 1),
        }[settings.operation]
        return settings.reading(count, stale_s=_STALE_S + age_s)

    def _matches(self, found: list[tuple[str, int]]) -> list[tuple[str, int]]:
        return [(name, active) for name, active in found if self._pattern.fullmatch(name)]

    async def _fetch(self) -> list[tuple[str, int]]:
        if not self.settings.use_regex:
            # A queue that does not exist comes as a feed, with status 200.
            if (page := await self._get({})).is_feed:
                raise self._missing()
            return self._counts(page)
        found: list[tuple[str, int]] = []
        for skip in range(0, _MOST_ENTITIES, _PAGE_SIZE):
            page = await self._get({"$skip": str(skip), "$top": str(_PAGE_SIZE)})
            found += self._counts(page)
            if len(page.entities) < _PAGE_SIZE:
                break
        return found

    async def _get(self, params: dict[str, str]) -> _Page:
        url, params = f"{self._url}/{self._path}", params | {"api-version": "2021-05"}
        headers = {"Authorization": await self._authorization()}
        reply = await self._quota.request("GET", url, params=params, headers=headers)
        if reply.status == 401:
            fix = "reading counts takes the right Manage, or the role Azure Service Bus Data Owner"
            raise TriggerError(f"the credentials are refused; {fix}", setup=True)
        if reply.status == 404:
            raise self._missing()
        if reply.status == 503:
            raise self._quota.throttled(_THROTTLE_S)
        return await self.context.parse(_page, reply.check())

    def _counts(self, page: _Page) -> list[tuple[str, int]]:
        # A throttled namespace answers with status 200, and leaves the counts out.
        if any(active is None for _, active in page.entities):
            raise self._quota.throttled(_THROTTLE_S)
        return [(name, active) for name, active in page.entities if active is not None]

    def _missing(self) -> TriggerError:
        kind = "queue" if self.settings.queue_name else "topic or subscription"
        return TriggerError(f"the {kind} does not exist", setup=True)

    async def _authorization(self) -> str:
        if not (fields := self._fields):
            token = await self.context.credentials.azure_token(_SCOPE, host=host_of(self._url))
            return f"Bearer {token}"
        return shared_access_signature(fields, f"{self._url}/{self._path}")
