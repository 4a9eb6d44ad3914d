"""SQL Server's side of one connection, written from the specifications MS-TDS and MS-NLMP."""

import asyncio
import contextlib
import hmac
import os
import sqlite3
import ssl
import struct
from types import SimpleNamespace

BATCH, RPC, REPLY, ATTENTION, LOGIN, SSPI, PRELOGIN = 1, 3, 4, 6, 16, 17, 18
OFF, ON, NOT_SUPPORTED, REQUIRED = range(4)
PACKET = 4096
COLLATION = bytes.fromhex("0904d00034")


def text(value, size="B"):
    return struct.pack(f"<{size}", len(value)) + value.encode("utf-16-le")


def token(kind, body):
    return struct.pack("<BH", kind, len(body)) + body


def done(status=0, rows=0, kind=0xFD):
    return struct.pack("<BHHQ", kind, status, 0, rows)


def message(number, words="planted", kind=0xAA):
    head = struct.pack("<IBB", number, 1, 16 if kind == 0xAA else 0)
    return token(kind, head + text(words, "H") + text("server") + text("") + bytes(4))


def error(number):
    return message(number) + done(0x02)


def change(kind, new, old=b"\0"):
    return token(0xE3, bytes([kind]) + new + old)


def columns(*types):
    described = (bytes(4) + b"\x01\x00" + kind + text("") for kind in types)
    return struct.pack("<BH", 0x81, len(types)) + b"".join(described)


def result(kind, *values):
    """Of one column, given as its TYPE_INFO, with each value as it is sent."""
    return columns(kind) + b"".join(b"\xd1" + value for value in values)


def _rows(cursor):
    rows = cursor.fetchall()
    kinds = [type(value) for value in rows[0]] if rows else [int] * len(cursor.description)
    types = {float: b"\x6d\x08", str: b"\xe7\x40\x1f" + COLLATION}
    encode = {
        int: lambda value: struct.pack("<Bi", 4, value),
        float: lambda value: struct.pack("<Bd", 8, value),
        str: lambda value: struct.pack("<H", 2 * len(value)) + value.encode("utf-16-le"),
        type(None): lambda _: b"\0",
    }
    cells = (b"\xd1" + b"".join(encode[type(value)](value) for value in row) for row in rows)
    head = columns(*(types.get(kind, b"\x26\x04") for kind in kinds))
    return head + b"".join(cells) + done(0x10, len(rows))


