"""Carries the packets of TDS, and its TLS, whose handshake travels inside packets."""

from __future__ import annotations

import asyncio
import contextlib
import ssl
import struct

from jobtide.triggers import TriggerError

HEADER = struct.Struct(">BBHHBx")
"""The type, the status, the length with the header, the server's process and a counter."""
NOT_TDS = "the reply is not that of SQL Server"

_REPLY, _PRELOGIN = 0x04, 0x12
_LAST = 0x01
_FIRST_PACKET_BYTES = 4096


class Packets:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()

    @property
    def lost(self) -> bool:
        return self._writer.is_closing() or self._reader.at_eof()

    def close(self) -> None:
        self._writer.transport.abort()

    def send(self, packet: bytes) -> None:
        # The server wants each packet in a TLS record of its own.
        if self._tls:
            self._tls.write(packet)
        self._writer.write(self._outgoing.read() if self._tls else packet)

    async def receive(self) -> bytes:
        """A whole message, without the headers of its packets."""
        message, status = bytearray(), 0
        while not status & _LAST:
            kind, status, size, *_ = HEADER.unpack(await self._read(HEADER.size))
            if kind not in (_REPLY, _PRELOGIN) or size < HEADER.size:
                raise TriggerError(NOT_TDS)
            message += await self._read(size - HEADER.size)
        return bytes(message)

    async def start_tls(self, context: ssl.SSLContext, name: str) -> None:
        tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        done = False
        while not done:
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                done = True
            while part := self._outgoing.read(_FIRST_PACKET_BYTES - HEADER.size):
                status = 0 if self._outgoing.pending else _LAST
                self.send(HEADER.pack(_PRELOGIN, status, HEADER.size + len(part), 0, 0) + part)
            if not done:
                self._incoming.write(await self.receive())
        self._tls = tls

    def stop_tls(self) -> None:
        self._tls = None

    async def _read(self, size: int) -> bytes:
        if not self._tls:
            return await self._reader.readexactly(size)
        data = bytearray()
        while len(data) < size:
            try:
                part = self._tls.read(size - len(data))
                data += part
            except ssl.SSLWantReadError:
                part = await self._reader.read(2**16)
                self._incoming.write(part)
            if not part:
                raise ConnectionError
        return bytes(data)
