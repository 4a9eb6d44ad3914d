"""An AMQP 1.0 server of request and reply nodes, on the codec of Microsoft's Event Hubs SDK.

It holds its clients to the standard's session window and link credit, and gives little of each.
"""

import asyncio
import contextlib
import struct
from dataclasses import dataclass

from azure.eventhub._pyamqp import performatives as frames
from azure.eventhub._pyamqp._decode import decode_frame, decode_payload
from azure.eventhub._pyamqp._encode import encode_frame, encode_payload
from azure.eventhub._pyamqp.endpoints import Source, Target
from azure.eventhub._pyamqp.error import AMQPError
from azure.eventhub._pyamqp.message import Message, Properties
from azure.eventhub._pyamqp.outcomes import Accepted

SASL, AMQP = b"AMQP\x03\x01\x00\x00", b"AMQP\x00\x01\x00\x00"
WINDOW, CREDIT, FIRST_ID, PIECE = 7, 5, 1000, 200
KINDS = {
    kind._code: kind
    for kind in vars(frames).values()
    if isinstance(kind, type) and kind.__module__ == frames.__name__
}


class Ended(Exception):
    """Closes the connection with this error condition."""


@dataclass
class Link:
    node: str
    reply_to: str
    is_for_replies: bool
    count: int = 0
    limit: int = 0
    settles: bool = False


class Session:
    def __init__(self, begin):
        self.next_incoming = begin.next_outgoing_id
        self.incoming_limit = self.next_incoming + WINDOW
        self.next_outgoing = self.next_delivery = FIRST_ID
        self.links, self.unsent = {}, []


