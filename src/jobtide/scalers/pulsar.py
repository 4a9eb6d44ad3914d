"""Counts the backlog of a Pulsar subscription, through the admin API."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator, Mapping, Set
from datetime import datetime
from typing import Annotated

import msgspec
from yarl import URL

from jobtide.net import Reply
from jobtide.runtime.clock import monotonic
from jobtide.scalers.common.concurrency import gather
from jobtide.scalers.common.dsn import split_address
from jobtide.scalers.common.holders import SideQuestion
from jobtide.scalers.common.http import AuthModesSettings, AuthModesTrigger
from jobtide.scalers.common.http_auth import HttpAuth, OAuth, OAuthToken
from jobtide.scalers.common.paths import url_below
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
_MOST_PEEKS = 50
# A message that expires or is skipped must not be taken off the count for long.
_PEEK_AGAIN_S = 30.0
_DELAYED = (
    "Of {} delayed messages, only a few are counted, so that a consumer is there for any that are"
    f" due. None counts early if the backlog is at most {_MOST_PEEKS} and this role may consume."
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
    available_permits: int = 0

    def names(self) -> tuple[str, str]:
        """Behind a proxy, only the name that the worker chose can lead to its pod."""
        return self.consumer_name or "", split_address((self.address or "").rpartition("/")[2])[0]


class _Subscription(msgspec.Struct, rename="camel"):
    msg_backlog: int
    msg_delayed: int = 0
    msg_out_counter: int = 0
    type: str | None = None
    consumers: tuple[_Consumer, ...] = ()

    @property
    def delayed(self) -> int:
        """One that is due stays among these until a consumer has room. So does one that expired."""
        return min(self.msg_delayed, self.msg_backlog)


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
    # A token, a request and its redirect, and the times of delayed messages.
    deadline_timeouts = 4

    async def start(self) -> None:
        await super().start()
        # The client certificate may be all that the token endpoint knows the client by.
        self._oauth = OAuthToken(self.settings.auth.oauth, self.context, self._tls)
        self._peeks = SideQuestion()
        self._peeked_at = -math.inf
        self._due_times: list[float] = []

    async def read(self) -> Reading:
        settings, name = self.settings, self.settings.subscription
        topics = (await self._topics()).items()
        by_suffix = {
            s: each.subscriptions[name] for s, each in topics if name in each.subscriptions
        }
        if not (parts := by_suffix.values()):
            raise TriggerError(f'topic "{settings.topic}" has no subscription "{name}"')
        # Only these track each message that a consumer has not acknowledged.
        shared = all(part.type in ("Shared", "Key_Shared") for part in parts)
        holders = [each for part in parts for each in part.consumers if each.unacked_messages > 0]
        names = frozenset(name for each in holders for name in each.names() if name)

        delaying = {suffix: part for suffix, part in by_suffix.items() if part.delayed}
        delayed = sum(part.delayed for part in parts)
        early = min(await self._not_yet_due(delaying), delayed)
        backlog, unsure = sum(part.msg_backlog for part in parts) - early, delayed - early
        # One more consumer finds out whether the others are due. While all are full, they double.
        room = all(any(c.available_permits > 0 for c in p.consumers) for p in delaying.values())
        trials = 1 if room else max(sum(each.unacked_messages for each in holders), 1)
        # No `waiting`: the backlog is in batches and unacknowledged work in messages, so their
        # difference could hide work that waits.
        return settings.reading(
            backlog - max(unsure - trials, 0),
            active=backlog > settings.activation_msg_backlog_threshold,
            taken=sum(part.msg_out_counter for part in parts),
            holders=names if shared else None,
            blind_spot=_DELAYED.format(unsure) if unsure else "",
        )

    async def _not_yet_due(self, parts: Mapping[str, _Subscription]) -> int:
        """The statistics do not tell. Only each message does, so a long backlog gives 0."""
        if not 0 < sum(part.msg_backlog for part in parts.values()) <= _MOST_PEEKS:
            return 0
        if monotonic() >= self._peeked_at + _PEEK_AGAIN_S:
            places = [(s, n + 1) for s, part in parts.items() for n in range(part.msg_backlog)]
            found = await self._peeks.ask(
                lambda: gather(self._due_time(*place) for place in places),
                self.context.policy.timeout_s,
            )
            self._due_times, self._peeked_at = found or [], monotonic()
        return sum(at > time.time() for at in self._due_times)

    async def _due_time(self, suffix: str, position: int) -> float:
        """0 for a message that has no delay, or is gone. A peek consumes nothing."""
        page = ("subscription", self.settings.subscription, "position", str(position))
        # Not HEAD, since the broker frees its copy of the message only once it has sent it.
        if (reply := await self._get(suffix, *page)).status == 404:
            return 0
        try:
            text = reply.check().headers.get("X-Pulsar-deliver-at-time")
            return datetime.fromisoformat(text).timestamp() if text else 0
        except ValueError:
            raise TriggerError("a message's time is not valid") from None

    async def _topics(self) -> dict[str, _Topic]:
        """By what a partition adds to the topic's name."""
        partitioned = self.settings.is_partitioned_topic
        reply = await self._get("", "partitioned-stats" if partitioned else "stats")
        if reply.status == 404:
            what = f'{"partitioned" if partitioned else "plain"} topic "{self.settings.topic}"'
            raise TriggerError(f"has no {what}; check topic and isPartitionedTopic")
        if not partitioned:
            return {"": await self.context.parse(reply.check().json, _Topic)}
        whole = await self.context.parse(reply.check().json, _Partitioned)
        # Pulsar leaves out a partition whose broker fails, as it does one that is not yet made.
        shown = {
            f"-partition-{number}": topic
            for name, topic in whole.partitions.items()
            if (number := name.rpartition("-partition-")[2]).isdecimal()
        }
        if (missing := whole.metadata.partitions - len(shown)) > _MOST_MISSING_PARTITIONS:
            raise TriggerError(f"the statistics leave out {missing} partitions")
        for suffix in map("-partition-{}".format, range(whole.metadata.partitions)):
            if suffix not in shown:
                reply = await self._get(suffix, "stats")
                if reply.status != 404:
                    shown[suffix] = await self.context.parse(reply.check().json, _Topic)
        return shown

    async def _get(self, suffix: str, *page: str) -> Reply:
        """A broker sends the request on to the topic's owner, which wants the credentials too."""
        path = (*f"admin/v2/persistent{self.settings.path}{suffix}".split("/"), *page)
        url = url_below(self.settings.url, *path, safe="")
        for _ in range(_MOST_REDIRECTS + 1):
            reply = await self.request(url, check=False, follow_redirects=False)
            if reply.status not in (301, 302, 307, 308):
                return reply
            try:
                moved = url.join(URL(reply.headers.get("Location", "")))
            except ValueError:
                moved = URL()
            if moved.parts[-len(path) :] != path or moved.scheme not in (url.scheme, "https"):
                raise TriggerError(f"{reply.endpoint}: redirected to another page, or from HTTPS")
            url = url_below(str(moved.origin()), *moved.parts[1:], safe="").with_query(moved.query)
        raise TriggerError(f"more than {_MOST_REDIRECTS} redirects")