class Connection:
    """`site` is the harness. It has the settings, and notes each login and batch."""

    def __init__(self, site, reader, writer):
        self.site, self.reader, self.writer = site, reader, writer
        self.strict = writer.get_extra_info("ssl_object")
        self.tls, self.incoming, self.outgoing = None, ssl.MemoryBIO(), ssl.MemoryBIO()
        self.transaction, self.undo = 0, None

    async def serve(self, route=None):
        if await self._sign_in(route):
            try:
                while True:
                    self._send(await self._answer(*await self._receive()))
            finally:
                self._roll_back()

    async def _sign_in(self, route):
        kind, _, body = await self._receive()
        assert kind == PRELOGIN
        assert body[0] == 0, "VERSION comes first"
        table = struct.iter_unpack(">BHH", body[: int.from_bytes(body[1:3]) - 1])
        options = {option: body[at : at + size] for option, at, size in table}
        wish, own = options[1][0], self.site.encryption
        if self.strict or own == NOT_SUPPORTED or (own, wish) == (OFF, NOT_SUPPORTED):
            offer = NOT_SUPPORTED
        else:
            offer = ON if wish == ON else OFF if own == OFF else REQUIRED
        answers = {0: bytes([16, 0, 3, 232, 0, 0]), 1: bytes([offer]), 2: b"\0", 3: b"", 4: b"\0"}
        answers |= {6: b"\x01"} if options.get(6) == b"\x01" else {}
        at, head = 5 * len(answers) + 1, b""
        for option, value in answers.items():
            head += struct.pack(">BHH", option, at, len(value))
            at += len(value)
        self._send(head + b"\xff" + b"".join(answers.values()))
        if self.strict:
            assert self.strict.selected_alpn_protocol() == "tds/8.0"
        elif offer != NOT_SUPPORTED:
            await self._handshake()
        kind, _, body = await self._receive()
        assert kind == LOGIN
        login = _login(body, echo=6 in answers)
        login.encrypted = "all" if self.strict or offer in (ON, REQUIRED) else "none"
        if offer == OFF:
            self.tls, login.encrypted = None, "login"
        self.site.logins.append(login)
        if not await self._is_known(login):
            self._send(error(18456))
            return False
        if login.database not in ("", self.site.database):
            self._send(message(4060) + error(18456))
            return False
        reply = change(1, text(self.site.database), text("master")) + message(5701, kind=0xAB)
        reply += change(7, b"\x05" + COLLATION)
        reply += token(0xAD, b"\x01\x74\0\0\x04" + text("Microsoft SQL Server") + b"\x10\0\x03\xe8")
        reply += b"\xae\x02\0\0\0\0\xff" if login.token else b""
        reply += change(4, text(str(self.site.packet_size)), text(str(PACKET)))
        if route:
            target = struct.pack("<BH", 0, route[1]) + text(route[0], "H")
            reply += change(20, struct.pack("<H", len(target)) + target, b"\0\0")
        self._send(reply + done())
        return not route

    async def _is_known(self, login):
        if login.sspi:
            assert login.sspi.startswith(b"NTLMSSP\0\x01")
            self._send(token(0xED, _ntlm_challenge(nonce := os.urandom(8))))
            kind, _, body = await self._receive()
            assert kind == SSPI
            return _ntlm_proves(body, nonce)
        return login.token == "a-token" or (login.user, login.password) == self.site.account

    async def _handshake(self):
        tls = self.site.tls.wrap_bio(self.incoming, self.outgoing, server_side=True)
        while not self.tls:
            kind, _, body = await self._receive()
            assert kind == PRELOGIN
            self.incoming.write(body)
            finished = False
            with contextlib.suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                finished = True
            self._send(self.outgoing.read(), PRELOGIN)
            self.tls = tls if finished else None

    async def _answer(self, kind, status, body):
        if kind == ATTENTION:
            return done(0x20)
        assert kind in (BATCH, RPC)
        size, _, header, transaction, requests = struct.unpack_from("<IIHQI", body)
        assert (size, header, requests) == (22, 2, 1)
        reset = change(18, b"\0") if status & 0x08 else b""
        if reset:
            self._roll_back()
        if transaction != self.transaction:
            return error(3989)
        batch = body[size:] if kind == BATCH else body[size + 2 :][: 2 * body[size]]
        self.site.batches.append((batch.decode("utf-16-le"), bool(reset)))
        return reset + await self._run(batch.decode("utf-16-le"))

    async def _run(self, batch):
        tables = self.site.tables
        if batch in self.site.replies:
            return self.site.replies[batch]
        if batch == "BEGIN TRANSACTION":
            self.transaction = id(self)
            return change(8, struct.pack("<BQ", 8, self.transaction)) + done()
        if batch == "IF @@TRANCOUNT > 0 ROLLBACK":
            ended = change(10, b"\0", struct.pack("<BQ", 8, self.transaction))
            self._roll_back()
            return ended + done()
        if batch.startswith("WAITFOR"):
            await self.reader.read()
            raise EOFError
        if self.transaction and self.undo is None and not batch.upper().startswith("SELECT"):
            self.undo = tables.serialize(name="app")
        try:
            cursor = tables.execute(batch)
        except sqlite3.Error as failure:
            return error(208 if "no such table" in str(failure) else 102)
        return _rows(cursor) if cursor.description else done(0x10, max(cursor.rowcount, 0))

    def _roll_back(self):
        if self.undo is not None:
            self.site.tables.deserialize(self.undo, name="app")
        self.transaction, self.undo = 0, None

    def _send(self, body, kind=REPLY):
        for n, at in enumerate(range(0, len(body), PACKET - 8), 1):
            part = body[at : at + PACKET - 8]
            last = at + len(part) == len(body)
            packet = struct.pack(">BBHHBx", kind, last, len(part) + 8, 51, n % 256) + part
            if self.tls:
                self.tls.write(packet)
                packet = self.outgoing.read()
            self.writer.write(packet)

    async def _receive(self):
        body, statuses = b"", []
        while not (statuses and statuses[-1] & 1):
            if self.tls:
                packet = await self._record()
            else:
                packet = await self.reader.readexactly(8)
                packet += await self.reader.readexactly(int.from_bytes(packet[2:4]) - 8)
            kind, status, size = struct.unpack_from(">BBH", packet)
            assert len(packet) == size <= min(self.site.packet_size, 32767)
            body += packet[8:]
            statuses.append(status)
        return kind, statuses[0], body

    async def _record(self):
        head = await self.reader.readexactly(5)
        self.incoming.write(head + await self.reader.readexactly(int.from_bytes(head[3:])))
        if packet := self.tls.read(2**14):
            return packet
        raise asyncio.IncompleteReadError(b"", 8)


