"""python-tds writes the requests and reads the replies. It blocks, so it is given no socket."""

from __future__ import annotations

import asyncio
import functools
import io
import logging
import re
import ssl
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from pytds import tds_base
from pytds.login import SpnegoAuth
from pytds.tds_base import PreLoginEnc, PreLoginToken
from pytds.tds_reader import _TdsReader
from pytds.tds_socket import _TdsSocket
from pytds.tds_writer import _TdsWriter
from spnego import NegotiateOptions

from jobtide.net import Address, NetError
from jobtide.scalers.common import dsn as parts
from jobtide.scalers.common.concurrency import first_to_answer
from jobtide.scalers.common.queries import TOO_SLOW, number_in
from jobtide.scalers.common.wire import dial
from jobtide.scalers.mssql.dsn import MsSqlDsn
from jobtide.scalers.mssql.packets import HEADER, NOT_TDS, Packets
from jobtide.triggers import Context, TriggerError

# It logs what servers say.
logging.getLogger("pytds").setLevel(logging.CRITICAL)

T = TypeVar("T")

_AZURE_SCOPE = "https://database.windows.net/.default"
_MOST_REDIRECTS = 2
_LARGEST_PACKET = 32767
_RESET_CONNECTION = 0x08
_SSPI = 0x11
# Bits of a DONE token: the query was cancelled, or its result must be discarded.
_VOID_RESULT = 0x20 | 0x100
_ROWS = (tds_base.TDS_ROW_TOKEN, tds_base.TDS_NBC_ROW_TOKEN)
# The server's own messages quote data.
_SETUP = {
    102: "the query's syntax is wrong",
    156: "the query's syntax is wrong",
    207: "no such column",
    208: "no such table or view",
    229: "permission denied",
    2812: "no such stored procedure",
    4060: "the database cannot be opened",
    18452: "the login failed",
    18456: "the login failed",
    40615: "the server's firewall refuses this address",
    41368: "a memory-optimized table needs the hint WITH (SNAPSHOT)",
}


class Login(NamedTuple):
    dsn: MsSqlDsn
    """With its `encryption` decided."""
    tls: ssl.SSLContext | None
    uses_token: bool


class _Transport:
    """Stands for the driver's socket: it keeps what is sent, and has one whole reply to give."""

    def __init__(self) -> None:
        self.sent: list[bytearray] = []
        self._reply = io.BytesIO()

    def load(self, message: bytes, packet_size: int) -> None:
        """The driver misreads a packet that is neither the last nor as large as its buffer."""
        size = packet_size - HEADER.size
        pieces = [message[at : at + size] for at in range(0, len(message), size)]
        self._reply = io.BytesIO(
            b"".join(
                HEADER.pack(4, n == len(pieces), HEADER.size + len(piece), 0, 0) + piece
                for n, piece in enumerate(pieces, 1)
            )
        )

    def sendall(self, packet: bytearray) -> None:
        self.sent.append(packet)

    def recv_into(self, buffer: memoryview, size: int) -> int:
        return self._reply.readinto(buffer[:size])

    def close(self) -> None:
        pass


class _Writer(_TdsWriter):  # type: ignore[misc]
    """The driver would make a buffer of whatever size the server names."""

    def _resize(self, size: int) -> None:
        _TdsWriter.bufsize.fset(self, min(size, _LARGEST_PACKET))

    bufsize = property(_TdsWriter.bufsize.fget, _resize)


class _Reader(_TdsReader):  # type: ignore[misc]
    """The driver would spin for ever on a long value that is cut short."""

    def recv(self, size: int) -> bytes:
        data: bytes = super().recv(size)
        if size and not data:
            raise TriggerError(NOT_TDS)
        return data


