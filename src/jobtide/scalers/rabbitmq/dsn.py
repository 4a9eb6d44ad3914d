"""RabbitMQ's `host`: the URL of the broker, or of its management API."""

from __future__ import annotations

from jobtide.net import Address
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.dsn import Dsn

_PORTS = {"amqp": 5672, "amqps": 5671, "http": 80, "https": 443}
_IGNORED = ("heartbeat", "connection_timeout", "channel_max", "frame_max", "verify")
_KNOWN = ("auth_mechanism", "server_name_indication", *_IGNORED)
_REFUSED = dict.fromkeys(
    ("cacertfile", "certfile", "keyfile"),
    "give the PEM text as the authentication parameters ca, cert and key, with tls: enable",
)


class RabbitDsn(Dsn, frozen=True, kw_only=True):
    scheme: str
    address: Address
    vhost: str
    prefix: str
    """The path under which the management API is served, percent-encoded."""
    server_name: str
    external: bool
    """Whether the client's certificate stands for a password."""

    @property
    def http(self) -> bool:
        return self.scheme.startswith("http")


def parse(text: str) -> RabbitDsn:
    url = parts.split_url(text, *_PORTS)
    options = dict(url.options)
    parts.check_options(options, _KNOWN, _REFUSED)
    mechanism = options.get("auth_mechanism", "plain").lower()
    parts.choice("auth_mechanism", mechanism, ("plain", "amqplain", "external"))
    http = url.scheme.startswith("http")
    prefix, _, vhost = url.path.rpartition("/") if http else ("", "", url.path)
    return RabbitDsn(
        scheme=url.scheme,
        address=parts.parse_address(url.hosts, _PORTS[url.scheme]),
        user=url.user,
        password=url.password,
        vhost=parts.decode(vhost) or "/",
        prefix="".join(f"/{part}" for part in prefix.split("/") if part),
        server_name=options.get("server_name_indication", ""),
        external=mechanism == "external",
    )
