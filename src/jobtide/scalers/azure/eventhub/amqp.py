"""Requests and replies over AMQP 1.0, for nodes such as `$cbs` and `$management`.

Numbers and the order of fields are those of the OASIS standard, parts 2, 3 and 5.
"""

from __future__ import annotations

import asyncio
import contextlib
import io
import ssl
import struct
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

from jobtide.net import Address
from jobtide.scalers.azure.eventhub.codec import Described, Symbol, decode, encode
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.wire import dial
from jobtide.triggers import Context, TriggerError

T = TypeVar("T")

_OPEN, _BEGIN, _ATTACH, _FLOW, _TRANSFER, _DISPOSITION, _DETACH, _END, _CLOSE = range(0x10, 0x19)
_ERROR, _REJECTED, _SOURCE, _TARGET = 0x1D, 0x25, 0x28, 0x29
_SASL_MECHANISMS, _SASL_INIT, _SASL_OUTCOME = 0x40, 0x41, 0x44
_PROPERTIES, _APPLICATION_PROPERTIES, _VALUE = 0x73, 0x74, 0x77
_SASL_HEADER, _AMQP_HEADER = b"AMQP\x03\x01\x00\x00", b"AMQP\x00\x01\x00\x00"
_FRAME_HEADER = struct.Struct(">IBBH")
_SETTLED = bytearray(b"\x50\x01")
_LONGEST_FRAME = 2**16
# More frames and replies than a connection, which lasts for one read, ever takes.
_WINDOW = 100_000
_MOST_PENDING = 16
# Frames are decoded on the event loop. A partition's reply takes about 400 bytes.
_BYTES_PER_REQUEST = 1024
_MISSHAPEN = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    msgspec.ValidationError,
)
_STATUSES = {
    "amqp:unauthorized-access": 401,
    "amqp:not-found": 404,
    "com.microsoft:server-busy": 503,
}


class Refused(Exception):
    """The server has refused a request, or ended a link. The status is as in HTTP."""

    def __init__(self, status: int) -> None:
        self.status = status


class Request(NamedTuple):
    properties: Mapping[str, str]
    value: str | None = None


class _Link:
    """A sender to a node. Its replies come on the link with the next handle."""

    def __init__(self, handle: int) -> None:
        self.handle = handle
        self.reply_to = f"jobtide-{uuid.uuid4()}"
        self.sent = self.may_send = 0


