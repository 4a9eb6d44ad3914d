"""The three forms that Go's SQL Server driver reads: a URL, ADO pairs and ODBC pairs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from jobtide.net import Address
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.dsn import Dsn, DsnError
from jobtide.triggers.values import BOOLEANS

Encryption = Literal["disable", "optional", "mandatory", "strict"]

_PORT = 1433
_BROWSER_PORT = 1434
_LONGEST_FIELD = 128
_SYNONYMS = {
    "application name": "app name",
    "initial catalog": "database",
    "pwd": "password",
    **dict.fromkeys(("data source", "address", "network address", "addr"), "server"),
    **dict.fromkeys(("user", "uid"), "user id"),
}
_ENCRYPTION: dict[str, Encryption] = {
    "strict": "strict",
    "disable": "disable",
    **dict.fromkeys(("true", "mandatory", "yes", "t", "1"), "mandatory"),
    **dict.fromkeys(("false", "optional", "no", "f", "0"), "optional"),
}
_REFUSED = dict.fromkeys(
    ("certificate", "servercertificate"), "give the certificate as the authentication parameter ca"
)
_FORMS = (
    "is neither a URL such as sqlserver://user:password@host:1433?database=db nor pairs such as"
    ' server=host;user id=app;password="a;b"'
)
_ADO_PAIR = re.compile(r'(?:[^;"]|"[^"]*+(?:"|\Z))++')
_ODBC_PAIR = re.compile(r"([^=;]*+)(?:=\s*+(?:\{((?:[^}]|\}\})*+)\}\s*+|(?!\{)([^;]*+)))?(?:;|\Z)")


class MsSqlDsn(Dsn, frozen=True, kw_only=True):
    addresses: tuple[Address, ...]
    """The server, and its failover partner."""
    instance: str
    """If given, the addresses are those of SQL Server Browser, which knows the instance's port."""
    database: str
    encryption: Encryption | None
    """`optional` encrypts only the login, unless the server wants more."""
    trusts_any: bool | None
    name_in_certificate: str
    application: str
    read_only: bool


def parse(text: str) -> MsSqlDsn:
    parts.check_text(text)
    if re.match(r"[\w+]+://", text):
        pairs = _url_pairs(text)
    else:
        pairs = _odbc_pairs(text.removeprefix("odbc:")) if text[:5] == "odbc:" else _ado_pairs(text)
    names = ((name.strip().lower(), value) for name, value in pairs)
    return from_options({_SYNONYMS.get(name, name): value for name, value in names})


def from_options(options: Mapping[str, str]) -> MsSqlDsn:
    """As with KEDA's driver, an option that is not known has no effect."""
    parts.check_text("".join(options.values()))
    options = {name: value for name, value in options.items() if value}
    parts.refuse_options(options, _REFUSED)
    parts.choice("protocol", options.get("protocol", "tcp"), ("tcp",))
    parts.choice("authenticator", options.get("authenticator", "ntlm"), ("ntlm",))
    if "server" not in options:
        raise DsnError(_FORMS)
    for name in ("user id", "password", "database", "app name", "server"):
        if len(options.get(name, "")) > _LONGEST_FIELD:
            raise DsnError(f"has a {name} of more than {_LONGEST_FIELD} characters")
    server, _, port = options["server"].removeprefix("tcp:").partition(",")
    host, _, instance = server.strip().partition("\\")
    port = port.strip() or options.get("port", "")
    instance = "" if port else instance
    if not re.fullmatch(r"[\w$#-]{0,32}", instance, re.ASCII):
        raise DsnError("has an instance whose name is not valid; give its port instead")
    default_port = _BROWSER_PORT if instance else _PORT
    host = "localhost" if host.lower() in ("", ".", "(local)") else host
    addresses = [parts.address(host, port, default_port)]
    if partner := options.get("failoverpartner"):
        port = port if instance else options.get("failoverport", port)
        addresses.append(parts.address(partner, port, default_port))
    encrypt, trust = options.get("encrypt", "").lower(), options.get("trustservercertificate")
    if trust and trust.lower() not in BOOLEANS:
        raise DsnError("has a TrustServerCertificate that is neither true nor false")
    return MsSqlDsn(
        user=options.get("user id", ""),
        password=options.get("password", ""),
        addresses=tuple(addresses),
        instance=instance,
        database=options.get("database", ""),
        encryption=_ENCRYPTION[parts.choice("encrypt", encrypt, _ENCRYPTION)] if encrypt else None,
        trusts_any=BOOLEANS[trust.lower()] if trust else None,
        name_in_certificate=options.get("hostnameincertificate", ""),
        application=options.get("app name", "jobtide"),
        read_only=options.get("applicationintent", "").lower() == "readonly",
    )


def _url_pairs(text: str) -> Iterator[tuple[str, str]]:
    url = parts.split_url(text, "sqlserver")
    host, port = parts.split_address(url.hosts)
    yield from (("server", f"{host}\\{parts.decode(url.path)}"), ("port", port))
    yield from (("user id", url.user), ("password", url.password), *url.options)


def _ado_pairs(text: str) -> Iterator[tuple[str, str]]:
    for pair in _ADO_PAIR.findall(text):
        name, _, value = map(str.strip, pair.partition("="))
        quoted = re.fullmatch(r'"(.*)"', value, re.DOTALL)
        yield name, quoted[1].replace('""', '"') if quoted else value


def _odbc_pairs(text: str) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(text):
        if not (pair := _ODBC_PAIR.match(text, at)):
            raise DsnError("has a value in braces that does not end; inside one, write } as }}")
        yield pair[1], (pair[3] or "").strip() if pair[2] is None else pair[2].replace("}}", "}")
        at = pair.end()
