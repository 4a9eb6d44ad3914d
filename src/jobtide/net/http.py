"""The HTTP client for every URL that a tenant can choose."""

from __future__ import annotations

import asyncio
import base64
import errno
import io
import os
import socket
import ssl
import weakref
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

import aiohttp
import msgspec
from aiohttp.abc import AbstractResolver, ResolveResult
from multidict import CIMultiDict
from yarl import URL

from jobtide import __version__
from jobtide.api.policy import Policy
from jobtide.net.addresses import DENIED, OWN, look_up, refusal
from jobtide.net.budget import Account, Budget
from jobtide.net.errors import NetError, StatusError, endpoint
from jobtide.net.proxy import check_target, proxy_for, refused
from jobtide.net.tls import tls_context

T = TypeVar("T")

TENANT_HEADER = "Jobtide-Tenant"
"""Marks every request made for a tenant, so that no replica of the operator answers it."""
CROWDED = ", since it waited behind this namespace's other large replies; ask for less in each"

_MAX_REDIRECTS = 5
_REDIRECTS = frozenset({301, 302, 303, 307, 308})
_CONNECTIONS_PER_HOST = 100
# Three bytes of JSON can make an object, and decoding holds the event loop.
_MOST_OBJECTS = 1_000_000
# A reply up to this size never waits for the budget, so large ones do not hold up plain counts.
_FREE_BYTES = 64 * 1024


class Reply(msgspec.Struct, frozen=True, weakref=True):
    endpoint: str
    """The `host:port` that answered."""
    status: int
    headers: Mapping[str, str]
    """Names ignore case."""
    body: bytes

    def __repr__(self) -> str:
        return f"Reply({self.endpoint}, {self.status})"

    def check(self) -> Reply:
        """This reply if its status is 2xx; otherwise raises StatusError."""
        if not 200 <= self.status < 300:
            raise StatusError(self.endpoint, self.status)
        return self

    def json(self, shape: type[T] = Any) -> T:  # type: ignore[assignment]
        """The body, decoded into `shape`."""
        if self.body.count(b"{") + self.body.count(b"[") > _MOST_OBJECTS:
            raise NetError(f"{self.endpoint}: the reply has over {_MOST_OBJECTS:,} objects")
        try:
            return msgspec.json.decode(self.body, type=shape)
        except (msgspec.DecodeError, ValueError, RecursionError):
            # Not the decoder's message, which can quote the body.
            raise NetError(f"{self.endpoint}: the reply is not the JSON expected") from None


class _Request(NamedTuple):
    method: str
    url: URL
    headers: CIMultiDict[str]
    body: bytes | None
    tls: ssl.SSLContext | None
    listen_s: float | None


