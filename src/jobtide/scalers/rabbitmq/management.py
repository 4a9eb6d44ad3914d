"""Reads RabbitMQ's management API, and works out each mode's number from its statistics."""

from __future__ import annotations

import ssl
from collections.abc import Iterable
from functools import partial
from urllib.parse import quote

import msgspec
from yarl import URL

from jobtide.net import Reply
from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.holders import SideQuestion
from jobtide.scalers.common.http_auth import OAuthToken, basic
from jobtide.scalers.common.sharing import SharedRead, shared_read
from jobtide.scalers.rabbitmq.holders import Channel, Consumer, Holder, addresses, holders_in
from jobtide.scalers.rabbitmq.settings import RabbitMqSettings
from jobtide.triggers import Context, Reading, TriggerError

_STATISTICS_LAG_S = 10
"""By default a queue reports every 5 s, and the API shows the last whole sample of 5 s."""
# Channels report every 5 s, so asking much more often would show nothing new.
_CHANNELS_FRESH_S = 2.5
_LARGEST_PAGE = 500
_MOST_PAGES = 100
_COLUMNS = "name,messages,messages_ready,messages_unacknowledged,message_stats"
_CHANNEL_COLUMNS = "name,messages_unacknowledged,connection_details.peer_host,message_stats.get"
_CONSUMER_COLUMNS = "queue.name,channel_details.name,ack_required"


class _Rate(msgspec.Struct, frozen=True):
    rate: float = 0


class _Traffic(msgspec.Struct, frozen=True):
    publish_details: _Rate = _Rate()
    deliver_get_details: _Rate = _Rate()


class Queue(msgspec.Struct, frozen=True):
    name: str
    messages: int | None = None
    messages_ready: int = 0
    messages_unacknowledged: int = 0
    message_stats: _Traffic = _Traffic()


class _Page(msgspec.Struct):
    items: list[Queue]
    page_count: int


class _Overview(msgspec.Struct):
    disable_stats: bool = False


class Management:
    def __init__(
        self, settings: RabbitMqSettings, tls: ssl.SSLContext | None, context: Context
    ) -> None:
        self._settings, self._tls, self._context = settings, tls, context
        self._dsn = dsn = settings.dsn()
        self._oauth = OAuthToken(settings.oauth, context)
        self._api = URL(f"{dsn.scheme}://{dsn.address}{dsn.prefix}/api")
        self._vhost = f"queues/{quote(dsn.vhost, safe='')}"
        self._channels: SharedRead[list[Holder]] | None = None
        self._who_holds = SideQuestion()

    async def read(self, deadline_s: float) -> Reading:
        ends_at = monotonic() + deadline_s
        queues = await (self._matching() if self._settings.use_regex else self._named())
        # A new queue has no counts for a moment. So has every queue, for good, without statistics.
        if queues and all(queue.messages is None for queue in queues):
            overview = await self._get("overview", "management API")
            if overview.json(_Overview).disable_stats:
                raise TriggerError("keeps no statistics; enable its metrics collector, or use AMQP")
        counts = reading(queues, self._settings)
        if counts.level or any(queue.messages is None for queue in queues):
            return counts
        holders = await self._holders(queues, ends_at - monotonic())
        return msgspec.structs.replace(counts, holders=holders)

    async def _holders(self, queues: list[Queue], left_s: float) -> frozenset[str] | None:
        held = sum(queue.messages_unacknowledged for queue in queues)
        if not held:
            return frozenset()
        if self._channels is None:
            settings = self._settings
            identity = settings.workload_identity_resource and self._context.owner
            login = (self._dsn, settings.oauth, settings.tls, settings.use_tls, identity)
            self._channels = await shared_read(self._context, login)
        ask = partial(self._channels.get, self._list_holders, max_age_s=_CHANNELS_FRESH_S)
        found = await self._who_holds.ask(ask, left_s)
        return None if found is None else addresses(found, {queue.name for queue in queues}, held)

    async def _list_holders(self) -> list[Holder]:
        """Of the whole vhost, since neither list can be filtered or paged."""
        vhost = quote(self._dsn.vhost, safe="")
        channels = await self._get(f"vhosts/{vhost}/channels", "channels", columns=_CHANNEL_COLUMNS)
        consumers = await self._get(f"consumers/{vhost}", "consumers", columns=_CONSUMER_COLUMNS)
        return holders_in(channels.json(list[Channel]), consumers.json(list[Consumer]))

    async def _named(self) -> list[Queue]:
        name = self._settings.queue_name
        what = f'queue "{name}" in vhost "{self._dsn.vhost}"'
        reply = await self._get(f"{self._vhost}/{quote(name, safe='')}", what, columns=_COLUMNS)
        return [reply.json(Queue)]

    async def _matching(self) -> list[Queue]:
        search = {"name": self._settings.queue_name, "use_regex": "true", "sort": "name"}
        search["page_size"] = str(min(self._settings.page_size, _LARGEST_PAGE))
        what = f'vhost "{self._dsn.vhost}"'
        # By name, because a queue that is created meanwhile shifts the pages.
        queues: dict[str, Queue] = {}
        for number in range(1, _MOST_PAGES + 1):
            search |= {"page": str(number), "columns": _COLUMNS}
            page = (await self._get(self._vhost, what, **search)).json(_Page)
            if page.page_count > _MOST_PAGES:
                break
            queues |= {queue.name: queue for queue in page.items}
            if number >= page.page_count:
                return list(queues.values())
        raise TriggerError(f"the matches fill over {_MOST_PAGES} pages; raise it", key="pageSize")

    async def _get(self, path: str, what: str, **params: str) -> Reply:
        await self._context.allow(str(self._api))
        reply = await self._context.http.request(
            "GET",
            URL(f"{self._api}/{path}", encoded=True),
            params=params,
            headers={"Authorization": await self._authorization()},
            tls=self._tls,
            timeout_s=self._settings.timeout,
            check=False,
        )
        if reply.status == 404:
            raise TriggerError(f"has no {what}")
        return reply.check()

    async def _authorization(self) -> str:
        if self._settings.oauth.token_url:
            return await self._oauth.header()
        if resource := self._settings.workload_identity_resource:
            scope = resource.removesuffix("/.default").rstrip("/") + "/.default"
            token = await self._context.credentials.azure_token(scope, host=self._dsn.address.host)
            return f"Bearer {token}"
        return basic(self._dsn.user, self._dsn.password)


