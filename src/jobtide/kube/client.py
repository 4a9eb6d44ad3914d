"""What jobtide asks of the API server: a request, a watch, a stream and a WebSocket."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, Literal
from urllib.parse import quote

import aiohttp
import msgspec

from jobtide import __version__
from jobtide.kube.config import ConfigError, RestConfig
from jobtide.net.errors import cause_of
from jobtide.runtime.clock import monotonic
from jobtide.runtime.failures import BackendError

JSON = "application/json"
MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

LATEST_WRITE_S = 60
"""A write that got no answer may be stored until the API server gives up on it, after this long."""

Lane = Literal["main", "status", "background", "search", "review", "token", "aggregation", "lease"]
"""Each has its own connections, so that a crowd in one never delays a request in another."""

_LANES = {
    "main": 96,
    "status": 8,
    "background": 4,
    "search": 4,
    "review": 2,
    "token": 8,
    "aggregation": 4,
    "lease": 2,
}
# These keep their own pace, and go on in an operator that may not write.
_OWN_PACE = ("review", "token", "aggregation", "lease")
_TRIES_WHEN_THROTTLED = 3
_LONGEST_THROTTLE_S = 300
# A pod's token is replaced on disk long before it expires.
_TOKEN_FILE_S = 60
_LOG_IN_GAP_S = 2
_CONNECT_S = 10
# aiohttp reuses the connection that has been idle longest, so a trickle of requests would keep open
# all those of a burst. Past this many at once, the main lane uses others, which are not kept long.
_LASTING_CONNECTIONS = 8
_LASTING_IDLE_S, _BURST_IDLE_S = 15, 2


class Cause(msgspec.Struct, frozen=True):
    field: str = ""
    message: str = ""


class _Details(msgspec.Struct):
    causes: tuple[Cause, ...] = ()


class _Status(msgspec.Struct):
    code: int = 0
    message: str = ""
    details: _Details | None = None


class ApiError(BackendError):
    """`status` is 0 when no answer came."""

    def __init__(self, status: int, message: str, causes: tuple[Cause, ...] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.causes = causes
        self.warnings: tuple[str, ...] = ()

    @property
    def is_refusal(self) -> bool:
        """Whether nothing was stored. A write that timed out or was cut off may have been."""
        return 400 <= self.status < 500 and self.status not in (408, 499)

    @property
    def is_unreachable(self) -> bool:
        """Whether no answer came or the credentials were rejected, so any request would fail."""
        return self.status in (0, 401)

    @classmethod
    def from_reply(cls, status: int, body: bytes | msgspec.Raw) -> ApiError:
        try:
            told = msgspec.json.decode(body, type=_Status)
        except msgspec.DecodeError:
            told = _Status()
        message = told.message or f"the API server answered HTTP {status}"
        return cls(status or told.code, message, told.details.causes if told.details else ())


class Reply(msgspec.Struct, frozen=True):
    body: bytes
    warnings: tuple[str, ...] = ()


def path_of(api_version: str, plural: str, namespace: str = "", name: str = "") -> str:
    parts = [*(("namespaces", namespace) if namespace else ()), plural, *((name,) if name else ())]
    if {".", ".."} & set(parts):
        raise ApiError(404, f"{plural}: not a valid name")
    root = "/apis" if "/" in api_version else "/api"
    return "/".join((root, api_version, *(quote(part, safe="") for part in parts)))


class ApiClient:
    def __init__(
        self,
        config: RestConfig,
        log_in: Callable[[], Awaitable[RestConfig]],
        *,
        qps: float = 0,
        burst: int = 1,
    ) -> None:
        self.namespace = config.namespace
        self.may_write: Callable[[], bool] = lambda: True
        """Asked just before each write goes out, except dry runs and those at their own pace."""
        self._config, self._log_in, self._tls = config, log_in, config.tls()
        self._logged_in_at = monotonic()
        self._logging_in, self._log_in_error = asyncio.Lock(), ""
        self._lanes = {lane: asyncio.Semaphore(width) for lane, width in _LANES.items()}
        self._qps, self._burst, self._free_at = qps, burst, 0.0
        self._session, self._bursts = _session(_LASTING_IDLE_S), _session(_BURST_IDLE_S)
        self._lasting = asyncio.Semaphore(_LASTING_CONNECTIONS)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        lane: Lane = "main",
        timeout_s: float = 30,
        once: bool = False,
    ) -> Reply:
        """Raises ApiError unless the answer is 2xx.

        A request is sent only `once` if the checks that came before it would not outlast a wait.
        """
        query = query or {}
        headers = {"Accept": accept, "Content-Type": content_type}
        data = None if body is None else msgspec.json.encode(body)
        guarded = method != "GET" and lane not in _OWN_PACE and "dryRun" not in query
        for _ in range(1 if once else _TRIES_WHEN_THROTTLED):
            if self._qps and lane not in _OWN_PACE:
                await self._wait_for_turn()
            async with self._lanes[lane], self._session_for(lane) as session:
                if guarded and not self.may_write():
                    raise ApiError(0, "this operator does not hold the Lease")
                opening = self._open(session, method, path, query, headers, data, timeout_s)
                async with opening as response:
                    content = await response.read()
            warnings = tuple(map(_warning, response.headers.getall("Warning", ())))
            if response.status < 300:
                return Reply(content, warnings)
            if not await self._worth_repeating(response):
                break
        error = self._refusal(response.status, content)
        error.warnings = warnings
        raise error

    async def watch(
        self, path: str, query: Mapping[str, str], *, accept: str = JSON, timeout_s: float
    ) -> AsyncIterator[bytes]:
        """Each line, until the server ends the stream. Raises ApiError, also after `timeout_s`."""
        async with self.stream(path, query, accept=accept, timeout_s=timeout_s) as chunks:
            rest = b""
            async for chunk in chunks:
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield line

    @contextlib.asynccontextmanager
    async def stream(
        self,
        path: str,
        query: Mapping[str, str],
        *,
        accept: str = "*/*",
        timeout_s: float | None = None,
        quiet_s: float | None = None,
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The body as it comes. Raises ApiError, also when nothing has come for `quiet_s`."""
        headers = {"Accept": accept}
        opening = self._open(self._session, "GET", path, query, headers, None, timeout_s, quiet_s)
        async with opening as response:
            if response.status < 300:
                yield response.content.iter_any()
                return
            error = self._refusal(response.status, await response.read())
        await self._worth_repeating(response)
        raise error

    @contextlib.asynccontextmanager
    async def websocket(
        self, path: str, query: Mapping[str, str], protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """Raises ApiError. The caller sets the deadline."""
        async with self._reaching(path, {}) as options:
            try:
                socket = await self._session.ws_connect(
                    **options,
                    params=query,
                    protocols=[protocol],
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
            except aiohttp.WSServerHandshakeError as error:
                if error.status == 401:
                    await self._renew_login(_LOG_IN_GAP_S)
                raise self._refusal(error.status, b"") from None
            async with socket:
                yield socket

    async def aclose(self) -> None:
        await self._session.close()
        await self._bursts.close()

    @contextlib.asynccontextmanager
    async def _session_for(self, lane: Lane) -> AsyncIterator[aiohttp.ClientSession]:
        if lane != "main":
            yield self._session
        elif self._lasting.locked():
            yield self._bursts
        else:
            async with self._lasting:
                yield self._session

    @contextlib.asynccontextmanager
    async def _open(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        query: Mapping[str, str],
        headers: dict[str, str],
        data: bytes | None,
        timeout_s: float | None,
        quiet_s: float | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async with (
            self._reaching(path, headers) as options,
            session.request(
                method,
                **options,
                params=query,
                data=data,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(
                    total=timeout_s, connect=_CONNECT_S, sock_read=quiet_s
                ),
            ) as response,
        ):
            yield response

    @contextlib.asynccontextmanager
    async def _reaching(self, path: str, headers: dict[str, str]) -> AsyncIterator[dict[str, Any]]:
        """Gives aiohttp's arguments for where to go and as whom, and words its failures."""
        if self._config.in_cluster:
            await self._renew_login(_TOKEN_FILE_S)
        config = self._config
        try:
            yield {
                "url": config.server + path,
                "headers": [*headers.items(), *config.headers()],
                "ssl": self._tls,
                "server_hostname": config.server_name or None,
                "proxy": config.proxy or None,
            }
        except (aiohttp.ClientError, OSError) as error:
            dropped = aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError
            cause = cause_of(ConnectionError() if isinstance(error, dropped) else error)
            if isinstance(error, aiohttp.ClientHttpProxyError):
                cause = f"it answered HTTP {error.status}"
            way = " through the proxy (see NO_PROXY and proxy-url)" if config.proxy else ""
            raise ApiError(0, f"API server {config.server}{way}: {cause}") from None

    def _refusal(self, status: int, body: bytes) -> ApiError:
        error = ApiError.from_reply(status, body)
        if status == 401 and self._log_in_error:
            return ApiError(status, f"{error}, and a new login failed: {self._log_in_error}")
        return error

    async def _worth_repeating(self, response: aiohttp.ClientResponse) -> bool:
        """Waits as long as the server asks. Neither status means that anything was done."""
        if response.status == 401:
            await self._renew_login(_LOG_IN_GAP_S)
            return response.request_info.headers.get("Authorization") != self._config.authorization
        asked = response.headers.get("Retry-After", "")
        if response.status == 429 or asked.isdecimal():
            await asyncio.sleep(min(int(asked), _LONGEST_THROTTLE_S) if asked.isdecimal() else 1)
        return response.status == 429

    async def _renew_login(self, older_than_s: float) -> None:
        async with self._logging_in:
            if monotonic() - self._logged_in_at < older_than_s:
                return
            try:
                old, new, self._log_in_error = self._config, await self._log_in(), ""
            except ConfigError as error:
                self._log_in_error = str(error)
            else:
                # A kubeconfig that was rewritten for another cluster must not move us there.
                if new.server == old.server:
                    self._config = new
                    if (new.ca, new.cert) != (old.ca, old.cert):
                        self._tls = new.tls()
            self._logged_in_at = monotonic()

    async def _wait_for_turn(self) -> None:
        now = monotonic()
        self._free_at = max(self._free_at, now) + 1 / self._qps
        await asyncio.sleep(self._free_at - now - self._burst / self._qps)


def _session(idle_s: float) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=idle_s),
        timeout=aiohttp.ClientTimeout(),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"jobtide/{__version__}"},
    )


def _warning(header: str) -> str:
    """The text of `299 - "…"`."""
    return re.sub(r"\\(.)", r"\1", header.partition('"')[2].removesuffix('"'))