class Connection:
    """One session. It sends no heartbeats and renews no token, so it is for one read."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._links: dict[str, _Link] = {}
        self._senders: dict[int, _Link] = {}
        """By the server's handles."""
        self._sent = self._may_send = self._next_incoming = self._received_bytes = 0
        self._message = b""
        self._replies: dict[object, Any] = {}

    async def aclose(self) -> None:
        self._send(_CLOSE, [None])
        self._writer.transport.abort()

    async def ask(self, node: str, requests: Sequence[Request], shape: type[T]) -> list[T]:
        """The body of each reply. Raises Refused."""
        link = self._links.get(node) or self._attach(node)
        ids: list[str] = []
        self._replies = {}
        with _as_the_standard_says():
            while len(self._replies) < len(requests):
                room = len(ids) < min(len(requests), len(self._replies) + _MOST_PENDING)
                if room and link.sent < link.may_send and self._sent < self._may_send:
                    ids.append(self._transfer(link, requests[len(ids)]))
                else:
                    self._handle(*await self._frame())
            if len(ids) < len(requests):
                raise _not_amqp()
            return [msgspec.convert(self._replies[each], shape, strict=False) for each in ids]

    async def begin(self, host: str) -> None:
        await self._exchange(_SASL_HEADER)
        await self._expect(_SASL_MECHANISMS)
        # The real sign-in is a token, which goes to the node $cbs.
        self._send(_SASL_INIT, [Symbol("ANONYMOUS"), None, host])
        if (await self._expect(_SASL_OUTCOME))[0]:
            raise Refused(401)
        await self._exchange(_AMQP_HEADER)
        self._send(_OPEN, [f"jobtide-{uuid.uuid4()}", host, _LONGEST_FRAME])
        await self._expect(_OPEN)
        self._send(_BEGIN, [None, 0, _WINDOW, _WINDOW])
        _, self._next_incoming, self._may_send, *_ = await self._expect(_BEGIN)

    def _attach(self, node: str) -> _Link:
        link = self._links[node] = _Link(2 * len(self._links))
        ours, theirs = [link.reply_to], [node]
        ends = Described(_SOURCE, ours), Described(_TARGET, theirs)
        self._send(_ATTACH, [node, link.handle, False, None, None, *ends, None, None, 0])
        ends = Described(_SOURCE, theirs), Described(_TARGET, ours)
        self._send(_ATTACH, [link.reply_to, link.handle + 1, True, _SETTLED, None, *ends])
        return link

    def _transfer(self, link: _Link, request: Request) -> str:
        """Gives the message's ID."""
        name = str(uuid.uuid4())
        sections = (
            Described(_PROPERTIES, [name, None, None, None, link.reply_to]),
            Described(_APPLICATION_PROPERTIES, dict(request.properties)),
            Described(_VALUE, request.value),
        )
        fields = [link.handle, self._sent, self._sent.to_bytes(4), 0, False]
        self._send(_TRANSFER, fields, b"".join(map(encode, sections)))
        self._sent, link.sent = self._sent + 1, link.sent + 1
        return name

    def _handle(self, kind: int, fields: Sequence[Any], payload: bytes) -> None:
        if kind == _ATTACH and fields[0] in self._links:
            self._senders[fields[1]] = self._links[fields[0]]
        elif kind == _ATTACH:
            [link] = (each for each in self._links.values() if each.reply_to == fields[0])
            session = [self._next_incoming, _WINDOW, self._sent, _WINDOW]
            self._send(_FLOW, [*session, link.handle + 1, fields[9] or 0, _WINDOW])
        elif kind == _FLOW:
            self._may_send = (fields[0] or 0) + fields[1]
            if sender := self._senders.get(fields[4]):
                sender.may_send = (fields[5] or 0) + (fields[6] or 0)
        elif kind == _TRANSFER:
            self._next_incoming = (self._next_incoming + 1) % 2**32
            self._message += payload
            if len(self._message) > _LONGEST_FRAME:
                raise _too_long()
            if not fields[5]:
                self._take_reply()
        elif kind == _DISPOSITION and fields[4] and fields[4].descriptor == _REJECTED:
            raise _refusal(fields[4].value)

    def _take_reply(self) -> None:
        data, size, sections = io.BytesIO(self._message), len(self._message), {}
        self._message = b""
        while data.tell() < size:
            code, section = decode(data)
            sections[code] = section
        properties = sections[_APPLICATION_PROPERTIES]
        status = int(properties.get("status-code") or properties["statusCode"])
        if not 200 <= status < 300:
            raise Refused(status % 1000)
        self._replies[sections[_PROPERTIES][5]] = sections.get(_VALUE)

    def _send(self, kind: int, fields: list[Any], payload: bytes = b"") -> None:
        body = encode(Described(kind, fields)) + payload
        self._writer.write(_FRAME_HEADER.pack(8 + len(body), 2, kind == _SASL_INIT, 0) + body)

    async def _exchange(self, header: bytes) -> None:
        self._writer.write(header)
        if await self._reader.readexactly(len(header)) != header:
            raise _not_amqp()

    async def _expect(self, kind: int) -> Sequence[Any]:
        found, fields, _ = await self._frame()
        if found != kind:
            raise _not_amqp()
        return fields

    async def _frame(self) -> tuple[int, Sequence[Any], bytes]:
        """The next that is no heartbeat: its kind, its fields padded with None, its payload."""
        body = b""
        while not body:
            size, words, *_ = _FRAME_HEADER.unpack(await self._reader.readexactly(8))
            self._received_bytes += size
            if not 8 <= 4 * words <= size:
                raise _not_amqp()
            allowed = 2 * _LONGEST_FRAME + self._sent * _BYTES_PER_REQUEST
            if size > _LONGEST_FRAME or self._received_bytes > allowed:
                raise _too_long()
            # Buffered frames arrive without a pause for other tasks.
            await asyncio.sleep(0)
            body = (await self._reader.readexactly(size - 8))[4 * words - 8 :]
        data = io.BytesIO(body)
        kind, fields = decode(data)
        if kind in (_DETACH, _END, _CLOSE):
            raise _refusal(fields)
        return kind, (*fields, *[None] * 10), data.read()


@contextlib.asynccontextmanager
async def connect(
    context: Context, server: Address, tls: ssl.SSLContext | None
) -> AsyncIterator[Connection]:
    async def attempt(address: str) -> Connection:
        wire = await dial(address, server.port, context.policy.max_reply_bytes)
        name = server.host if tls else None
        reader, writer = await asyncio.open_connection(sock=wire, ssl=tls, server_hostname=name)
        made = Connection(reader, writer)
        try:
            with _as_the_standard_says():
                await made.begin(server.host)
        except BaseException:
            writer.transport.abort()
            raise
        return made

    addresses, timeout_s = await context.addresses(*server), context.policy.timeout_s
    connection = await first_to_answer(addresses, attempt, Connection.aclose, timeout_s)
    async with contextlib.aclosing(connection):
        yield connection


@contextlib.contextmanager
def _as_the_standard_says() -> Iterator[None]:
    """Frames are taken apart unchecked, so one of another shape fails in one of these ways."""
    try:
        yield
    except _MISSHAPEN:
        raise _not_amqp() from None


def _refusal(fields: Sequence[Any]) -> Refused:
    errors = (f.value for f in fields if isinstance(f, Described) and f.descriptor == _ERROR)
    return Refused(_STATUSES.get(next(errors, [""])[0], 500))


def _not_amqp() -> TriggerError:
    return TriggerError("the reply is not the AMQP 1.0 expected")


def _too_long() -> TriggerError:
    return TriggerError("the reply is too long")