class Session:
    def __init__(self, packets: Packets, login: Any) -> None:
        self._packets, self._login, self._transport = packets, login, _Transport()
        self._driver = _TdsSocket(self._transport, login)
        self._session = self._driver.main_session
        self._session._reader.__class__, self._session._writer.__class__ = _Reader, _Writer

    @property
    def lost(self) -> bool:
        return self._packets.lost

    @property
    def route(self) -> dict[str, Any] | None:
        """Where the server has sent us on to, in place of a login."""
        route: dict[str, Any] | None = self._driver.route
        return route

    async def aclose(self) -> None:
        self._packets.close()

    async def sign_in(self, login: Login, name: str, context: Context) -> None:
        session, required = self._session, login.dsn.encryption == "mandatory"
        session.send_prelogin(self._login)
        self._flush()
        options = _prelogin_options(await self._packets.receive())
        self._driver.fedauth_required = options.get(PreLoginToken.FEDAUTHREQUIRED) == b"\x01"
        self._login.nonce = options.get(PreLoginToken.NONCEOPT)
        offer = options[PreLoginToken.ENCRYPTION][0]
        if login.dsn.encryption != "strict":
            if required and offer not in (PreLoginEnc.ENCRYPT_ON, PreLoginEnc.ENCRYPT_REQ):
                raise TriggerError("the server does not offer TLS, which encrypt asks for")
            if offer != PreLoginEnc.ENCRYPT_NOT_SUP:
                if not login.tls:
                    raise TriggerError("the server needs TLS; remove encrypt=disable", setup=True)
                await self._packets.start_tls(login.tls, name)
        session.tds7_send_login(self._login)
        self._flush()
        if offer == PreLoginEnc.ENCRYPT_OFF:
            self._packets.stop_tls()
        reply = await self._packets.receive()
        if self._login.auth and reply.startswith(bytes([tds_base.TDS_AUTH_TOKEN])):
            session._writer.begin_packet(_SSPI)
            await context.parse(self._read, reply, self._first_row)
            self._flush()
            reply = await self._packets.receive()
        if not await context.parse(self._read, reply, session.process_login_tokens):
            session.raise_db_exception()

    async def numbers(
        self, queries: Sequence[str], limit_s: float, context: Context
    ) -> list[float]:
        """SQL Server has no read-only transaction, so what a query writes is rolled back."""
        numbers = []
        # Another trigger's query may have changed the database or an option.
        await self._run("BEGIN TRANSACTION", context, _RESET_CONNECTION)
        for query in queries:
            try:
                # The server has no limit of its own. It ends the query when the connection closes.
                async with asyncio.timeout(limit_s):
                    row = await self._run(query, context)
            except TimeoutError:
                raise TriggerError(TOO_SLOW) from None
            if row is None:
                raise TriggerError("the query returned no result; use SELECT", setup=True)
            numbers.append(number_in(row) if row else 0)
        await self._run("IF @@TRANCOUNT > 0 ROLLBACK", context)
        return numbers

    async def _run(self, batch: str, context: Context, status: int = 0) -> list[Any] | None:
        self._session.submit_plain_query(batch)
        self._transport.sent[0][1] |= status
        self._flush()
        row = await context.parse(self._read, await self._packets.receive(), self._first_row)
        if self._session.state != tds_base.TDS_IDLE:
            raise TriggerError(NOT_TDS)  # It lacks the token that ends a batch.
        return row

    def _flush(self) -> None:
        while self._transport.sent:
            self._packets.send(bytes(self._transport.sent.pop(0)))

    def _read(self, reply: bytes, read: Callable[[], T]) -> T:
        self._transport.load(reply, self._session._reader.get_block_size())
        self._session.begin_response()
        return read()

    def _first_row(self) -> list[Any] | None:
        """Of the first result. It is empty if that has no row, and None if there is no result."""
        session, results = self._session, 0
        row: list[Any] = []
        while not session._reader.stream_finished():
            token = session._reader.get_byte()
            session.process_token(token)
            if token == tds_base.TDS_ERROR_TOKEN or session.done_flags & _VOID_RESULT:
                session.raise_db_exception()
            results += token == tds_base.TDS7_RESULT_TOKEN
            if token in _ROWS and results == 1 and not row:
                row = list(session.row)
        return row if results else None


async def azure_token(context: Context, host: str) -> str:
    return await context.credentials.azure_token(_AZURE_SCOPE, host=host)


async def connect(login: Login, context: Context) -> Session:
    """To the server, or else to its failover partner."""
    *first, last = login.dsn.addresses
    for address in first:
        try:
            return await _follow(login, address, context)
        except (OSError, EOFError, NetError, tds_base.DatabaseError):
            pass  # A mirror that is not the principal refuses to open the database.
    return await _follow(login, last, context)