class HttpClient:
    """One tenant's connections. It connects on first use, and holds no cookies or credentials."""

    def __init__(self, policy: Policy, *, connections: int = 0) -> None:
        """`connections` limits those in use to all hosts together; 0 does not."""
        self._policy = policy
        self._connections = connections
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self.budget = Budget(policy.max_bytes_in_flight)

    def _session(self, *, proxied: bool) -> aiohttp.ClientSession:
        if proxied not in self._sessions:
            self._sessions[proxied] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=self._connections,
                    limit_per_host=_CONNECTIONS_PER_HOST,
                    resolver=_Resolver(),
                    # The proxy is the administrator's choice, wherever it is.
                    socket_factory=None if proxied else self._guarded_socket,
                    ssl=self._default_tls,
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                read_bufsize=_FREE_BYTES,
                headers={"User-Agent": f"jobtide/{__version__}", "Accept-Encoding": "gzip"},
            )
        return self._sessions[proxied]

    def _guarded_socket(self, info: aiohttp.AddrInfoType) -> socket.socket:
        """An aiohttp `socket_factory`. Every connection passes here, with its final address."""
        family, kind, protocol, _, address = info
        if cause := refusal(str(address[0]), int(address[1]), self._policy):
            raise OSError(errno.EACCES, cause)
        return socket.socket(family, kind, protocol)

    async def request(
        self,
        method: str,
        url: str | URL,
        *,
        params: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        headers: Mapping[str, str] | None = None,
        json: object = None,
        form: Mapping[str, str] | None = None,
        body: bytes | None = None,
        tls: ssl.SSLContext | None = None,
        timeout_s: float | None = None,
        check: bool = True,
        follow_redirects: bool = True,
        listen_s: float | None = None,
    ) -> Reply:
        """Raises NetError; unless `check` is off, also for a status outside 2xx.

        The deadline covers redirects and the whole body. With `listen_s`, the body is a stream,
        and the reply holds what came of it in that time.
        """
        target = _parse(url).extend_query(params)
        sent = CIMultiDict(headers or {})
        if json is not None:
            body = msgspec.json.encode(json)
            sent.setdefault("Content-Type", "application/json")
        elif form is not None:
            body = urlencode(form).encode()
            sent.setdefault("Content-Type", "application/x-www-form-urlencoded")
        if target.user or target.password:
            pair = f"{target.user or ''}:{target.password or ''}"
            sent.setdefault("Authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")
        timeout_s = timeout_s or self._policy.timeout_s
        send = self._follow if follow_redirects else self._send
        with self.budget.account() as account:
            try:
                async with asyncio.timeout(timeout_s):
                    reply = await send(_Request(method, target, sent, body, tls, listen_s))
            except TimeoutError:
                late = f"{_endpoint(target)}: no answer within {timeout_s:g} s"
                raise NetError(late + CROWDED * account.waited) from None
        return reply.check() if check else reply

    async def aclose(self) -> None:
        for session in list(self._sessions.values()):
            await session.close()

    @cached_property
    def _default_tls(self) -> ssl.SSLContext:
        return tls_context(self._policy)

    async def _follow(self, request: _Request) -> Reply:
        for _ in range(_MAX_REDIRECTS + 1):
            reply, url = await self._send(request), request.url
            if reply.status not in _REDIRECTS or "Location" not in reply.headers:
                return reply
            try:
                moved = _parse(url.join(URL(reply.headers["Location"])))
            except (NetError, ValueError):
                raise NetError(f"{reply.endpoint}: redirected to an invalid URL") from None
            if reply.status < 307 and request.method != "HEAD":
                request = request._replace(method="GET", body=None)
            if (moved.scheme, moved.host, moved.port) != (url.scheme, url.host, url.port):
                # Any header, the body and the client certificate may each be a credential.
                if request.body is not None:
                    raise NetError(
                        f"{reply.endpoint}: redirected to {_endpoint(moved)}, and a request's"
                        " body is not sent to another origin; use that address instead"
                    )
                request = request._replace(headers=CIMultiDict(), tls=None)
            request = request._replace(url=moved)
        raise NetError(f"{_endpoint(request.url)}: more than {_MAX_REDIRECTS} redirects")

    async def _send(self, request: _Request) -> Reply:
        url, where = request.url, _endpoint(request.url)
        if proxy := proxy_for(url):
            await check_target(url.raw_host or "", url.port or 0, self._policy)
        headers = request.headers.copy()
        headers[TENANT_HEADER] = "1"
        # It tells a proxy which headers to drop.
        headers.popall("Connection", None)
        try:
            async with self._session(proxied=bool(proxy)).request(
                request.method,
                url.with_user(None),
                headers=headers,
                data=request.body,
                ssl=request.tls or self._default_tls,
                allow_redirects=False,
                proxy=proxy,
            ) as response:
                return await self._read(response, where, request.listen_s)
        except (aiohttp.ClientError, OSError, ValueError, zlib.error) as error:
            raise NetError(
                f"{where}{' through the proxy' * bool(proxy)}: {_cause(error)}"
            ) from None

    async def _read(
        self, response: aiohttp.ClientResponse, where: str, listen_s: float | None
    ) -> Reply:
        """A large reply counts against the budget until it is dropped, or its account closes."""
        limit, taken = self._policy.max_reply_bytes, 0
        content = io.BytesIO()
        with self.budget.account() as account:
            try:
                async for size, piece in _pieces(response, listen_s):
                    if size > limit:
                        over = f"the reply is over {limit} bytes (the policy's maxReplyBytes)"
                        raise NetError(f"{where}: {over}")
                    if size > _FREE_BYTES:
                        await account.take(len(piece))
                        taken += len(piece)
                    content.write(piece)
            except BaseException:
                content.close()
                account.release(taken)
                raise
            reply = Reply(where, response.status, response.headers, content.getvalue())
            if taken:
                weakref.finalize(reply, _release, asyncio.get_running_loop(), account, taken)
            return reply


