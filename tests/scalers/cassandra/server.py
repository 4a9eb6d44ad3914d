"""Cassandra's side of one connection, written from the native protocol's versions 3 and 4."""

import hashlib
import io
import sqlite3
import struct
import uuid

ERROR, STARTUP, READY, AUTHENTICATE, OPTIONS, SUPPORTED, QUERY = 0, 1, 2, 3, 5, 6, 7
RESULT, PREPARE, EXECUTE, REGISTER, AUTH_RESPONSE, AUTH_SUCCESS = 8, 9, 10, 11, 15, 16
BIGINT, COUNTER, DECIMAL, DOUBLE, FLOAT, INT, UUID, TEXT, VARINT, INET = (
    bytes([0, code]) for code in (2, 5, 6, 7, 8, 9, 12, 13, 14, 16)
)
LEVELS = "ANY ONE TWO THREE QUORUM ALL LOCAL_QUORUM EACH_QUORUM SERIAL LOCAL_SERIAL LOCAL_ONE"
LOCAL = {
    "key": (TEXT, b"local"),
    "cluster_name": (TEXT, b"test"),
    "data_center": (TEXT, b"dc1"),
    "rack": (TEXT, b"rack1"),
    "host_id": (UUID, uuid.UUID(int=1).bytes),
    "schema_version": (UUID, uuid.UUID(int=2).bytes),
    "release_version": (TEXT, b"3.11.17"),
    "partitioner": (TEXT, b"org.apache.cassandra.dht.Murmur3Partitioner"),
    "rpc_address": (INET, bytes([127, 0, 0, 1])),
    "tokens": (b"\x00\x22" + TEXT, struct.pack(">ii", 1, 1) + b"0"),
}


class Refusal(Exception):
    """An error's code, and what follows its message."""


def string(text):
    return struct.pack(">H", len(text)) + text.encode()


def value(data):
    return struct.pack(">i", -1) if data is None else struct.pack(">i", len(data)) + data


def _metadata(columns, *, state=None, skip=False):
    head = struct.pack(">ii", (0x04 if skip else 0x01) | (0x02 if state else 0), len(columns))
    specs = b"".join(string(name) + kind for name, kind in columns.items())
    return head + (value(state) if state else b"") + (string("app") * 2 + specs) * (not skip)


class Connection:
    """`site` is the harness. It has the settings, and notes the consistency of each query."""

    def __init__(self, site, reader, writer):
        self.site, self.reader, self.writer = site, reader, writer
        self.started = self.signed_in = False

    async def serve(self):
        while True:
            head = await self.reader.readexactly(9)
            self.version, flags, stream, operation, size = struct.unpack(">BBhBi", head)
            if self.version == 0x16:
                return  # The start of TLS, which is not on.
            body = io.BytesIO(await self.reader.readexactly(size))
            try:
                if self.version not in self.site.versions:
                    self.version = max(self.site.versions)
                    raise Refusal(0x000A)
                assert stream >= 0
                assert not flags
                answer, reply = await self._answer(operation, body)
                assert not body.read()
            except Refusal as refusal:
                code, *more = refusal.args
                answer, reply = ERROR, struct.pack(">i", code) + string("planted") + b"".join(more)
            warns = answer == RESULT and self.version > 3
            reply = (
                b"\0\1" + string("Aggregation query used without partition key")
            ) * warns + reply
            head = struct.pack(">BBhBi", 0x80 | self.version, 8 * warns, stream, answer, len(reply))
            self.writer.write(head + reply)

    async def _answer(self, operation, body):
        def take(size):
            return body.read(int.from_bytes(body.read(size)))

        if operation == OPTIONS:
            return SUPPORTED, b"\0\1" + string("CQL_VERSION") + b"\0\1" + string("3.4.4")
        if operation == STARTUP:
            options = {take(2): take(2) for _ in range(int.from_bytes(body.read(2)))}
            assert options[b"CQL_VERSION"].startswith(b"3.")
            self.started, self.signed_in = True, not self.site.account
            name = "org.apache.cassandra.auth.PasswordAuthenticator"
            return (READY, b"") if self.signed_in else (AUTHENTICATE, string(name))
        assert self.started
        if operation == AUTH_RESPONSE:
            if tuple(take(4).decode().split("\0")[1:]) != self.site.account:
                raise Refusal(0x0100)
            self.signed_in = True
            return AUTH_SUCCESS, value(None)
        assert self.signed_in
        if operation == REGISTER:
            body.read()
            return READY, b""
        if operation == PREPARE:
            query = take(4).decode()
            self.site.prepared[key := hashlib.md5(query.encode()).digest()] = query
            no_markers = bytes(12 if self.version > 3 else 8)
            described = _metadata(self._select(query)[0])
            return RESULT, struct.pack(">iH", 4, len(key)) + key + no_markers + described
        assert operation in (QUERY, EXECUTE)
        query = take(4).decode() if operation == QUERY else self.site.prepared[take(2)]
        level, flags = struct.unpack(">HB", body.read(3))
        assert not flags & 0x41, "it has no values"
        size = int.from_bytes(body.read(4)) if flags & 0x04 else None
        at = int(take(4)) if flags & 0x08 else 0
        body.read(2 * bool(flags & 0x10) + 8 * bool(flags & 0x20))
        if "slow" in query:
            await self.reader.read()
            raise EOFError
        return RESULT, self._page(query, LEVELS.split()[level], size, at, bool(flags & 0x02))

    def _page(self, query, level, size, at, skip):
        """`at` counts the empty pages first, and then the rows."""
        columns, rows = self._select(query)
        empty = 0
        if "system" not in query:
            self.site.levels.append(level)
            if level in ("TWO", "THREE"):
                raise Refusal(0x1000, struct.pack(">Hii", 2, 2, 1))
            empty = self.site.empty_pages if size else 0
        page = [] if at < empty else rows[at - empty :][:size]
        at += len(page) or 1
        state = str(at).encode() if at < empty + len(rows) else None
        cells = b"".join(value(cell) for row in page for cell in row)
        described = _metadata(columns, state=state, skip=skip)
        return struct.pack(">i", 2) + described + struct.pack(">i", len(page)) + cells

    def _select(self, query):
        if "system.local" in query:
            columns = {name: kind for name, (kind, _) in LOCAL.items()}
            return columns, [[cell for _, cell in LOCAL.values()]]
        if query.endswith(("system.peers", "system_schema.keyspaces")):
            return {"name": TEXT}, []
        if typed := self.site.replies.get(query):
            return {"n": typed[0]}, [[typed[1]]]
        try:
            cursor = self.site.tables.execute(query)
        except sqlite3.Error as failure:
            raise Refusal(0x2200 if "no such" in str(failure) else 0x2000) from None
        rows = [[struct.pack(">q", cell) for cell in row] for row in cursor]
        return {f"c{n}": BIGINT for n in range(len(cursor.description))}, rows