async def _follow(login: Login, address: Address, context: Context) -> Session:
    """Azure SQL and the listeners of availability groups send clients on to another server."""
    timeout_s, name, browses = context.policy.timeout_s, address.host, bool(login.dsn.instance)
    for _ in range(_MOST_REDIRECTS + 1):
        async with asyncio.timeout(timeout_s):
            ips = await context.addresses(*address)
            attempt = functools.partial(_open, login, address, name, browses, context)
            session = await first_to_answer(ips, attempt, Session.aclose, timeout_s, explain)
        if not (route := session.route):
            return session
        await session.aclose()
        name, browses = route["server"], False
        try:
            address = parts.address(name.partition("\\")[0], str(route["port"]))
        except parts.DsnError:
            raise TriggerError(NOT_TDS) from None
    raise TriggerError("the server redirects again and again")


async def _open(
    login: Login, address: Address, name: str, browses: bool, context: Context, ip: str
) -> Session:
    dsn, (host, port) = login.dsn, address
    fields = _login_fields(dsn, name)
    if login.uses_token:
        fields.access_token = await azure_token(context, host)
    elif "\\" in dsn.user and dsn.password:
        options = NegotiateOptions.use_ntlm
        fields.auth = SpnegoAuth(dsn.user, dsn.password, host, protocol="ntlm", options=options)
    if browses:
        port = await _port_of(dsn.instance, ip, port)
    in_certificate, strict = dsn.name_in_certificate or host, dsn.encryption == "strict"
    streams = await asyncio.open_connection(
        sock=await dial(ip, port, context.policy.max_reply_bytes),
        ssl=login.tls if strict else None,
        server_hostname=in_certificate if strict else None,
    )
    session = Session(Packets(*streams), fields)
    try:
        await session.sign_in(login, in_certificate, context)
    except BaseException:
        await session.aclose()
        raise
    return session


def _login_fields(dsn: MsSqlDsn, server: str) -> Any:
    fields = tds_base._TdsLogin()
    fields.server_name, fields.instance_name, fields.database = server, dsn.instance, dsn.database
    fields.user_name, fields.password = dsn.user, dsn.password
    fields.app_name, fields.client_host_name, fields.library = dsn.application, "jobtide", "jobtide"
    fields.readonly, fields.option_flag2 = dsn.read_only, tds_base.TDS_ODBC_ON
    wishes = {"disable": PreLoginEnc.ENCRYPT_NOT_SUP, "optional": PreLoginEnc.ENCRYPT_OFF}
    fields.enc_flag = wishes.get(dsn.encryption or "", PreLoginEnc.ENCRYPT_ON)
    return fields


def _prelogin_options(reply: bytes) -> dict[int, bytes]:
    """The driver reads these too, but goes on to TLS of its own making."""
    found = re.match(rb"(?:[^\xff].{4}){1,64}(?=\xff)", reply, re.DOTALL)
    table = struct.iter_unpack(">BHH", found[0] if found else b"")
    options = {option: reply[at : at + size] for option, at, size in table}
    if not options.get(PreLoginToken.ENCRYPTION):
        raise TriggerError(NOT_TDS)
    return options


async def _port_of(instance: str, ip: str, browser_port: int) -> int:
    """Asks SQL Server Browser, over UDP."""
    loop = asyncio.get_running_loop()
    answer: asyncio.Future[bytes] = loop.create_future()

    class Browser(asyncio.DatagramProtocol):
        def datagram_received(self, data: bytes, _: object) -> None:
            if not answer.done():
                answer.set_result(data)

        def error_received(self, error: Exception) -> None:
            self.datagram_received(b"", None)

    transport, _ = await loop.create_datagram_endpoint(Browser, remote_addr=(ip, browser_port))
    try:
        transport.sendto(b"\x04%s\0" % instance.encode())
        found = re.search(rb";tcp;([0-9]{1,5});", await answer)
    finally:
        transport.close()
    if not found or int(found[1]) > 65535:
        raise TriggerError("SQL Server Browser names no TCP port for the instance; give its port")
    return int(found[1])


def explain(error: Exception) -> TriggerError | None:
    if isinstance(error, tds_base.DatabaseError) and (number := getattr(error, "number", 0)):
        words = _SETUP.get(number, "refused")
        return TriggerError(f"{words} (SQL Server error {number})", setup=number in _SETUP)
    return TriggerError(NOT_TDS) if isinstance(error, tds_base.Error) else None
