"""The settings of the rabbitmq trigger."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Annotated, Literal

import msgspec

from jobtide.scalers.common.dsn import problems_in
from jobtide.scalers.common.http_auth import OAuth
from jobtide.scalers.common.tls import TLS_KEYS, Tls
from jobtide.scalers.rabbitmq import dsn as rabbitmq
from jobtide.triggers import A, Activation, E, Key, M, Problem, Settings
from jobtide.triggers.settings import Duration, EvidenceKind, Thresholds
from jobtide.triggers.urls import host_of

Mode = Literal[
    "QueueLength",
    "MessageRate",
    "DeliverGetRate",
    "PublishedToDeliveredRatio",
    "ExpectedQueueConsumptionTime",
]
_Amount = Annotated[float, msgspec.Meta(ge=0)]


class RabbitMqSettings(Settings, frozen=True, kw_only=True):
    host: Annotated[
        str, Key("The URL of the broker, or of its management API.", M, A, E, secret=True)
    ]
    queue_name: Annotated[str, Key("The queue.")]
    mode: Annotated[Mode | None, Key("What to count. All but QueueLength need HTTP.")] = None
    value: Annotated[_Amount, Key("How much of it one Job takes; 20 if no mode is given.")] = 0
    activation_value: Activation = 0
    queue_length: Annotated[_Amount, Key("The old form of mode QueueLength and its value.")] = 0
    protocol: Annotated[Literal["auto", "amqp", "http"], Key("Must agree with the URL.", M, A)] = (
        "auto"
    )
    vhost_name: Annotated[str, Key("Replaces the URL's vhost.", M, A)] = ""
    exclude_unacknowledged: Annotated[bool, Key("HTTP: count ready messages only.")] = False
    use_regex: Annotated[bool, Key("HTTP: queueName is a regular expression.")] = False
    operation: Annotated[Literal["sum", "avg", "max"], Key("Combines its matches.")] = "sum"
    page_size: Annotated[
        int, msgspec.Meta(ge=1), Key("Queues in one request. Every page is read.")
    ] = 100
    timeout: Annotated[Duration, Key("HTTP: how long a request may take.")] = Duration(0)
    username: Annotated[str, Key("Replaces the URL's user.", A, E)] = ""
    password: Annotated[str, Key("Replaces the URL's password.", A, E, secret=True)] = ""
    workload_identity_resource: Annotated[
        str, Key("HTTP: the resource to get an azure-workload token for.", A)
    ] = ""
    oauth: OAuth
    use_tls: Annotated[
        Literal["enable", "disable"], Key("Use ca, cert and key.", A, name="tls")
    ] = "disable"
    tls: Tls

    @property
    def counts_messages(self) -> bool:
        return self.mode in (None, "QueueLength")

    @property
    def uses(self) -> str:
        """`amqp` or `http`; `auto` while the URL is not known."""
        return self.host[:4].lower() if self.host else self.protocol

    def dsn(self) -> rabbitmq.RabbitDsn:
        dsn = rabbitmq.parse(self.host)
        user, password = self.username or dsn.user, self.password or dsn.password
        certified = self.use_tls == "enable" and bool(self.tls.cert) and not password
        return msgspec.structs.replace(
            dsn,
            user=user,
            password=password,
            vhost=self.vhost_name or dsn.vhost,
            external=dsn.external or certified,
        )

    def problems(self) -> Iterator[Problem]:
        yield from problems_in("host", self.dsn)
        if self.uses in ("amqp", "http") and self.protocol not in ("auto", self.uses):
            yield Problem("protocol", f"host is an {self.uses} URL; use {self.uses} or auto")
        if self.queue_length and (self.mode or self.value):
            yield Problem("queueLength", "is the old form of mode and value; remove it")
        elif bool(self.mode) != bool(self.value):
            missing, given = ("value", "mode") if self.mode else ("mode", "value")
            yield Problem(missing, f"is required with {given}")
        if len(self.queue_name.encode()) > 255 and not self.use_regex:
            yield Problem("queueName", "use a name of at most 255 bytes")
        if self.timeout < 0:
            yield Problem("timeout", "use a duration above 0")
        for key, given_value in (
            ("mode", not self.counts_messages),
            ("useRegex", self.use_regex),
            ("excludeUnacknowledged", self.exclude_unacknowledged),
            ("workloadIdentityResource", self.workload_identity_resource),
            ("oauthTokenURI", self.oauth.token_url),
        ):
            if given_value and self.uses == "amqp":
                yield Problem(key, "needs the management API; give its http:// URL as host")
        if self.oauth.token_url and (self.username or self.workload_identity_resource):
            yield Problem("oauthTokenURI", "use only one of OAuth 2, a user and a pod identity")

    def warnings(self) -> Iterator[Problem]:
        if self.use_tls == "enable" and self.host.lower().startswith(("amqp:", "http:")):
            yield Problem("host", f"is not encrypted though tls is enable; use {self.uses}s://")

    def unused(self, given: Set[str]) -> Iterator[str]:
        if not self.use_regex:
            yield from ("operation", "pageSize")
        if self.uses == "amqp":
            yield "timeout"
        if self.mode in ("DeliverGetRate", "PublishedToDeliveredRatio"):
            yield "excludeUnacknowledged"
        plain = self.host.lower().startswith(("amqp:", "http:"))
        if plain or self.use_tls == "disable":
            yield from (key for key in TLS_KEYS if plain or key != "unsafeSsl")

    def hosts(self) -> Iterator[str]:
        yield host_of(self.oauth.token_url)
        yield self.dsn().address.host

    def includes_held(self) -> bool:
        return not self.counts_messages or (self.uses == "http" and not self.exclude_unacknowledged)

    def evidence_kind(self) -> EvidenceKind:
        return "split" if self.uses == "http" else "count"

    def thresholds(self) -> Thresholds:
        return Thresholds(self.queue_length or self.value or 20, self.activation_value)
