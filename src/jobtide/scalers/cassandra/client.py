"""As much of CQL's native protocol, versions 3 and 4, as one SELECT needs.

The drivers dial every node that the server names, from threads of their own.
"""

from __future__ import annotations

import asyncio
import io
import ssl
import struct
from typing import NamedTuple

from jobtide.api.policy import Policy
from jobtide.net import Address
from jobtide.scalers.common.dsn import Dsn
from jobtide.scalers.common.queries import TOO_SLOW, number_in
from jobtide.scalers.common.wire import dial
from jobtide.triggers import TriggerError

_HEADER = struct.Struct(">BBhBI")
"""The version, the flags, the stream, the operation and the body's length."""
_RESPONSE = 0x80
_HAS_PAYLOAD, _HAS_WARNINGS = 0x04, 0x08
_ERROR, _STARTUP, _READY, _AUTHENTICATE, _QUERY, _RESULT = 0x00, 0x01, 0x02, 0x03, 0x07, 0x08
_AUTH_RESPONSE, _AUTH_SUCCESS = 0x0F, 0x10
_ROWS = 2
_MORE_PAGES = 0x02
_WITH_PAGE_SIZE, _WITH_PAGING_STATE = 0x04, 0x08
_PAGE_ROWS = 5000
_MOST_PAGES = 1000

_INTEGERS = (0x02, 0x05, 0x09, 0x0E, 0x13, 0x14)  # bigint, counter, int, varint, smallint, tinyint
_FLOATS = {0x07: ">d", 0x08: ">f"}
_DECIMAL = 0x06
_TEXTS = (0x01, 0x0D)
_LONGEST_NUMBER = 64

_NOT_CQL = "the reply is not that of Cassandra"
# The server's own messages quote data.
_SETUP = {
    0x000A: "the server refuses the request; check protocolVersion",
    0x0100: "the username or the password is wrong",
    0x2000: "the query's syntax is wrong",
    0x2100: "permission denied",
    0x2200: "the query is not valid; check its keyspace, table, columns and consistency",
}
_FAILURES = {
    0x1000: "too few replicas are up for this consistency",
    0x1001: "the node is overloaded",
    0x1002: "the node is still joining",
    0x1200: "the replicas did not answer in time",
    0x1300: "the read failed on a replica",
}


class Login(Dsn, frozen=True, kw_only=True):
    address: Address
    version: int


class _Page(NamedTuple):
    number: float | None
    """None if the page has no row."""
    next: bytes | None


class _Body(io.BytesIO):
    def take(self, size: int) -> bytes:
        if len(data := self.read(size)) != size:
            raise TriggerError(_NOT_CQL)
        return data

    def short(self) -> int:
        return int.from_bytes(self.take(2))

    def integer(self) -> int:
        return int.from_bytes(self.take(4), signed=True)

    def text(self) -> bytes:
        return self.take(self.short())

    def value(self) -> bytes | None:
        size = self.integer()
        return None if size < 0 else self.take(size)


class Session:
    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, version: int
    ) -> None:
        self._reader, self._writer, self._version = reader, writer, version

    @property
    def lost(self) -> bool:
        return self._writer.is_closing() or self._reader.at_eof()

    async def aclose(self) -> None:
        self._writer.transport.abort()

    async def sign_in(self, login: Login) -> None:
        options = (b"CQL_VERSION", b"3.0.0", b"DRIVER_NAME", b"jobtide")
        pairs = b"".join(len(text).to_bytes(2) + text for text in options)
        answer, _ = await self._ask(_STARTUP, (len(options) // 2).to_bytes(2) + pairs)
        if answer == _AUTHENTICATE:
            plain = f"\0{login.user}\0{login.password}".encode()
            answer, _ = await self._ask(_AUTH_RESPONSE, _sized(plain))
        if answer not in (_READY, _AUTH_SUCCESS):
            raise TriggerError("the server wants more than a username and a password", setup=True)

    async def number(self, query: str, consistency: int, limit_s: float) -> float:
        """0 if there is no row. A page may be empty though later ones are not."""
        try:
            async with asyncio.timeout(limit_s):
                state = None
                for _ in range(_MOST_PAGES):
                    number, state = await self._page(query, consistency, state)
                    if number is not None or state is None:
                        return number or 0
        except TimeoutError:
            raise TriggerError(TOO_SLOW) from None
        raise TriggerError(f"the first {_MOST_PAGES:,} pages have no row; make the query narrower")

    async def _page(self, query: str, consistency: int, state: bytes | None) -> _Page:
        flags = _WITH_PAGE_SIZE | (0 if state is None else _WITH_PAGING_STATE)
        options = struct.pack(">HBi", consistency, flags, _PAGE_ROWS)
        resume = b"" if state is None else _sized(state)
        answer, body = await self._ask(_QUERY, _sized(query.encode()) + options + resume)
        if answer != _RESULT or body.integer() != _ROWS:
            raise TriggerError(_NOT_CQL)
        return _first_number(body)

    async def _ask(self, operation: int, body: bytes) -> tuple[int, _Body]:
        self._writer.write(_HEADER.pack(self._version, 0, 0, operation, len(body)) + body)
        version, flags, _, answer, size = _HEADER.unpack(
            await self._reader.readexactly(_HEADER.size)
        )
        if not _RESPONSE < version <= _RESPONSE + 6:
            raise TriggerError(_NOT_CQL)
        reply = _Body(await self._reader.readexactly(size))
        for _ in range(reply.short() if flags & _HAS_WARNINGS else 0):
            reply.text()
        for _ in range(reply.short() if flags & _HAS_PAYLOAD else 0):
            reply.text()
            reply.value()
        if answer == _ERROR:
            code = reply.integer()
            words = _SETUP.get(code) or _FAILURES.get(code, "refused")
            raise TriggerError(f"{words} (CQL error {code:#06x})", setup=code in _SETUP)
        return answer, reply


async def connect(login: Login, tls: ssl.SSLContext | None, policy: Policy, ip: str) -> Session:
    async with asyncio.timeout(policy.timeout_s):
        streams = await asyncio.open_connection(
            sock=await dial(ip, login.address.port, policy.max_reply_bytes),
            ssl=tls,
            server_hostname=login.address.host if tls else None,
        )
        session = Session(*streams, login.version)
        try:
            await session.sign_in(login)
        except BaseException:
            await session.aclose()
            raise
    return session


def _sized(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _first_number(body: _Body) -> _Page:
    flags, columns = body.integer(), body.integer()
    if columns != 1:
        raise TriggerError(f"the query returned {columns} columns; select one", setup=True)
    state = body.value() if flags & _MORE_PAGES else None
    for _ in ("keyspace", "table", "column"):
        body.text()
    kind = body.short()
    if kind not in (*_INTEGERS, *_FLOATS, _DECIMAL, *_TEXTS):
        raise TriggerError("the query returned something other than a number", setup=True)
    if not body.integer():
        return _Page(None, state)
    # CQL has no COALESCE, and a counter that was never set is null.
    return _Page(number_in([_decoded(kind, data)]) if (data := body.value()) else 0, state)


def _decoded(kind: int, data: bytes) -> object:
    if len(data) > _LONGEST_NUMBER:
        raise TriggerError("the query returned a value too long to be a count")
    if kind in _FLOATS:
        return struct.unpack(_FLOATS[kind], data)[0]
    if kind == _DECIMAL:
        scale, digits = int.from_bytes(data[:4], signed=True), int.from_bytes(data[4:], signed=True)
        return f"{digits}e{-scale}"
    return data if kind in _TEXTS else int.from_bytes(data, signed=True)
