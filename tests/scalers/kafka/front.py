"""Listeners before librdkafka's mock brokers, which add what the mock lacks.

That is TLS, SASL, and the request for all of a group's commits.
"""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import struct
import uuid

from aiokafka.protocol import admin, metadata
from aiokafka.protocol.commit import OffsetFetchRequest_v3, OffsetFetchResponse_v3

from tests.support.process import free_port

METADATA, OFFSET_FETCH, HANDSHAKE, VERSIONS, AUTHENTICATE = 3, 9, 17, 18, 36
USER, PASSWORD = "scaler", "the-password"


class Refused(Exception):
    pass


class Front:
    def __init__(self, broker_ports):
        self.ports = {port: free_port() for port in broker_ports}
        self.advertised_host = "127.0.0.1"
        self.mechanisms = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
        self.needs_login = True
        self.rounds = 4096
        self.topics = []
        self.api_keys = set()
        self.bearers = []
        self.realm = None
        self.principals = []
        self.clients = set()
        self._listeners = []

    async def up(self, tls=None):
        for broker, port in self.ports.items():

            async def serve(reader, writer, broker=broker):
                self.clients.add(writer)
                try:
                    with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
                        await self._serve(reader, writer, broker)
                finally:
                    self.clients.discard(writer)

            self._listeners.append(await asyncio.start_server(serve, "127.0.0.1", port, ssl=tls))

    async def down(self):
        while self._listeners:
            self._listeners.pop().close()
        while self.clients:
            for client in self.clients:
                client.transport.abort()
            await asyncio.sleep(0.01)

    async def _serve(self, reader, writer, broker):
        session = {"signed in": not self.needs_login}
        while True:
            request = await _receive(reader)
            key, version, _, name_length = struct.unpack_from(">hhih", request)
            head, body = request[: 10 + name_length], request[10 + name_length :]
            self.api_keys.add(key)
            if key in (HANDSHAKE, AUTHENTICATE):
                reply = self._sasl(key, body, session).encode()
            elif key == VERSIONS and version > 2:
                # As a broker does for a version that it lacks: in version 0, with error 35.
                reply = admin.ApiVersionResponse_v0(35, [(VERSIONS, 0, 0)]).encode()
            elif key == VERSIONS:
                offer = admin.ApiVersionResponse_v0.decode(await _ask(broker, request))
                offer.api_versions += [(HANDSHAKE, 0, 1), (AUTHENTICATE, 0, 0)]
                reply = offer.encode()
            elif not session["signed in"]:
                return
            elif key == OFFSET_FETCH and body.endswith(b"\xff" * 4):
                reply = await self._all_commits(broker, head, body)
            else:
                reply = await _ask(broker, request)
                if key == METADATA and 1 <= version <= 5:
                    reply = _with_controller(reply, version)
                for hidden, shown in self.ports.items():
                    ours = _address(self.advertised_host, shown)
                    reply = reply.replace(_address("127.0.0.1", hidden), ours)
            writer.write(_framed(head[4:8] + reply))

    async def _all_commits(self, broker, head, body):
        group = OffsetFetchRequest_v3.decode(body).consumer_group
        request = OffsetFetchRequest_v3(group, [(topic, [0, 1, 2, 3]) for topic in self.topics])
        reply = OffsetFetchResponse_v3.decode(await _ask(broker, head + request.encode()))
        found = [(topic, [row for row in rows if row[1] >= 0]) for topic, rows in reply.topics]
        reply.topics = [(topic, rows) for topic, rows in found if rows]
        return reply.encode()

    def _sasl(self, key, body, session):
        if key == HANDSHAKE:
            mechanism = admin.SaslHandShakeRequest_v1.decode(body).mechanism
            session["talk"] = self._talk(mechanism, session)
            next(session["talk"])
            code = 0 if mechanism in self.mechanisms else 33
            return admin.SaslHandShakeResponse_v1(code, self.mechanisms)
        said = admin.SaslAuthenticateRequest_v0.decode(body).sasl_auth_bytes.decode("latin-1")
        try:
            answer = session["talk"].send(said).encode("latin-1")
        except Refused:
            return admin.SaslAuthenticateResponse_v0(58, f"refused: {said}", b"")
        return admin.SaslAuthenticateResponse_v0(0, None, answer)

    def _talk(self, mechanism, session):
        """The server's side of RFC 4616, 4752, 7628 and 5802."""
        said, last = (yield), ""
        if mechanism == "PLAIN":
            good = said.split("\0")[1:] == [USER, PASSWORD]
        elif mechanism == "GSSAPI":
            name = uuid.uuid4()
            while (step := self.realm.accept(name, said.encode("latin-1")))[0] == "more":
                said = yield bytes.fromhex(step[1]).decode("latin-1")
            if good := step[0] == "done":
                self.principals.append(step[1])
        elif mechanism == "OAUTHBEARER":
            self.bearers.append(said)
            if "auth=Bearer bad" in said:
                yield '{"status":"invalid_token"}'
            good = said.startswith("n,,\x01auth=Bearer ") and said.endswith("\x01\x01")
        else:
            digest, first = mechanism.removeprefix("SCRAM-").replace("-", "").lower(), said[3:]
            challenge = f"r={first.partition(',r=')[2]}more,s=c2FsdA==,i={self.rounds}"
            final, _, proof = (yield challenge).rpartition(",p=")
            salted = hashlib.pbkdf2_hmac(digest, PASSWORD.encode(), b"salt", self.rounds)
            message = f"{first},{challenge},{final}".encode()
            own = hmac.digest(salted, b"Client Key", digest)
            mask = hmac.digest(hashlib.new(digest, own).digest(), message, digest)
            good = base64.b64decode(proof) == bytes(a ^ b for a, b in zip(own, mask, strict=True))
            signature = hmac.digest(hmac.digest(salted, b"Server Key", digest), message, digest)
            last = f"v={base64.b64encode(signature).decode()}"
        if not good:
            raise Refused
        session["signed in"] = True
        yield last


def _with_controller(reply, version):
    """The mock names none, and Sarama needs one. aiokafka knows the reply up to version 5."""
    cluster = getattr(metadata, f"MetadataResponse_v{version}").decode(reply)
    cluster.controller_id = cluster.brokers[0][0]
    return cluster.encode()


def _address(host, port):
    return struct.pack(f">h{len(host)}si", len(host), host.encode(), port)


def _framed(message):
    return len(message).to_bytes(4) + message


async def _receive(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


async def _ask(broker, request):
    """The reply, less its correlation ID."""
    reader, writer = await asyncio.open_connection("127.0.0.1", broker)
    with contextlib.closing(writer):
        writer.write(_framed(request))
        return (await _receive(reader))[4:]
