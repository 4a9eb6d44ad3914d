"""Requests to a Kafka cluster's brokers.

aiokafka encodes them, but the sockets are ours: its client connects to whatever address a broker
names, and reads replies of any size.
"""

from __future__ import annotations

import asyncio
import functools
import io
import struct
from contextlib import suppress
from typing import Any

from jobtide.net import Address, NetError
from jobtide.net.errors import cause_of
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.kafka.sasl import Authenticator
from jobtide.triggers import Context, TriggerError

_SIZE = struct.Struct(">i")
# aiokafka decodes this much in a few milliseconds, which the event loop can spare.
_SMALL_REPLY_BYTES = 8192
_SETUP_ERRORS = {
    3: "the topic does not exist",
    17: "the topic's name is not valid",
    29: "access is denied; allow Describe on the topic",
    30: "access is denied; allow Describe on the consumer group",
    33: "the broker does not offer this SASL mechanism; check sasl",
    34: "the broker does not expect SASL on this port; check sasl",
    58: "the broker refuses the credentials",
}


def check(code: int, address: Address) -> None:
    """Raises for an error code in a broker's reply."""
    from aiokafka.errors import for_code

    if code:
        words = _SETUP_ERRORS.get(code) or f"Kafka error {code}, {for_code(code).__name__}"
        raise TriggerError(f"{address}: {words}", setup=code in _SETUP_ERRORS)


def _decode(request: Any, reply: bytes) -> Any:
    body = io.BytesIO(reply)
    request.parse_response_header(body)
    return request.RESPONSE_TYPE.decode(body)


class _Connection:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, context: Context
    ) -> None:
        self._reader, self._writer, self._context = reader, writer, context
        self.versions: dict[int, tuple[int, int]] = {}

    async def send(self, request: Any) -> Any:
        prepared = request.prepare(self.versions)
        # One request at a time, so one correlation ID serves.
        message = prepared.build_request_header(1, "jobtide").encode() + prepared.encode()
        self._writer.write(_SIZE.pack(len(message)) + message)
        [size] = _SIZE.unpack(await self._reader.readexactly(_SIZE.size))
        if not 0 < size <= self._context.policy.max_reply_bytes:
            raise ValueError
        if size <= _SMALL_REPLY_BYTES:
            return _decode(prepared, await self._reader.readexactly(size))
        with self._context.http.budget.account() as account:
            await account.take(size)
            try:
                reply = await self._reader.readexactly(size)
                return await self._context.parse(_decode, prepared, reply)
            finally:
                account.release(size)

    async def aclose(self) -> None:
        self._writer.transport.abort()


class Brokers:
    """A connection to each broker that has been asked. Ask each one thing at a time."""

    def __init__(self, login: Authenticator, context: Context) -> None:
        self._login, self._context = login, context
        self._open: dict[Address, _Connection] = {}

    async def ask(self, address: Address, request: Any) -> Any:
        try:
            async with asyncio.timeout(2 * self._context.policy.timeout_s):
                if address in self._open:
                    # Brokers hang up on idle connections, and when a token expires.
                    with suppress(OSError, EOFError):
                        return await self._open[address].send(request)
                return await (await self._connect(address)).send(request)
        except (OSError, EOFError) as error:
            hint = "; check tls and sasl" * isinstance(error, EOFError)
            cause = cause_of(error) + hint
        except (ValueError, TypeError, struct.error):
            cause = "the reply is not Kafka's, or is over the policy's maxReplyBytes; check tls"
        # The read may go on with another broker, and a late reply would answer the wrong request.
        await self._drop(address)
        raise NetError(f"{address}: {cause}")

    async def aclose(self) -> None:
        for address in list(self._open):
            await self._drop(address)

    async def _drop(self, address: Address) -> None:
        if connection := self._open.pop(address, None):
            await connection.aclose()

    async def _connect(self, address: Address) -> _Connection:
        await self._drop(address)
        self._open[address] = await first_to_answer(
            await self._context.addresses(*address),
            functools.partial(self._dial, address),
            _Connection.aclose,
            self._context.policy.timeout_s,
        )
        return self._open[address]

    async def _dial(self, address: Address, ip: str) -> _Connection:
        tls = self._login.tls
        streams = await asyncio.open_connection(
            ip, address.port, ssl=tls, server_hostname=address.host if tls else None
        )
        new = _Connection(*streams, self._context)
        try:
            await self._sign_in(address, new)
        except BaseException:
            await new.aclose()
            raise
        return new

    async def _sign_in(self, address: Address, new: _Connection) -> None:
        from aiokafka.protocol import admin

        async def send(request: Any) -> Any:
            reply = await new.send(request)
            check(reply.error_code, address)
            return reply

        async def exchange(payload: bytes) -> bytes:
            return (await send(admin.SaslAuthenticateRequest(payload))).sasl_auth_bytes or b""

        offered = (await send(admin.ApiVersionRequest())).api_versions
        new.versions = {key: (lowest, highest) for key, lowest, highest in offered}
        if (login := self._login).mechanism:
            if admin.SaslAuthenticateRequest.API_KEY not in new.versions:
                check(33, address)
            await send(admin.SaslHandShakeRequest(login.mechanism))
            await login.run(address.host, exchange)