class Connection:
    """`answer(node, properties, value)` gives the status and the body of a reply."""

    def __init__(self, answer, reader, writer):
        self.answer, self.reader, self.writer = answer, reader, writer
        self.sessions = {}

    async def serve(self):
        with contextlib.closing(self.writer), contextlib.suppress(OSError, EOFError):
            assert await self.reader.readexactly(8) == SASL
            self.writer.write(SASL)
            self.send(0, frames.SASLMechanism([b"MSSBCBS", b"PLAIN", b"ANONYMOUS"]), b"\x01")
            assert (await self.receive(1))[1].mechanism in (b"ANONYMOUS", b"MSSBCBS")
            self.send(0, frames.SASLOutcome(0, b"Welcome!"), b"\x01")
            assert await self.reader.readexactly(8) == AMQP
            self.writer.write(AMQP)
            try:
                while True:
                    channel, frame = await self.receive(0)
                    getattr(self, type(frame).__name__[:-5].lower())(channel, frame)
            except Ended as end:
                error = AMQPError(end.args[0].encode(), "planted") if end.args else None
                self.send(0, frames.CloseFrame(error))
                # Closing with requests unread would reset the connection, and lose that frame.
                while end.args and await self.reader.read(2**16):
                    pass

    async def receive(self, expected_type):
        while True:
            size, words, type, channel = struct.unpack(">IBBH", await self.reader.readexactly(8))
            assert (words, type) == (2, expected_type)
            if body := await self.reader.readexactly(size - 8):
                # The SDK's decoder lacks the empty list.
                code, fields = (body[2], []) if body[3] == 0x45 else decode_frame(memoryview(body))
                kind = KINDS[code]
                payload = [fields.pop()] if kind is frames.TransferFrame else []
                absent = [None] * (len(kind._fields) - len(fields) - len(payload))
                return channel, kind(*fields, *absent, *payload)

    def send(self, channel, frame, type=b"\x00"):
        header, body = encode_frame(frame, type)
        self.writer.write(header + channel.to_bytes(2) + (body or b""))

    def open(self, channel, frame):
        assert frame.container_id and frame.hostname
        self.send(0, frames.OpenFrame("stand-in", None, 65536, 4999, 120_000, *[None] * 5))
        self.send(0, None)

    def begin(self, channel, frame):
        self.sessions[channel] = Session(frame)
        self.send(channel, frames.BeginFrame(channel, FIRST_ID, WINDOW, 5000, 255, *[None] * 3))

    def attach(self, channel, frame):
        source, target = ((end or [None])[0] for end in (frame.source, frame.target))
        node, reply_to = (source, target) if frame.role else (target, source)
        assert frame.role or frame.initial_delivery_count is not None
        link = Link(node.decode(), reply_to, bool(frame.role), frame.initial_delivery_count or 0)
        link.settles = frame.send_settle_mode == 1
        self.sessions[channel].links[frame.handle] = link
        # Each side numbers its own handles.
        mine = frames.AttachFrame(*frame[:5], Source(source), Target(target), *[None] * 7)
        count = 0 if frame.role else None
        mine = mine._replace(handle=frame.handle + 9, initial_delivery_count=count)
        self.send(channel, mine._replace(role=not frame.role))
        if not frame.role:
            self.grant(channel, frame.handle)

    def grant(self, channel, handle):
        session = self.sessions[channel]
        if link := session.links.get(handle):
            session.incoming_limit, link.limit = session.next_incoming + WINDOW, link.count + CREDIT
            state = (session.next_incoming, WINDOW, session.next_outgoing, 5000)
            self.send(channel, frames.FlowFrame(*state, handle + 9, link.count, CREDIT))

    def flow(self, channel, frame):
        link = self.sessions[channel].links.get(frame.handle)
        if link and link.is_for_replies:
            link.limit = (frame.delivery_count or 0) + frame.link_credit
        self.deliver(channel)

    def transfer(self, channel, frame):
        session = self.sessions[channel]
        link = session.links[frame.handle]
        session.next_incoming, link.count = session.next_incoming + 1, link.count + 1
        if session.next_incoming > session.incoming_limit or link.count > link.limit:
            raise Ended("amqp:link:transfer-limit-exceeded")
        if not frame.settled:
            id = frame.delivery_id
            self.send(channel, frames.DispositionFrame(True, id, id, True, Accepted(), None))
        request = decode_payload(frame.payload)
        given = {text(name): text(value) for name, value in request.application_properties.items()}
        status, body = self.answer(link.node, given, text(request.value))
        reply = Message(
            properties=Properties(correlation_id=text(request.properties.message_id)),
            application_properties={"status-code": status, "status-description": "planted"},
            value=body,
        )
        [handle] = (
            handle
            for handle, each in session.links.items()
            if each.is_for_replies and each.node == link.node
            if request.properties.reply_to in (None, each.reply_to)
        )
        session.unsent.append((handle, bytes(encode_payload(bytearray(), reply))))
        self.deliver(channel)
        if link.count == link.limit or session.next_incoming == session.incoming_limit:
            # Not at once, so that frames which are already here must fit the old limits.
            asyncio.get_running_loop().call_soon(self.grant, channel, frame.handle)

    def deliver(self, channel):
        """Each reply goes in pieces."""
        session = self.sessions[channel]
        while session.unsent:
            handle, payload = session.unsent[-1]
            link = session.links[handle]
            if link.count >= link.limit:
                return
            session.unsent.pop()
            for at in range(0, len(payload), PIECE):
                id, more = session.next_delivery, at + PIECE < len(payload)
                frame = frames.TransferFrame(handle + 9, id, b"%d" % id, 0, link.settles, more)
                self.send(channel, frame._replace(payload=payload[at : at + PIECE]))
                session.next_outgoing += 1
            session.next_delivery, link.count = session.next_delivery + 1, link.count + 1

    def disposition(self, channel, frame):
        """A reply is not sent again, whatever its outcome."""

    def detach(self, channel, frame):
        self.sessions[channel].links.pop(frame.handle)
        self.send(channel, frames.DetachFrame(frame.handle + 9, True, None))

    def end(self, channel, frame):
        self.send(channel, frames.EndFrame(None))

    def close(self, channel, frame):
        raise Ended


def text(value):
    return value.decode() if isinstance(value, bytes) else value


@contextlib.asynccontextmanager
async def serving_amqp(answer, tls=None):
    """Gives the port."""
    tasks = []

    def accept(reader, writer):
        tasks.append(asyncio.create_task(Connection(answer, reader, writer).serve()))

    server = await asyncio.start_server(accept, "127.0.0.1", 0, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        for result in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(result, Exception):
                raise result
