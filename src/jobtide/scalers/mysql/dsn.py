"""The form that Go's MySQL driver reads: `user:password@tcp(host:port)/database?option=value`."""

from __future__ import annotations

import re

from jobtide.net import Address
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.dsn import Dsn, DsnError

_TLS = {"true": "true", "1": "true", "false": "false", "0": "false"} | {
    mode: mode for mode in ("skip-verify", "preferred")
}
# These tune a driver, and do not change what a query returns.
_IGNORED = """allowCleartextPasswords allowNativePasswords allowOldPasswords autocommit charset
checkConnLiveness clientFoundRows collation columnsWithAlias compress connectionAttributes
interpolateParams loc maxAllowedPacket multiStatements parseTime readTimeout rejectReadOnly
timeTruncate timeout wait_timeout writeTimeout"""
_OWN = ("tls", "allowFallbackToPlaintext", *_IGNORED.split())
_REFUSED = dict.fromkeys(("allowAllFiles", "serverPubKey"), "remove it")
_FORM = "must have the form user:password@tcp(host:3306)/database, which is not a URL"


class MySqlDsn(Dsn, frozen=True, kw_only=True):
    address: Address
    database: str
    tls: str = "false"
    """`true`, `false` or `skip-verify`."""
    tls_optional: bool = False
    variables: tuple[tuple[str, str], ...] = ()
    """To set for the session. As with KEDA's driver, each value is SQL."""


def parse(text: str) -> MySqlDsn:
    parts.check_text(text)
    # The password is not escaped, so the last slash and the last @ before it divide the string.
    server, _, rest = text.rpartition("/")
    login, _, network = server.rpartition("@")
    user, _, password = login.partition(":")
    found = re.fullmatch(r"(?:tcp[46]?)?\((.*)\)", network)
    if not found or not user or (user == "mysql" and password.startswith("//")):
        raise DsnError(_FORM)
    database, _, query = rest.partition("?")
    options = dict(parts.split_query(query))
    if not _is_true(options.get("allowAllFiles", "")):
        options.pop("allowAllFiles", None)
    parts.refuse_options(options, _REFUSED)
    tls = _TLS[parts.choice("tls", options.get("tls", "false").lower(), _TLS)]
    return MySqlDsn(
        address=parts.parse_address(found[1], 3306),
        user=user,
        password=password,
        database=parts.decode(database),
        tls="skip-verify" if tls == "preferred" else tls,
        tls_optional=tls == "preferred" or _is_true(options.get("allowFallbackToPlaintext", "")),
        variables=tuple(_variable(*pair) for pair in options.items() if pair[0] not in _OWN),
    )


def _variable(name: str, value: str) -> tuple[str, str]:
    bare = re.sub(r"^(@@(session\.)?|@)", "", name, flags=re.IGNORECASE)
    parts.check_parameter(bare)
    # Such as +02:00 and READ-COMMITTED, which are no SQL without their quotes.
    if re.fullmatch(r"[\w+:,/-]*", value) and not re.fullmatch(r"\w+|[+-]\d+", value):
        value = f"'{value}'"
    # With no scope, SET would take a name such as `password` for another statement.
    return (name if name == f"@{bare}" else f"@@session.{bare}", value)


def _is_true(value: str) -> bool:
    return value.lower() in ("true", "1")