def _login(body, *, echo):
    size, version = struct.unpack_from("<II", body)
    assert (size, version >> 24) in ((len(body), 0x74), (len(body), 0x08))

    def field(at, width=2):
        start, length = struct.unpack_from("<HH", body, at)
        assert start + width * length <= size
        return body[start : start + width * length]

    places = {"user": 40, "application": 48, "server": 52, "database": 68}
    login = SimpleNamespace(**{key: field(at).decode("utf-16-le") for key, at in places.items()})
    plain = (byte ^ 0xA5 for byte in field(44))
    login.password = bytes(byte >> 4 | byte << 4 & 0xF0 for byte in plain).decode("utf-16-le")
    login.read_only, login.sspi, login.token = bool(body[26] & 0x20), field(78, 1), ""
    assert bool(login.sspi) == bool(body[25] & 0x80)
    at = int.from_bytes(field(56, 1), "little") if body[27] & 0x10 else None
    while at and body[at] != 0xFF:
        feature, length = struct.unpack_from("<BI", body, at)
        if feature == 0x02:
            options, token_size = struct.unpack_from("<BI", body, at + 5)
            assert (options, length) == (0x02 | echo, token_size + 5)
            login.token = body[at + 10 : at + 10 + token_size].decode("utf-16-le")
        at += 5 + length
    return login


def _ntlm_challenge(nonce):
    """As in MS-NLMP, with Unicode, NTLM, extended security and the target's names."""
    name = "CORP".encode("utf-16-le")
    names = b"".join(struct.pack("<HH", kind, len(name)) + name for kind in (2, 1)) + bytes(4)
    target = struct.pack("<HHI", len(name), len(name), 56)
    more = struct.pack("<HHI", len(names), len(names), 56 + len(name))
    flags = struct.pack("<I", 0x20898205)
    head = b"NTLMSSP\0\x02\0\0\0" + target + flags + nonce + bytes(8) + more + bytes(8)
    return head + name + names


def _ntlm_proves(answer, nonce):
    """Whether it is the NTLMv2 response of CORP\\reader, whose password is `password`."""
    places = (struct.unpack_from("<HHI", answer, at) for at in (20, 28, 36))
    response, domain, user = (answer[at : at + size] for size, _, at in places)
    who = "READERCORP".encode("utf-16-le")
    key = hmac.digest(bytes.fromhex("8846f7eaee8fb117ad06bdd830b7586c"), who, "md5")
    proof = hmac.digest(key, nonce + response[16:], "md5")
    return (user.upper() + domain, response[:16]) == (who, proof)
