"""HTTP_PROXY, HTTPS_PROXY and NO_PROXY, read as Go programs such as KEDA and kubectl read them."""

from __future__ import annotations

import asyncio
import base64
import os
import re
import socket
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network

from yarl import URL

from jobtide.api.policy import Policy
from jobtide.net.addresses import DENIED, check_addresses, look_up
from jobtide.net.errors import NetError, endpoint

# These lead to a metadata service where the proxy runs, even if they lead nowhere from here.
_METADATA_NAMES = re.compile(r"(metadata(\.google\.internal|\.goog)?|instance-data(\..*internal)?)")
_LONGEST_HEAD = 16 * 1024


def proxy_for(url: URL, environ: Mapping[str, str] = os.environ) -> URL | None:
    """The proxy to use for an HTTP or HTTPS URL. Raises NetError if its variable is not valid."""
    name = f"{url.scheme.upper()}_PROXY"
    if not (text := _variable(name, environ)):
        return None
    host = (url.raw_host or "").lower()
    rules = ("localhost", "127.0.0.0/8", "::1", *_variable("NO_PROXY", environ).lower().split(","))
    if any(_exempts(rule.strip(), host, url.port) for rule in rules):
        return None
    with suppress(ValueError):
        proxy = URL(text if "://" in text else f"http://{text}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise NetError(f"the variable {name} is not valid; use the form http://host:port")


async def check_target(host: str, port: int, policy: Policy) -> None:
    """Applies the address policy to a host that a proxy will connect to.

    The proxy is given the name, since proxies allow and deny by name. Where only the proxy has
    DNS for the outside, the name does not resolve here, and that is no reason to refuse it.
    """
    if _METADATA_NAMES.fullmatch(host.lower().removesuffix(".")):
        raise NetError(f"{endpoint(host, port)}: {DENIED}")
    with suppress(OSError):
        async with asyncio.timeout(policy.timeout_s / 3):
            check_addresses(host, port, await look_up(host), policy)


async def tunnel(
    host: str, port: int, policy: Policy, dial: Callable[[list[str], int], Awaitable[socket.socket]]
) -> socket.socket | None:
    """A socket that leads to the host through HTTPS_PROXY, or None if no proxy applies to it.

    `dial` gets the proxy's addresses and port, and returns a connected, non-blocking socket. This
    applies the address policy to the host; asking the credentials is left to the caller.
    """
    host = host.strip("[]")
    target = URL.build(scheme="https", host=host, port=port)
    if (proxy := proxy_for(target)) is None:
        return None
    where = endpoint(target.raw_host or "", port)
    if proxy.scheme != "http":
        raise NetError(f"{where}: gRPC needs an HTTPS_PROXY of the form http://host:port")
    await check_target(host, port, policy)
    lines = [f"CONNECT {where} HTTP/1.1", f"Host: {where}"]
    if proxy.user:
        pair = f"{proxy.user}:{proxy.password or ''}".encode()
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(pair).decode()}")
    try:
        wire = await dial(await look_up(proxy.raw_host or ""), proxy.port or 80)
    except OSError:
        raise NetError(f"{where}: cannot connect to the proxy") from None
    try:
        if (status := await _exchange(wire, "\r\n".join([*lines, "", ""]).encode())) // 100 != 2:
            raise NetError(f"{where}: {refused(status)}")
    except BaseException:
        wire.close()
        raise
    return wire


def refused(status: int) -> str:
    return f"the proxy answered HTTP {status}; see HTTPS_PROXY and NO_PROXY on the operator"


async def _exchange(wire: socket.socket, request: bytes) -> int:
    loop, head = asyncio.get_running_loop(), bytearray()
    await loop.sock_sendall(wire, request)
    # A byte at a time, because what follows the head is the server's.
    while not head.endswith(b"\r\n\r\n") and len(head) < _LONGEST_HEAD:
        if not (byte := await loop.sock_recv(wire, 1)):
            break
        head += byte
    if not (found := re.fullmatch(rb"HTTP/1\.\d (\d{3}).*\r\n\r\n", head, re.DOTALL)):
        raise ConnectionError
    return int(found[1])


def _variable(name: str, environ: Mapping[str, str]) -> str:
    return (environ.get(name) or environ.get(name.lower(), "")).strip()


def _exempts(rule: str, host: str, port: int | None) -> bool:
    """`rule` is `*`, a network, or an address or a domain with or without a port."""
    if rule == "*":
        return True
    if with_port := re.fullmatch(r"(?:\[(.*)\]|([^:]*)):(\d+)", rule):
        if int(with_port[3]) != port:
            return False
        rule = with_port[1] or with_port[2]
    try:
        address = ip_address(host)
    except ValueError:
        # A leading dot leaves the domain itself out.
        domain = rule.removeprefix("*") if rule.startswith("*.") else rule
        return bool(domain) and (host == domain or host.endswith("." + domain.removeprefix(".")))
    try:
        return (getattr(address, "ipv4_mapped", None) or address) in ip_network(rule, strict=False)
    except ValueError:
        return False
