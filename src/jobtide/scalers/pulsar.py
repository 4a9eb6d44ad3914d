"""Counts the backlog of a Pulsar subscription, through the admin API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Set
from typing import Annotated
from urllib.parse import quote

import msgspec
from yarl import URL

from jobtide.net import Reply
from jobtide.scalers.common.dsn import split_address
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.common.http_auth import HttpAuth, OAuth, OAuthToken
from jobtide.triggers import (
    A,
    Activation,
    E,
    HttpUrl,
    Key,
    M,
    Problem,
    Reading,
    Target,
    TriggerError,
)

_TOPIC = r"(/(?!\.\.?(/|$))[^/]+){3}"
_MOST_REDIRECTS = 5
_MOST_MISSING_PARTITIONS = 100
_DELAYED = (
    "The count includes {} delayed messages, since Pulsar does not tell which of them are due."
    " Send delayed messages to a topic of their own, whose consumer is always running."
)


class _OAuth(OAuth, frozen=True, kw_only=True):
    """All but the secret may also be in metadata."""

    token_url: Annotated[str, Key("OAuth 2: the token endpoint.", A, M, name="oauthTokenURI")] = ""
    client_id: Annotated[str, Key("OAuth 2: the client.", A, M, name="clientID")] = ""
    scopes: Annotated[
        tuple[str, ...], Key("OAuth 2: the scopes to ask for.", A, M, aliases=("scope",))
    ] = ()
    endpoint_params: Annotated[
        str, Key("OAuth 2: more parameters, as a=1&b=2.", A, M, aliases=("EndpointParams",))
    ] = ""


class _Auth(HttpAuth, frozen=True, kw_only=True):
    oauth: _OAuth


class PulsarSettings(AuthModesSettings, frozen=True, kw_only=True):
    learns_hosts = True
    held_in_count = True

    url: Annotated[HttpUrl, Key("The admin API of a broker or proxy.", M, E, name="adminURL")]
    topic: Annotated[str, Key("As persistent://tenant/namespace/topic.", M, E)]
    subscription: Annotated[str, Key("The subscription, which must exist.", M, E)]
    is_partitioned_topic: Annotated[bool, Key("Add up the topic's partitions.")] = False
    msg_backlog_threshold: Annotated[
        Target, Key("Messages for one Job. A producer's batch counts as one.")
    ] = 10
    activation_msg_backlog_threshold: Activation = 0
    tls_mode: Annotated[
        str, Key("With a client certificate, enable adds tls to authModes.", name="tls")
    ] = ""
    auth: _Auth

    @property
    def path(self) -> str:
        return "/" + self.topic.removeprefix("persistent://")

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(_TOPIC, self.path):
            yield Problem("topic", "use the form persistent://tenant/namespace/topic")
        if "tls" in self.auth.modes and not self.tls.cert:
            yield Problem("cert", "authModes has tls; give this in a TriggerAuthentication")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if "cert" not in given:
            yield "tls"

    def headers(self) -> dict[str, str]:
        """A broker with several ways of signing in must be told which one is meant."""
        modes = self.auth.modes
        methods = {
            "token": "bearer" in modes,
            "basic": "basic" in modes,
            "tls": "tls" in modes or (self.tls_mode == "enable" and self.tls.cert),
        }
        method = next(filter(methods.get, methods), "")
        return super().headers() | ({"X-Pulsar-Auth-Method-Name": method} if method else {})


class _Consumer(msgspec.Struct, rename="camel"):
    consumer_name: str | None = None
    address: str | None = None
    """As /10.0.0.1:5678."""
    unacked_messages: int = 0

    def names(self) -> tuple[str, str]:
        """Behind a proxy, only the name that the worker chose can lead to its pod."""
        return self.consumer_name or "", split_address((self.address or "").rpartition("/")[2])[0]


class _Subscription(msgspec.Struct, rename="camel"):
    msg_backlog: int
    msg_delayed: int = 0
    msg_out_counter: int = 0
    type: str | None = None
    consumers: tuple[_Consumer, ...] = ()


class _Topic(msgspec.Struct):
    subscriptions: dict[str, _Subscription]


class _Metadata(msgspec.Struct):
    partitions: int


class _Partitioned(msgspec.Struct):
    metadata: _Metadata
    partitions: dict[str, _Topic]


class Pulsar(AuthModesTrigger[PulsarSettings]):
    settings_type = PulsarSettings
    scaler_name = "pulsarScaler"
    metric_format = "pulsar-{topic}-{subscription}"
    # A token, a request and its redirect.
    deadline_timeouts = 3

    async def start(self) -> None:
        await super().start()
        # The client certificate may be all that the token endpoint knows the client by.
        self._oauth = OAuthToken(self.settings.auth.oauth, self.context, self._tls)

    async def read(self) -> Reading:
        settings, name = self.settings, self.settings.subscription
        parts = [
            each.subscriptions[name] for each in await self._topics() if name in each.subscriptions
        ]
        if not parts:
            raise TriggerError(f'topic "{settings.topic}" has no subscription "{name}"')
        # Only these track each message that a consumer has not acknowledged.
        shared = all(part.type in ("Shared", "Key_Shared") for part in parts)
        holders = (each for part in parts for each in part.consumers if each.unacked_messages > 0)
        names = frozenset(name for each in holders for name in each.names() if name)
        delayed = sum(part.msg_delayed for part in parts)
        # No `waiting`: the backlog is in batches and unacknowledged work in messages, so their
        # difference could hide work that waits.
        return settings.reading(
            sum(part.msg_backlog for part in parts),
            taken=sum(part.msg_out_counter for part in parts),
            holders=names if shared else None,
            blind_spot=_DELAYED.format(delayed) if delayed else "",
        )

    async def _topics(self) -> list[_Topic]:
        partitioned = self.settings.is_partitioned_topic
        reply = await self._get("/partitioned-stats" if partitioned else "/stats")
        if reply.status == 404:
            what = f'{"partitioned" if partitioned else "plain"} topic "{self.settings.topic}"'
            raise TriggerError(f"has no {what}; check topic and isPartitionedTopic")
        if not partitioned:
            return [await self.context.parse(reply.check().json, _Topic)]
        whole = await self.context.parse(reply.check().json, _Partitioned)
        # Pulsar leaves out a partition whose broker fails, as it does one that is not yet made.
        shown = {
            number: topic
            for name, topic in whole.partitions.items()
            if (number := name.rpartition("-partition-")[2]).isdecimal()
        }
        if (missing := whole.metadata.partitions - len(shown)) > _MOST_MISSING_PARTITIONS:
            raise TriggerError(f"the statistics leave out {missing} partitions")
        for number in map(str, range(whole.metadata.partitions)):
            if number not in shown:
                reply = await self._get(f"-partition-{number}/stats")
                if reply.status != 404:
                    shown[number] = await self.context.parse(reply.check().json, _Topic)
        return list(shown.values())

    async def _get(self, suffix: str) -> Reply:
        """A broker sends the request on to the topic's owner, which wants the credentials too."""
        settings = self.settings
        url = URL(f"{settings.url.rstrip('/')}/admin/v2/persistent{quote(settings.path)}{suffix}")
        for _ in range(_MOST_REDIRECTS + 1):
            reply = await self.request(str(url), check=False, follow_redirects=False)
            if reply.status not in (301, 302, 307, 308):
                return reply
            try:
                moved = url.join(URL(reply.headers.get("Location", "")))
            except ValueError:
                moved = URL()
            if moved.parts[-4:] != url.parts[-4:] or moved.scheme not in (url.scheme, "https"):
                raise TriggerError(f"{reply.endpoint}: redirected to another page, or from HTTPS")
            url = moved
        raise TriggerError(f"more than {_MOST_REDIRECTS} redirects")
