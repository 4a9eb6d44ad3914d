"""gRPC calls over a guarded, shared channel."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
import sys
from collections.abc import AsyncIterator, Mapping
from typing import Any

from grpclib import client
from grpclib.config import Configuration
from grpclib.const import Cardinality, Status
from grpclib.encoding.proto import ProtoCodec
from grpclib.exceptions import GRPCError, StreamTerminatedError
from grpclib.protocol import H2Protocol

from jobtide.api.policy import Policy
from jobtide.net import Address, resolve
from jobtide.net.proxy import tunnel
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.tls import Tls
from jobtide.scalers.common.wire import MOST_REPLY_BYTES, dial
from jobtide.triggers import Context, TriggerError

_SETUP = (Status.UNAUTHENTICATED, Status.PERMISSION_DENIED, Status.INVALID_ARGUMENT)
# The socket fails once a server has sent MOST_REPLY_BYTES unanswered. With this window a server
# must wait for an answer well before that, even where the frames' headers outweigh their data.
_FLOW = Configuration(http2_connection_window_size=MOST_REPLY_BYTES // 4)


class Refused(TriggerError):
    """The server ended a call with this status."""

    def __init__(self, status: Status) -> None:
        # Not the message beside it, which is text that the server chose.
        super().__init__(f"gRPC status {status.name}", setup=status in _SETUP)
        self.status = status


class _Protocol(H2Protocol):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.heard = asyncio.Event()
        """Set when the server has sent its settings, or has hung up."""
        self.lost = False

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self.heard.set()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.lost = True
        self.heard.set()

    async def aclose(self) -> None:
        self.processor.close()


class Channel(client.Channel):
    """Reconnects by itself."""

    def __init__(
        self, address: Address, tls: ssl.SSLContext | None, server_name: str, policy: Policy
    ) -> None:
        super().__init__(*address, ssl=tls, codec=ProtoCodec(), config=_FLOW)
        self._address, self._tls, self._policy = address, tls, policy
        self._server_name = (server_name or address.host) if tls else None

    async def call(
        self, method: str, request: Any, reply_type: Any, not_found: str = "", **metadata: str
    ) -> Any:
        """Raises TriggerError for the library's errors, with `not_found` for that status."""

        async def attempt() -> Any:
            async with self.ask(method, request, reply_type, metadata) as stream:
                reply = await stream.recv_message()
            if reply is None:
                raise TriggerError("the reply holds no message")
            return reply

        try:
            # A server that retires old connections ends the calls in flight on them.
            with contextlib.suppress(StreamTerminatedError):
                return await attempt()
            return await attempt()
        except (GRPCError, StreamTerminatedError) as error:
            raise explain(error, not_found=not_found) or error from None

    @contextlib.asynccontextmanager
    async def ask(
        self,
        method: str,
        request: Any,
        reply_type: Any,
        metadata: Mapping[str, str] = {},
        *,
        end: bool = True,
    ) -> AsyncIterator[client.Stream[Any, Any]]:
        """Sends the request, and gives the stream of replies. Without `end`, more may be sent."""
        async with self.request(
            method, Cardinality.STREAM_STREAM, type(request), reply_type, metadata=metadata
        ) as stream:
            await stream.send_message(request, end=end)
            receive = stream._stream.recv_data

            # The library would take a message of whatever length the server announces.
            async def bounded(size: int) -> bytes:
                if size > min(self._policy.max_reply_bytes, MOST_REPLY_BYTES):
                    raise TriggerError("the reply is over 1 MiB, or the policy's maxReplyBytes")
                return await receive(size)

            stream._stream.recv_data = bounded  # type: ignore[method-assign]
            yield stream

    async def aclose(self) -> None:
        self.close()

    async def _create_connection(self) -> H2Protocol:
        address, policy = self._address, self._policy
        if wire := await tunnel(*address, policy, self._dial_proxy):
            return await self._greet(wire)

        async def attempt(ip: str) -> _Protocol:
            return await self._greet(await _dial(ip, address.port))

        addresses = await resolve(*address, policy)
        return await first_to_answer(addresses, attempt, _Protocol.aclose, policy.timeout_s)

    async def _dial_proxy(self, addresses: list[str], port: int) -> socket.socket:
        async def close(wire: socket.socket) -> None:
            wire.close()

        timeout_s = self._policy.timeout_s
        return await first_to_answer(addresses, lambda ip: _dial(ip, port), close, timeout_s)

    async def _greet(self, wire: socket.socket) -> _Protocol:
        transport, protocol = await asyncio.get_running_loop().create_connection(
            lambda: _Protocol(client.Handler(), self._config, self._h2_config),
            sock=wire,
            ssl=self._tls,
            server_hostname=self._server_name,
        )
        try:
            await protocol.heard.wait()
        except BaseException:
            transport.abort()
            raise
        if protocol.lost:
            raise StreamTerminatedError
        return protocol


async def _dial(ip: str, port: int) -> socket.socket:
    """Each message is bounded in `ask`, so that one huge reply fails only its own call."""
    return await dial(ip, port, sys.maxsize)


async def shared_channel(
    context: Context, address: Address, tls: Tls | None, *, server_name: str = "", use: str = ""
) -> Channel:
    """Channels with a different `use` are kept apart."""

    async def new() -> Channel:
        secure = tls.context(context.policy, alpn=("h2",)) if tls else None
        return Channel(address, secure, server_name, context.policy)

    await context.credentials.allow_host(address.host)
    if server_name:
        # An ingress that many share sends the connection wherever this says.
        await context.credentials.allow_host(server_name)
    return await context.shared((Channel, address, tls, server_name, use), new, Channel.aclose)


def explain(error: Exception, *, not_found: str = "") -> TriggerError | None:
    match error:
        case GRPCError(status=Status.NOT_FOUND) if not_found:
            return TriggerError(not_found)
        case GRPCError(status=status):
            return Refused(status)
        case StreamTerminatedError():
            return TriggerError("the server ended the call; check that both sides agree on TLS")
    return None
