"""What a client asked for, from the bytes that it sent. The protocol shows in the first of them.

A call that only greets the server or keeps the connection alive is left out.
"""

import contextlib
import io
import re
import struct

import bson
import pamqp.frame
from aiokafka.protocol.api import RequestStruct

from tests.scalers.parity import http_asks


def decode(data, host, values):
    """The protocol's name, and each call with its details, or None if they cannot be told."""
    for name, start, decoder in _PROTOCOLS:
        if re.match(start, data, re.DOTALL):
            if decoder in (http_asks.http1, http_asks.grpc):
                return name, list(decoder(data, host, values))
            return name, decoder and list(decoder(io.BytesIO(data)))
    return "this protocol", None


def _redis(stream):
    while line := stream.readline():
        try:
            words = [stream.read(int(stream.readline()[1:]) + 2)[:-2] for _ in range(int(line[1:]))]
        except ValueError:  # The turn ended in the middle of it.
            return
        name, *rest = (word.decode(errors="replace") for word in words)
        name = name.upper()
        if name in ("CLIENT", "CLUSTER", "CONFIG", "SCRIPT", "SENTINEL", "XINFO"):
            name += f" {rest.pop(0).upper()}"
        if name == "HELLO" and len(rest) > 3:
            name, rest = "AUTH", rest[2:4]
        if name == "AUTH":
            yield name, [f"as {rest[0] if len(rest) > 1 else 'default'}"]
        elif name == "EVAL":
            yield name, [" ".join(rest[1:])]
        elif not re.fullmatch(r"HELLO|PING|COMMAND|CLIENT (SET|MAINT).*", name):
            yield name, [" ".join(rest)]


def _postgresql(stream):
    start = stream.read(int.from_bytes(stream.read(4)) - 4)
    if len(start) == 4:  # A request for TLS, which the server has declined.
        start = stream.read(int.from_bytes(stream.read(4)) - 4)
    words = start[4:].decode().split("\0")
    given = dict(zip(words[::2], words[1::2], strict=False))
    yield "start", [f"{key}={given.get(key)}" for key in ("user", "database")]
    while kind := stream.read(1):
        parts = stream.read(int.from_bytes(stream.read(4)) - 4).split(b"\0")
        if kind in b"QP" and (text := parts[kind == b"P"].decode()) != "-- ping":
            yield f"query {text}", []


def _mysql(stream):
    while head := stream.read(4):
        packet = stream.read(int.from_bytes(head[:3], "little"))
        if head[3] == 1 and len(packet) > 32:
            yield "start", [f"user={packet[32:].partition(bytes(1))[0].decode()}"]
        elif head[3] == 0 and packet[0] in (3, 22):
            yield f"query {packet[1:].decode().lstrip(chr(0) + chr(1))}", []


def _mongodb(stream):
    while head := stream.read(16):
        length, _, _, operation = struct.unpack("<4i", head)
        body = stream.read(length - 16)[5:]
        if operation == 2013:
            command = bson.decode(body[: int.from_bytes(body[:4], "little")])
            name = next(iter(command))
            if not re.fullmatch(r"hello|ismaster|ping|sasl.*|endsessions", name.lower()):
                kept = {k: v for k, v in command.items() if k not in ("lsid", "$clusterTime")}
                yield name, http_asks.leaves(kept)


def _amqp(stream):
    rest = stream.read()[8:]
    while rest:
        size, _, frame = pamqp.frame.unmarshal(rest)
        rest = rest[size:]
        kept = ("mechanism", "virtual_host", "queue", "passive")
        if details := [f"{key}={getattr(frame, key)}" for key in kept if hasattr(frame, key)]:
            yield frame.name, details


def _kafka(stream):
    names = {kind.API_KEY: kind.__name__.split("Request")[0] for kind in _requests(RequestStruct)}
    while head := stream.read(4):
        key = int.from_bytes(stream.read(int.from_bytes(head))[:2])
        if (name := names.get(key, f"API key {key}")) != "ApiVersion":
            yield name, []


def _requests(base):
    for kind in base.__subclasses__():
        with contextlib.suppress(AttributeError):
            yield from [kind] * isinstance(kind.API_KEY, int)


def _lines(stream):
    for line in stream:
        yield line.decode().strip(), []


_PROTOCOLS = (
    ("gRPC", rb"PRI \* HTTP/2", http_asks.grpc),
    ("HTTP", rb"[A-Z]+ \S+ HTTP/1", http_asks.http1),
    ("TLS", rb"\x16\x03|\0\0\0\x08\x04\xd2\x16/\x16\x03|\x20\0\0\x01.{32}\x16\x03", None),
    ("Redis", rb"\*\d+\r\n\$", _redis),
    ("AMQP", rb"AMQP\0\0\x09\x01", _amqp),
    ("PostgreSQL", rb"(\0\0\0\x08\x04\xd2\x16/)?\0\0..\0\x03\0[\0-\x02][a-zA-Z_]{4}", _postgresql),
    ("MongoDB", rb"..\0\0....\0\0\0\0[\xd4\xdd]\x07\0\0", _mongodb),
    ("MySQL", rb"..\0\x01.{9}\0{19}", _mysql),
    ("Kafka", rb"\0\0..\0[\x03\x11\x12]\0.{5}\0", _kafka),
    ("text", rb"[ -~]+\r\n", _lines),
)
