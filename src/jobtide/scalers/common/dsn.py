"""What connection strings have in common. They are read here and never by a driver.

Drivers take options that name files and identities of the machine they run on. These parsers
hand a driver known options only, and their errors never quote the string.
"""

from __future__ import annotations

import functools
import ipaddress
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar
from urllib.parse import unquote

from jobtide.net import Address
from jobtide.runtime.redaction import Redacted
from jobtide.triggers import Problem

T = TypeVar("T")

MAX_LENGTH = 16_384
MAX_HOSTS = 50


class DsnError(Exception):
    """Says what is wrong and how to write it, in words that hold no part of the string."""


class Dsn(Redacted, frozen=True, kw_only=True):
    """Equal values may share a connection."""

    user: str = ""
    password: str = ""


class Url(Dsn, frozen=True, kw_only=True):
    scheme: str
    hosts: str
    path: str
    """Still percent-encoded, without its first slash."""
    options: tuple[tuple[str, str], ...]


def problems_in(key: str, parse: Callable[[], object]) -> Iterator[Problem]:
    """For `Settings.problems`: what `parse` finds wrong with this key's value."""
    try:
        parse()
    except DsnError as error:
        yield Problem(key, str(error))


def parsed(parse: Callable[[], T]) -> T | None:
    """None for a string that `problems_in` reports."""
    try:
        return parse()
    except DsnError:
        return None


def check_text(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise DsnError(f"is longer than {MAX_LENGTH} characters")
    # Wire protocols end a field at NUL, so what follows it would become another field.
    if "\0" in text:
        raise DsnError("holds a NUL character; remove it")


def decode(text: str) -> str:
    try:
        decoded = unquote(text, errors="strict")
    except UnicodeDecodeError:
        raise DsnError("holds a percent escape that is not UTF-8; write % as %25") from None
    check_text(decoded)
    return decoded


def split_url(text: str, *schemes: str) -> Url:
    """Unlike `urllib`, takes several hosts."""
    check_text(text)
    found = re.fullmatch(r"([A-Za-z+]+)://([^/?]*)/?([^?]*)\??(.*)", text, re.DOTALL)
    if not found or found[1].lower() not in schemes:
        raise DsnError("must start with " + " or ".join(f"{scheme}://" for scheme in schemes))
    scheme, authority, path, query = found.groups()
    if "@" in path:
        # What looks like the host would be the start of the password, and errors name the host.
        raise DsnError("has @ after the host; in a password write / as %2F, and elsewhere @ as %40")
    login, _, hosts = authority.rpartition("@")
    user, _, password = login.partition(":")
    return Url(
        scheme=scheme.lower(),
        user=decode(user),
        password=decode(password),
        hosts=hosts,
        path=path,
        options=split_query(query),
    )


def split_query(query: str) -> tuple[tuple[str, str], ...]:
    pairs = (item.partition("=") for item in query.split("&") if item)
    return tuple((decode(name), decode(value.replace("+", " "))) for name, _, value in pairs)


def split_address(text: str) -> tuple[str, str]:
    """The host and the port, either of which may be empty. Neither is checked."""
    found = re.fullmatch(r"\[(.*)\](?::(.*))?|([^:]*)(?::([^:]*))?", text)
    return (found[1] or found[3] or "", found[2] or found[4] or "") if found else (text, "")


@functools.lru_cache(64)
def host_name(text: str) -> str:
    """Passes a DNS name or an IP address: no socket's path, and nothing a driver might split."""
    host = text.strip("[]")
    if not re.fullmatch(r"\w[\w.-]{0,252}", host, re.ASCII) and not _is_ipv6(host):
        raise DsnError(
            "needs a host name or an IP address, with no path; local sockets cannot be used"
        )
    return host.lower()


def address(host: str, port: str, default_port: int | None = None) -> Address:
    host = host_name(host)
    if not port and default_port:
        return Address(host, default_port)
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise DsnError("needs a port from 1 to 65535, as in host:port")
    return Address(host, int(port))


@functools.lru_cache(64)
def parse_address(text: str, default_port: int | None = None) -> Address:
    return address(*split_address(text), default_port)


def parse_grpc_target(text: str) -> Address:
    return parse_address(re.sub(r"^(dns|passthrough):///", "", text), 443)


def split_list(text: str) -> list[str]:
    if text.count(",") >= MAX_HOSTS:
        raise DsnError(f"names more than {MAX_HOSTS} hosts")
    return [item.strip() for item in text.split(",")]


def refuse_options(names: Iterable[str], refused: dict[str, str]) -> None:
    """`refused` gives the advice for each option that would use something of the operator's."""
    for name in names:
        if name in refused:
            risk = "could use the operator's files or identity"
            raise DsnError(f"has {name}, which {risk}; {refused[name]}")


def check_options(names: Collection[str], known: Collection[str], refused: dict[str, str]) -> None:
    refuse_options(names, refused)
    if any(name not in known for name in names):
        # Not its name, which may be a piece of a password that lacks quoting.
        raise DsnError(f"has an option that is not supported; use only {', '.join(known)}")


def check_parameter(name: str) -> None:
    """Passes the name of a database server's run-time parameter."""
    if not re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", name, re.ASCII):
        raise DsnError("has an option whose name is not valid; use letters, digits, _ and .")


def choice(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise DsnError(f"has a {name} that is not supported; use one of {', '.join(choices)}")
    return value


def _is_ipv6(host: str) -> bool:
    try:
        return ipaddress.IPv6Address(host).scope_id is None
    except ValueError:
        return False
