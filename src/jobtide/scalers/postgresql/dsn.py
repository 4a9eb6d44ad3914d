"""PostgreSQL's two forms: a URL, and `key=value` pairs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jobtide.net import Address
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.dsn import Dsn, DsnError

SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_ROLES = ("any", "read-write", "read-only", "primary", "standby", "prefer-standby")
_UNDERSTOOD = "host port user password dbname database sslmode target_session_attrs"
# These tune a driver, and do not change what a query returns.
_IGNORED = """connect_timeout statement_timeout client_encoding fallback_application_name
gssencmode sslsni sslcompression keepalives keepalives_idle keepalives_interval
keepalives_count tcp_user_timeout load_balance_hosts default_query_exec_mode
statement_cache_capacity description_cache_capacity channel_binding sslnegotiation
min_protocol_version max_protocol_version"""
_OWN = (*_UNDERSTOOD.split(), *_IGNORED.split())
_REFUSED = {
    "passfile": "give the password itself",
    "sslcert": "give the certificate as the authentication parameter cert",
    "sslkey": "give the key as the authentication parameter key",
    "sslpassword": "give it as the authentication parameter keyPassword",
    "sslrootcert": "give the certificate as the authentication parameter ca",
} | dict.fromkeys(
    (
        "sslcrl",
        "sslcrldir",
        "sslkeylogfile",
        "service",
        "servicefile",
        "krbsrvname",
        "krbspn",
        "gsslib",
    ),
    "remove it",
)

_PAIR = re.compile(
    r"\s*([\w.]+)\s*=\s*+(?:'((?:[^'\\]|\\.)*+)'|(?!')((?:[^\s\\]|\\.)*+))", re.S | re.A
)


class PostgresDsn(Dsn, frozen=True, kw_only=True):
    addresses: tuple[Address, ...]
    database: str
    ssl_mode: str
    role: str
    """Which of several hosts will do, as in `target_session_attrs`."""
    server_settings: tuple[tuple[str, str], ...]

    def verifies(self, *, with_ca: bool) -> bool:
        """As in libpq, `require` checks the certificate's chain only if a CA is given."""
        return self.ssl_mode.startswith("verify") or (self.ssl_mode == "require" and with_ca)


def parse(text: str) -> PostgresDsn:
    parts.check_text(text)
    is_url = re.match(r"[\w+]+://", text)
    return from_options(dict(_url_options(text) if is_url else _pairs(text.strip())))


def from_options(given: dict[str, str]) -> PostgresDsn:
    options = {name.lower(): value for name, value in given.items() if value}
    parts.check_text("".join(options.values()))
    if options.get("sslrootcert") == "system":
        del options["sslrootcert"]
        options["sslmode"] = "verify-full"
    parts.refuse_options(options, _REFUSED)
    if "hostaddr" in options:
        raise DsnError("has hostaddr, which is not supported; give the address as host")
    # As with KEDA's driver, any other option is a run-time parameter for the server.
    settings = sorted(pair for pair in options.items() if pair[0] not in _OWN)
    for name, _ in settings:
        parts.check_parameter(name)
    servers = addresses(options.get("host", ""), options.get("port", ""))
    if "user" not in options:
        raise DsnError("names no user; add one")
    role = options.get("target_session_attrs", "any")
    return PostgresDsn(
        addresses=servers,
        user=options["user"],
        password=options.get("password", ""),
        database=options.get("dbname") or options.get("database") or options["user"],
        ssl_mode=parts.choice("sslmode", options.get("sslmode", "prefer"), SSL_MODES),
        role=parts.choice("target_session_attrs", role, _ROLES),
        server_settings=tuple(settings),
    )


def addresses(host_list: str, port_list: str) -> tuple[Address, ...]:
    hosts, ports = parts.split_list(host_list), parts.split_list(port_list)
    if len(ports) == 1:
        ports *= len(hosts)
    if len(ports) != len(hosts):
        raise DsnError("needs one port, or one for each host")
    return tuple(parts.address(*pair, 5432) for pair in zip(hosts, ports, strict=True))


def _url_options(text: str) -> Iterator[tuple[str, str]]:
    url = parts.split_url(text, "postgresql", "postgres")
    hosts, ports = zip(*map(parts.split_address, parts.split_list(url.hosts)), strict=True)
    yield from (("host", ",".join(hosts)), ("port", ",".join(ports)))
    yield from (("user", url.user), ("password", url.password), ("dbname", parts.decode(url.path)))
    yield from url.options


def _pairs(text: str) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(text):
        pair = _PAIR.match(text, at)
        if not pair:
            raise DsnError(
                "is neither a URL such as postgresql://user:password@host:5432/db nor pairs such"
                " as host=db user=app password='two words'"
            )
        yield pair[1], re.sub(r"\\(.)", r"\1", pair[2] or pair[3] or "", flags=re.S)
        at = pair.end()
