"""Which addresses a tenant may make the operator connect to."""

from __future__ import annotations

import asyncio
import errno
import socket
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from jobtide.api.policy import Policy
from jobtide.net.errors import NetError, endpoint

DENIED = "the address is denied (link-local, cloud metadata, or in the policy's deniedNetworks)"
OWN = "the address is denied (it is one of jobtide's own ports)"

_ALWAYS_DENIED = (
    "169.254.0.0/16",
    "fe80::/10",
    "fd00:ec2::/32",  # AWS: instance metadata and EKS Pod Identity
    "fd20:ce::254",  # Google Cloud
    "fd00:c1::a9fe:a9fe",  # Oracle Cloud
    "192.0.0.192",  # Oracle Cloud Classic
    "168.63.129.16",  # Azure WireServer
    "100.100.100.200",  # Alibaba Cloud
)
# IPv6 forms whose last 32 bits are an IPv4 address: mapped, compatible, translated and NAT64.
_CARRY_IPV4 = tuple(
    map(
        IPv6Network, ("::ffff:0:0/96", "::/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48")
    )
)

# A look-up cannot be cancelled. In the loop's small pool, a few hung ones would stop all others.
_LOOKUP_THREADS = ThreadPoolExecutor(128, "dns")
_lookups: dict[str, Future[list[str]]] = {}
_listeners: list[tuple[IPv4Address | IPv6Address, int]] = []


@contextmanager
def own_listener(address: str, port: int) -> Iterator[None]:
    """While this is open, no tenant can connect to the socket that is bound there."""
    _listeners.append(listener := (ip_address(address), port))
    try:
        yield
    finally:
        _listeners.remove(listener)


def refusal(address: str, port: int, policy: Policy) -> str:
    """Why a tenant may not connect there, or nothing. Anything but an IP address is refused."""
    try:
        forms = list(_forms(ip_address(address)))
    except ValueError:
        return DENIED
    if any(form in network for form in forms for network in _networks(policy.denied_networks)):
        return DENIED
    for bound, own_port in _listeners:
        if port == own_port and (
            any(map(_is_local, forms)) if bound.is_unspecified else bound in forms
        ):
            return OWN
    return ""


def check_addresses(host: str, port: int, addresses: Iterable[str], policy: Policy) -> None:
    """Refuses a name with any denied address."""
    for address in addresses:
        if cause := refusal(address, port, policy):
            raise NetError(f"{endpoint(host, port)}: {cause}")


async def resolve(host: str, port: int, policy: Policy) -> list[str]:
    """The addresses to try. Use them, not the name, which may resolve differently next time."""
    try:
        async with asyncio.timeout(policy.timeout_s):
            addresses = await look_up(host.strip("[]"))
    except TimeoutError:
        raise NetError(f"{endpoint(host, port)}: no answer from DNS") from None
    except OSError:
        raise NetError(f"{endpoint(host, port)}: the name does not resolve") from None
    check_addresses(host, port, addresses, policy)
    # For a client that tries only the first, IPv4 is the likelier to be served.
    return sorted(dict.fromkeys(addresses), key=lambda address: ":" in address)


async def look_up(host: str) -> list[str]:
    """Every address of a host. Callers share a look-up, so a hung name holds one thread."""
    try:
        return [str(ip_address(host))]
    except ValueError:
        pass
    if (lookup := _lookups.get(host)) is None:
        lookup = _lookups[host] = _LOOKUP_THREADS.submit(_addresses, host)
        lookup.add_done_callback(lambda _: _lookups.pop(host))
    result = asyncio.wrap_future(lookup)
    # Collects a failure that comes after the caller gave up, which asyncio would log.
    result.add_done_callback(lambda done: done.exception())
    return await asyncio.shield(result)


def _addresses(host: str) -> list[str]:
    try:
        return [str(info[4][0]) for info in socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)]
    except ValueError:
        raise socket.gaierror(socket.EAI_NONAME, "not a host name") from None


def _is_local(address: IPv4Address | IPv6Address) -> bool:
    try:
        with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(address), 0))
    except OSError as error:
        return error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT)
    return True


@cache
def _networks(extra: tuple[str, ...]) -> tuple[IPv4Network | IPv6Network, ...]:
    return tuple(ip_network(network, strict=False) for network in _ALWAYS_DENIED + extra)


def _forms(address: IPv4Address | IPv6Address) -> Iterator[IPv4Address | IPv6Address]:
    """The address, and every other that a connection to it may end at."""
    yield address
    if isinstance(address, IPv4Address):
        if address.is_unspecified:
            yield IPv4Address("127.0.0.1")
    elif address.is_unspecified:
        yield IPv6Address("::1")
    elif any(address in network for network in _CARRY_IPV4):
        yield from _forms(IPv4Address(address.packed[-4:]))
    elif address.sixtofour:
        yield address.sixtofour
    elif address.teredo:
        yield from address.teredo
