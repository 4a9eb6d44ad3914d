"""Asks an AMQP broker how many messages are ready."""

from __future__ import annotations

import asyncio
import functools
import logging
import ssl
from typing import Any, cast

import aiormq
from aiormq import exceptions
from aiormq.connection import TransportFactory
from yarl import URL

from jobtide.api.policy import Policy
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.wire import dial
from jobtide.scalers.rabbitmq.dsn import RabbitDsn
from jobtide.triggers import Context, TriggerError

# It logs what the broker says, and failures that the trigger reports anyway.
logging.getLogger("aiormq").setLevel(logging.CRITICAL)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class _Declare(aiormq.spec.Queue.Declare):
    def validate(self) -> None:
        """The library holds names to the AMQP standard's few characters; RabbitMQ does not."""


class _Opened(TransportFactory):
    def __init__(self, streams: Streams) -> None:
        self._streams = streams

    async def create(self, url: URL, **options: Any) -> Streams:
        return self._streams


class Session:
    def __init__(self, connection: aiormq.Connection, writer: asyncio.StreamWriter) -> None:
        self._connection = connection
        self._writer = writer
        self._channel: aiormq.Channel | None = None

    @property
    def lost(self) -> bool:
        return not self._connection.is_opened

    async def ready(self, queue: str) -> int | None:
        """None if there is no such queue."""
        if self._channel is None or self._channel.is_closed:
            opened = await self._connection.channel(publisher_confirms=False)
            self._channel = cast(aiormq.Channel, opened)
        try:
            declared = await self._channel.rpc(_Declare(queue=queue, passive=True))
        except exceptions.ChannelNotFoundEntity:
            # That closes the channel, but the connection is sound.
            self._channel = None
            return None
        return declared.message_count or 0

    async def aclose(self) -> None:
        try:
            await self._connection.close()
        finally:
            self._writer.transport.abort()


async def connect(dsn: RabbitDsn, tls: ssl.SSLContext | None, context: Context) -> Session:
    addresses, policy = await context.addresses(*dsn.address), context.policy
    attempt = functools.partial(_connect, dsn, tls, policy)
    return await first_to_answer(addresses, attempt, Session.aclose, policy.timeout_s, explain)


async def _connect(dsn: RabbitDsn, tls: ssl.SSLContext | None, policy: Policy, ip: str) -> Session:
    wire = await dial(ip, dsn.address.port, policy.max_reply_bytes)
    name = (dsn.server_name or dsn.address.host) if tls else None
    streams = await asyncio.open_connection(sock=wire, ssl=tls, server_hostname=name)
    url = URL.build(
        scheme="amqp",
        host=dsn.address.host,
        user=dsn.user or "guest",
        password=dsn.password,
        query={"name": "jobtide", "auth": "external" if dsn.external else "plain"},
    )
    connection = aiormq.Connection(url, transport_factory=_Opened(streams))
    connection.vhost = dsn.vhost
    try:
        await connection.connect()
    except BaseException:
        streams[1].transport.abort()
        raise
    return Session(connection, streams[1])


def explain(error: Exception) -> TriggerError | None:
    match error:
        case exceptions.ProbableAuthenticationError() | exceptions.AuthenticationError():
            return TriggerError("the broker refused the login", setup=True)
        case exceptions.ChannelAccessRefused():
            return TriggerError("the user has no permission on this queue", setup=True)
        case exceptions.ChannelLockedResource():
            return TriggerError("the queue is exclusive to another connection; use HTTP")
        case exceptions.InvalidFrameError() if "Connection.OpenOk" in str(error):
            return TriggerError("the vhost does not exist, or the user may not use it", setup=True)
        case exceptions.InvalidFrameError() | exceptions.ProtocolSyntaxError():
            return TriggerError("the reply is not AMQP 0-9-1")
    return None