def reading(queues: list[Queue], settings: RabbitMqSettings) -> Reading:
    def combined(values: Iterable[float]) -> float:
        if settings.operation == "max":
            return max(values, default=0)
        return sum(values) / (len(queues) or 1) if settings.operation == "avg" else sum(values)

    # KEDA rounds an average of messages down.
    ready = int(combined(queue.messages_ready for queue in queues))
    total = int(combined(queue.messages or 0 for queue in queues))
    messages = ready if settings.exclude_unacknowledged else total
    traffic = [queue.message_stats for queue in queues]
    if not settings.counts_messages:
        published = combined(each.publish_details.rate for each in traffic)
        delivered = combined(each.deliver_get_details.rate for each in traffic)
        count, active = _rate(settings, messages, published, delivered)
        return settings.reading(count, active=active, level=True, stale_s=_STATISTICS_LAG_S)
    # The parts of an average or a maximum do not add up to it.
    adds_up = settings.operation == "sum" or not settings.use_regex
    counted = adds_up and all(queue.messages is not None for queue in queues)
    # No `taken`: the delivery counter runs seconds ahead of these counts, so a message would seem
    # both taken and waiting, and get a second Job.
    return settings.reading(
        messages,
        waiting=ready if counted else None,
        held=sum(queue.messages_unacknowledged for queue in queues) if counted else None,
        stale_s=_STATISTICS_LAG_S,
    )


def _rate(
    settings: RabbitMqSettings, messages: int, published: float, delivered: float
) -> tuple[float, bool]:
    """The count, and whether it is active. With no deliveries, the activation value stands in."""
    threshold = settings.activation_value
    if settings.mode == "MessageRate":
        return published, max(published, messages) > threshold
    if settings.mode == "DeliverGetRate":
        return delivered, delivered > threshold
    if settings.mode == "PublishedToDeliveredRatio":
        if published and not delivered:
            return threshold, True
        count = published / delivered if published else 0
    elif not delivered:
        return threshold, True
    else:
        count = (published - delivered + messages) / delivered
    return count, count > threshold