class _Resolver(AbstractResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for address in await look_up(host)
        ]

    async def close(self) -> None:
        """There is nothing to release."""


def _parse(url: str | URL) -> URL:
    try:
        parsed = URL(url)
        if parsed.scheme in ("http", "https") and parsed.host:
            return parsed
    except ValueError:
        pass
    raise NetError("the URL is not valid; use the form http://host:port/path or https://…")


def _endpoint(url: URL) -> str:
    return endpoint(url.raw_host or "", url.port)


async def _chunks(response: aiohttp.ClientResponse, listen_s: float | None) -> AsyncIterator[bytes]:
    until = listen_s and asyncio.get_running_loop().time() + listen_s
    while True:
        try:
            async with asyncio.timeout_at(until) as listening:
                chunk = await response.content.readany()
        except TimeoutError:
            if listening.expired():
                return
            raise
        if not chunk:
            return
        yield chunk


async def _pieces(
    response: aiohttp.ClientResponse, listen_s: float | None
) -> AsyncIterator[tuple[int, bytes]]:
    """The body in small pieces, each with the size so far, packed or unpacked if that is more."""
    gzipped = response.headers.get("Content-Encoding", "").lower() == "gzip"
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
    received = inflated = 0
    async for chunk in _chunks(response, listen_s):
        received += len(chunk)
        if not gzipped:
            yield received, chunk
        while gzipped:
            piece = inflater.decompress(chunk, _FREE_BYTES)
            chunk, inflated = inflater.unconsumed_tail, inflated + len(piece)
            yield max(received, inflated), piece
            if len(piece) < _FREE_BYTES:
                break
            # A few packed bytes can take long to unpack, with no wait for the network.
            await asyncio.sleep(0)


def _release(loop: asyncio.AbstractEventLoop, account: Account, size: int) -> None:
    """The last user of a reply may be a thread."""
    if not account.closed:
        loop.call_soon_threadsafe(account.release, size)


def _cause(error: Exception) -> str:
    """In our own words, since aiohttp's messages quote the URL and the reply."""
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "")
            return f"the server's certificate is not trusted: {reason}"
        case aiohttp.ClientConnectorDNSError():
            return "the name does not resolve"
        case aiohttp.ClientConnectorError() if DENIED in str(error.os_error):
            return DENIED
        case aiohttp.ClientConnectorError() if OWN in str(error.os_error):
            return OWN
        case aiohttp.ClientHttpProxyError():
            return refused(error.status)
        case aiohttp.ClientConnectorSSLError():
            return f"TLS failed: {getattr(error.os_error, 'reason', None) or 'no handshake'}"
        case OSError() if "[SSL" in str(error):
            return "TLS failed; the server may want a client certificate"
        case OSError(errno=int(code)):
            return os.strerror(code).lower()
        case OSError():
            return "cannot connect"
        case aiohttp.ServerDisconnectedError():
            return "the server closed the connection"
        case ValueError():
            return "the address or a header holds characters that are not allowed"
    return "the reply is cut short or is not HTTP"
